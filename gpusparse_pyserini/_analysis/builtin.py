"""The analyzers that need no Java. They give Lucene's terms, from tables that conversion/derive_tables.py writes."""

import json
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

from .._index.strings import StringTable
from .._index.vocabulary import JAVA_SPACES
from .builtin_loops import Analyzer, English, Whitespace

WHITESPACE_ANALYZER = Whitespace(np.bincount(JAVA_SPACES).astype(np.uint8))


def english_analyzer(stopwords: Iterable[str] | None, stems: bool) -> Analyzer:
    """With Lucene's stop words unless others are given, and with Porter's stemmer or none."""
    words = _tables()["stopwords"] if stopwords is None else stopwords
    return English(_english_arrays(), StringTable.of(words), stems)


@cache
def _tables() -> dict[str, list]:
    return json.loads(Path(__file__).with_name("tables.json").read_bytes())


@cache
def _english_arrays() -> tuple[np.ndarray, ...]:
    tables = _tables()
    run_sizes = np.diff(tables["class_starts"], append=sys.maxunicode + 1)
    classes = np.array(tables["classes"], np.uint8).repeat(run_sizes)
    transitions = np.array(tables["transitions"], np.uint8)
    is_accepting = np.bincount(tables["accepting"], minlength=len(transitions)).astype(np.uint8)
    lower_case = np.arange(max(tables["upper"]) + 1, dtype=np.int32)
    lower_case[tables["upper"]] = tables["lower"]
    return classes, transitions.T.copy(), is_accepting, lower_case
