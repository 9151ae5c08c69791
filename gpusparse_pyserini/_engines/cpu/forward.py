"""The CPU engine's forward index. It takes about as much memory as the postings, so it is built only on demand."""

import logging

import numpy as np

from ..._index.segments.forward import DocumentRows, Rows, fill_rows, row_format, row_starts
from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._util.errors import GpuSparseError
from ..._util.machine import large_bytes
from ..._util.threads import ProcessLock
from .pairs import pair_scores

_log = logging.getLogger(__name__)
_POSTINGS_PER_SEARCH = 20  # how many postings can be transposed in the time of one search of a list


class LazyForwardIndex:
    """`Engine.rows` and `Engine.score` for a range of documents."""

    def __init__(self, segment: Segment, docs: range) -> None:
        self._segment, self._docs, self._lock = segment, docs, ProcessLock()
        self._rows: Rows | None = None
        postings = segment.entry.posting_count * len(docs) // max(1, segment.num_docs)
        self._searches_left: float = (postings + segment.term_count) // _POSTINGS_PER_SEARCH

    def rows(self, docs: np.ndarray) -> DocumentRows:
        start, stop = docs.searchsorted([self._docs.start, self._docs.stop])
        return self._built().take(docs[start:stop] - self._docs.start).unpacked()

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        if len(self._docs) == self._segment.num_docs:
            return self._score_own(queries, starts, docs)
        own = np.flatnonzero((docs >= self._docs.start) & (docs < self._docs.stop))
        scores = np.zeros(len(docs), np.float32)
        scores[own] = self._score_own(queries, own.searchsorted(starts), docs[own])
        return scores

    def _score_own(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        """Search the posting lists until that has cost as much as building the forward index, and then build it."""
        if self._rows is None:
            self._searches_left -= int(np.diff(starts) @ np.diff(queries.starts))
            if self._searches_left >= 0:
                return pair_scores(self._segment, queries, starts, docs)
        try:
            rows = self._built()
        except (GpuSparseError, MemoryError) as error:
            _log.warning("Scoring pairs stays slow, since there is no room for the documents' rows. %s", error)
            self._searches_left = np.inf
            return pair_scores(self._segment, queries, starts, docs)
        return rows.score((queries.starts, queries.terms, queries.weights), starts, docs - self._docs.start)

    def _built(self) -> Rows:
        with self._lock:
            if self._rows is None:
                self._rows = _build(self._segment, self._docs)
            return self._rows


def _build(segment: Segment, docs: range) -> Rows:
    format = row_format(segment.term_count, segment.entry.largest_weight)
    starts = row_starts(segment.row_lengths, docs, format)
    room = large_bytes(16 * int(starts[-1]), "Reading documents' vectors")
    rows = Rows(format, starts, room.view(np.int64).reshape(-1, 2))
    fill_rows(segment.postings, docs, rows)
    return rows
