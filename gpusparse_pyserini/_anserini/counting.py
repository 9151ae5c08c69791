"""Counting the terms of documents with Lucene's analyzers, through conversion/TermCounter.java."""

from typing import NamedTuple

import numpy as np

from .._core.strings import StringTable
from .._util.errors import GpuSparseError
from .analysis import java_analyzer, recipe_for
from .bridge import java_errors, new_helper

_END = b"\xff"


class Counts(NamedTuple):
    """The postings of some texts, one text after another."""

    lengths: np.ndarray  # int32 [texts], as BM25 counts them
    sizes: np.ndarray  # int32 [texts], of distinct terms
    places: np.ndarray  # int32 [postings], in `strings`
    counts: np.ndarray  # int32 [postings]
    strings: bytes  # the terms, as Java wrote them


class TermCounter:
    """The whole vocabulary stays in Java, where a term takes a sixth of the memory of a dict's entry."""

    def __init__(self, language: str) -> None:
        try:
            self._helper = new_helper("TermCounter")
        except GpuSparseError as error:
            raise GpuSparseError(f"Texts for BM25 are analysed by Lucene. {error}") from error
        self._analyzer = java_analyzer(recipe_for(language))

    def count(self, texts: list[str]) -> Counts:
        """Threads may call this at the same time."""
        joined = _END.join([*map(str.encode, texts), b""])
        with java_errors("Lucene cannot analyse a document"):
            answer = self._helper.count(self._analyzer, joined, pass_by_reference=False).tostring()
        pair_count = len(texts) + int.from_bytes(answer[:4], "little")
        pairs = np.frombuffer(answer, "<i4", 2 * pair_count, 4).reshape(-1, 2)
        (lengths, sizes), (places, counts) = pairs[: len(texts)].T, pairs[len(texts) :].T
        return Counts(lengths, sizes, places, counts, answer[4 + pairs.nbytes :])

    def numbers(self, counts: Counts) -> np.ndarray:
        """Each posting's term, as its place in `terms()`."""
        if not counts.strings:
            return counts.places
        with java_errors("Java cannot hold the vocabulary"):
            numbers = self._helper.number(counts.strings, pass_by_reference=False).tostring()
        return np.frombuffer(numbers, "<i4")[counts.places]

    def terms(self) -> StringTable:
        with java_errors("Java cannot hold the vocabulary"):
            strings = np.frombuffer(self._helper.terms().tostring(), np.uint8)
        is_end = strings == _END[0]
        ends = np.flatnonzero(is_end)
        return StringTable(strings[~is_end], np.append(0, ends - np.arange(len(ends))))
