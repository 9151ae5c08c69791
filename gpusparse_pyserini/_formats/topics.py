"""Topics files, in the formats that Pyserini reads. Their content tells which, whatever their name."""

import logging
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from .._core.batch import Vector
from .._util.errors import InputError
from . import topic_formats as formats
from .text import read_lines

TOPICS_FORMATS = ("default", "kilt", "raw_jsonl")

_log = logging.getLogger(__name__)
_REPEATS_SHOWN = 10
_JSON_START = re.compile(r'\s*(\{\s*("|\}|$)|\[\s*(\{|$))')


class Topic(NamedTuple):
    qid: str
    query: str | Vector


def run_order(qids: Collection[str]) -> list[str]:
    """Pyserini's order of topics in a run: numeric if every id is a number, else as strings."""
    if all(qid.isascii() and qid.isdigit() for qid in qids):
        return sorted(qids, key=lambda qid: (len(qid.lstrip("0")), qid.lstrip("0"), qid))
    return sorted(qids)


@dataclass(frozen=True)
class TopicSet:
    topics: Iterator[Topic]  # one by one, since the encoded ones can run to gigabytes; a qid may come again
    order: Callable[[Collection[str]], list[str]] = run_order  # from the file's order of qids to the run's
    records: dict[str, dict[str, Any]] = field(default_factory=dict)  # for KILT runs; filled as topics are read


def read_topics(path: Path) -> Iterator[Topic]:
    yield from open_topics_file(path).topics


def open_topics_file(path: Path, topics_format: str = "default") -> TopicSet:
    """Reads as far as the first topic, so that a wrong file fails before anything slow starts."""
    lines = read_lines(path)
    first = next(lines, None)
    if first is None:
        raise _no_topics(path)
    parse, order = _parser_for(first[1], topics_format)
    records: dict[str, dict[str, Any]] = {}
    topics = _checked(path, parse(path, chain([first], lines)), records)
    return TopicSet(chain([next(topics)], topics), order, records)


def _parser_for(first_line: str, topics_format: str) -> tuple[formats.Parser, Callable[[Collection[str]], list[str]]]:
    if topics_format == "kilt":
        return formats.parse_kilt, list
    if topics_format == "raw_jsonl":
        return formats.parse_raw_jsonl, list
    if _JSON_START.match(first_line):
        return (formats.parse_jsonl, run_order) if formats.is_jsonl(first_line) else (formats.parse_json, sorted)
    if first_line.lstrip().startswith("<") and "\t" not in first_line.strip():
        return formats.parse_tagged, run_order
    return formats.parse_tsv, run_order


def _checked(path: Path, entries: Iterator[formats.Entry], records: dict[str, dict[str, Any]]) -> Iterator[Topic]:
    first_lines: dict[str, int] = {}
    repeats = 0
    for number, qid, query, record in entries:
        place = f"{path}, line {number}"
        if len(qid.split()) != 1:
            raise InputError(f"{place}: {qid[:40]!r} cannot stand in a run. Give an id without spaces.")
        if qid in first_lines and (repeats := repeats + 1) <= _REPEATS_SHOWN:
            _log.warning("%s repeats the id %s of line %d. The last one is used.", place, qid, first_lines[qid])
        first_lines.setdefault(qid, number)
        if record is not None:
            records[qid] = record
        yield Topic(qid, query)
    if repeats > _REPEATS_SHOWN:
        _log.warning("%s has %d more repeated ids.", path, repeats - _REPEATS_SHOWN)
    if not first_lines:
        raise _no_topics(path)


def _no_topics(path: Path) -> InputError:
    return InputError(f"{path} has no topics. {formats.TSV_ADVICE}")
