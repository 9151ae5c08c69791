"""A batch of queries as arrays, which is all that an engine sees of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._index.segments.segment import Segment
from .._util.arrays import gather_rows, starts_of
from .._util.errors import InputError
from .filters import Both, Filter
from .formula import Formula, Scoring, formula_for
from .similarity import Similarity

MAX_QUERY_TERMS = 1 << 18  # more could overflow the GPU's 32-bit sums at any scale
WEIGHT_LIMIT = 2**31  # every weight of a query or a document is below it
NO_CLAUSE = -1  # as in formula.pxd

Vector = Mapping[str, Any]  # a query's weight for each of its terms


class EncoderWeights(dict[str, Any]):
    """A query's weights from a user's own encoder, or from a table. Pyserini truncates those to whole numbers."""


@dataclass(frozen=True)
class QueryBatch:
    """Query q has the terms and weights at `starts[q] : starts[q + 1]`."""

    starts: np.ndarray  # int64 [queries + 1]
    terms: np.ndarray  # int32 [entries], term ids
    weights: np.ndarray  # float32 [entries]
    filters: Sequence[Any] | None = None  # for each query, None or a Filter. In a segment, a DocSet or DocBits
    similarity: Similarity | None = None  # None for impact search
    # int32 [entries], if there are any clauses. The scores of neighbouring entries that have the same number, other
    # than NO_CLAUSE, are summed and rounded to float32 before they are added to the rest.
    clauses: np.ndarray | None = None
    repeats_terms: bool = False  # whether a query may have a term twice, in different clauses
    scoring: Scoring | None = None  # for the engine of one segment, whose own numbers the terms and filters then have

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: np.ndarray) -> "QueryBatch":
        """The batch of the queries with these numbers."""
        starts, entries = gather_rows(self.starts, rows)
        return self._part(starts, entries, self.filters and [self.filters[row] for row in rows])

    def slice(self, start: int, stop: int) -> "QueryBatch":
        """The batch of the queries from `start` up to `stop`."""
        if stop - start == len(self):
            return self
        starts, entries = self.starts[start : stop + 1], slice(self.starts[start], self.starts[stop])
        return self._part(starts - starts[0], entries, self.filters and self.filters[start:stop])

    def each_clause(self) -> np.ndarray:
        return np.full(len(self.terms), NO_CLAUSE, np.int32) if self.clauses is None else self.clauses

    def formula(self, segment: Segment) -> Formula:
        assert self.scoring
        return formula_for(segment, self.scoring, self.terms, self.weights, self.clauses)

    def for_segment(self, terms: np.ndarray, filters: Sequence[Any] | None, scoring: Scoring) -> "QueryBatch":
        """The batch with a segment's own numbers for its `terms`. Those that it lacks are -1, and are left out."""
        own = QueryBatch(
            self.starts, terms, self.weights, filters, self.similarity, self.clauses, self.repeats_terms, scoring
        )
        if terms is self.terms or terms.min(initial=0) >= 0:
            return own
        entries = np.flatnonzero(terms >= 0)
        return own._part(entries.searchsorted(self.starts), entries, filters)

    def _part(self, starts: np.ndarray, entries: Any, filters: Sequence[Any] | None) -> "QueryBatch":
        terms, weights = self.terms[entries], self.weights[entries]
        clauses = None if self.clauses is None else self.clauses[entries]
        return QueryBatch(starts, terms, weights, filters, self.similarity, clauses, self.repeats_terms, self.scoring)


@dataclass(frozen=True)
class UnweighedBatch:
    """Vectors that become a QueryBatch a slice at a time, so that a GPU can search one while the next is made."""

    vectors: Sequence[Vector]
    weigh: Callable[[Sequence[Vector]], QueryBatch]
    filters_of: Callable[[int, int], Sequence[Filter | None]] | None = None  # the queries from a start up to a stop

    def __len__(self) -> int:
        return len(self.vectors)

    def whole(self) -> QueryBatch:
        return self.slice(0, len(self))

    def slice(self, start: int, stop: int) -> QueryBatch:
        batch = self.weigh(self.vectors[start:stop])
        if not self.filters_of:
            return batch
        filters = self.filters_of(start, stop)
        if batch.filters:
            pairs = zip(filters, batch.filters, strict=True)
            filters = [Both(users, terms) if users and terms else users or terms for users, terms in pairs]
        return replace(batch, filters=filters)


def join_batches(batches: Sequence[QueryBatch]) -> QueryBatch:
    """The queries of several batches, which have the same similarity, as one."""
    if len(batches) == 1:
        return batches[0]
    lengths = [stop - start for batch in batches for start, stop in pairwise(batch.starts.tolist())]
    terms = np.concatenate([batch.terms for batch in batches])
    weights = np.concatenate([batch.weights for batch in batches])
    filters = [doc_set for batch in batches for doc_set in batch.filters or [None] * len(batch)]
    joined = QueryBatch(starts_of(lengths), terms, weights, filters if any(filters) else None, batches[0].similarity)
    if all(batch.clauses is None for batch in batches):
        return joined
    clauses = np.concatenate([batch.each_clause() for batch in batches])
    return replace(joined, clauses=clauses, repeats_terms=any(batch.repeats_terms for batch in batches))


def join_terms(batches: Sequence[QueryBatch], query_count: int, similarity: Similarity) -> QueryBatch:
    """The batch in which each query has its terms from one of these batches after another."""
    if len(batches) == 1:
        return batches[0]
    none = QueryBatch(starts_of([0] * query_count), np.empty(0, np.int32), np.empty(0, np.float32), None, similarity)
    joined = join_batches([none, *batches])
    in_turn = joined.take(np.arange(len(joined)).reshape(1 + len(batches), query_count).T.ravel())
    return replace(in_turn, starts=in_turn.starts[:: 1 + len(batches)].copy())


def not_a_query(query: Any) -> InputError:
    return InputError(f"A query must be text or a dict of term weights, not {type(query).__name__}.")


def bad_weight(term: str, weight: float) -> InputError:
    return InputError(f"The query term {term!r} has the weight {weight:g}. Give weights of at least 0 and below 2**31.")


def check_term_counts(starts: np.ndarray) -> None:
    if starts[-1] > MAX_QUERY_TERMS and (longest := np.diff(starts).max()) > MAX_QUERY_TERMS:
        raise InputError(f"A query has {longest:,} indexed terms. Prune it to {MAX_QUERY_TERMS:,} or fewer.")
