"""Counting the terms of documents."""

import threading
from typing import NamedTuple

import numpy as np

from .._index.strings import StringTable
from .._java.bridge import java_class, java_errors
from .._util.arrays import starts_of
from .._util.errors import GpuSparseError
from .documents_loops import Counter
from .queries import Recipe, builtin_analyzer, java_analyzer

_END_OF_TEXT = b"\xff"


class Counts(NamedTuple):
    """The postings of some texts, one text after another."""

    lengths: np.ndarray  # int32 [texts], as BM25 counts them
    sizes: np.ndarray  # int32 [texts], of distinct terms
    places: np.ndarray  # int32 [postings], in `terms`
    counts: np.ndarray  # int32 [postings]
    terms: StringTable


class TermCounter:
    def __init__(self, recipe: Recipe) -> None:
        self._builtin, self._per_thread = builtin_analyzer(recipe), threading.local()
        if not self._builtin:
            try:
                self._helper = java_class("TermCounter")()
            except GpuSparseError as error:
                raise GpuSparseError(f"Lucene analyses this language or stemmer. {error}") from error
            self._analyzer = java_analyzer(recipe)

    def count(self, texts: list[str]) -> Counts:
        """Threads may call this at the same time."""
        if not self._builtin:
            return self._count_in_java(texts)
        if not hasattr(self._per_thread, "counter"):
            self._per_thread.counter = Counter(self._builtin)
        lengths, sizes, places, counts, *terms = self._per_thread.counter.count(StringTable.of(texts))
        return Counts(lengths, sizes, places, counts, StringTable(*terms))

    def _count_in_java(self, texts: list[str]) -> Counts:
        """Through conversion/TermCounter.java."""
        joined = _END_OF_TEXT.join([*map(str.encode, texts), b""])
        with java_errors("Lucene cannot analyse a document"):
            answer = self._helper.count(self._analyzer, joined, pass_by_reference=False).tostring()
        posting_count, term_count = np.frombuffer(answer, "<i4", 2).tolist()
        bounds = np.cumsum([2, 2 * len(texts), 2 * posting_count, term_count])
        _, documents, postings, term_sizes = np.split(np.frombuffer(answer, "<i4", bounds[-1]), bounds[:-1])
        terms = StringTable(np.frombuffer(answer, np.uint8)[4 * bounds[-1] :], starts_of(term_sizes))
        return Counts(documents[0::2], documents[1::2], postings[0::2], postings[1::2], terms)
