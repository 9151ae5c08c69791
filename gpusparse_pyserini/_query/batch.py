"""A batch of queries as arrays, which is all that an engine sees of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from .._util.arrays import gather_rows, starts_of
from .._util.errors import InputError
from .similarity import Similarity, TextScoring

MAX_QUERY_TERMS = 1 << 18  # more could overflow the GPU's 32-bit sums at any scale
WEIGHT_LIMIT = 2**31  # every weight of a query or a document is below it

Vector = Mapping[str, Any]  # a query's weight for each of its terms


class EncoderWeights(dict[str, Any]):
    """A query's weights from a user's own encoder, or from a table. Pyserini truncates those to whole numbers."""


@dataclass(frozen=True, eq=False)
class DocSet:
    """Documents, in ascending order, that are the only ones allowed or the only ones excluded."""

    docs: np.ndarray
    is_allowed: bool


@dataclass(frozen=True)
class QueryBatch:
    """Query q has the terms and weights at `starts[q] : starts[q + 1]`. No query repeats a term."""

    starts: np.ndarray  # int64 [queries + 1]
    terms: np.ndarray  # int32 [entries], term ids
    weights: np.ndarray  # float32 [entries]
    filters: Sequence[DocSet | None] | None = None  # one for each query
    scoring: TextScoring | None = None  # None for impact search

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def similarity(self) -> Similarity | None:
        return self.scoring.similarity if self.scoring else None

    def take(self, rows: np.ndarray) -> "QueryBatch":
        """The batch of the queries with these numbers."""
        starts, entries = gather_rows(self.starts, rows)
        filters = self.filters and [self.filters[row] for row in rows]
        return QueryBatch(starts, self.terms[entries], self.weights[entries], filters, self.scoring)

    def slice(self, start: int, stop: int) -> "QueryBatch":
        """The batch of the queries from `start` up to `stop`."""
        if stop - start == len(self):
            return self
        starts, entries = self.starts[start : stop + 1], slice(self.starts[start], self.starts[stop])
        filters = self.filters and self.filters[start:stop]
        return QueryBatch(starts - starts[0], self.terms[entries], self.weights[entries], filters, self.scoring)


@dataclass(frozen=True)
class UnweighedBatch:
    """Vectors that become a QueryBatch a slice at a time, so that a GPU can search one while the next is made."""

    vectors: Sequence[Vector]
    weigh: Callable[[Sequence[Vector]], QueryBatch]
    filters: Sequence[DocSet | None] | None = None

    def __len__(self) -> int:
        return len(self.vectors)

    def whole(self) -> QueryBatch:
        return self.slice(0, len(self))

    def slice(self, start: int, stop: int) -> QueryBatch:
        batch = self.weigh(self.vectors[start:stop])
        return replace(batch, filters=self.filters[start:stop]) if self.filters else batch


def join_batches(batches: Sequence[QueryBatch]) -> QueryBatch:
    """The queries of several batches, which have the same scoring, as one."""
    if len(batches) == 1:
        return batches[0]
    lengths = [stop - start for batch in batches for start, stop in pairwise(batch.starts.tolist())]
    terms = np.concatenate([batch.terms for batch in batches])
    weights = np.concatenate([batch.weights for batch in batches])
    filters = [doc_set for batch in batches for doc_set in batch.filters or [None] * len(batch)]
    return QueryBatch(starts_of(lengths), terms, weights, filters if any(filters) else None, batches[0].scoring)


def not_a_query(query: Any) -> InputError:
    return InputError(f"A query must be text or a dict of term weights, not {type(query).__name__}.")


def bad_weight(term: str, weight: float) -> InputError:
    return InputError(f"The query term {term!r} has the weight {weight:g}. Give weights of at least 0 and below 2**31.")


def check_term_counts(starts: np.ndarray) -> None:
    if starts[-1] > MAX_QUERY_TERMS and (longest := np.diff(starts).max()) > MAX_QUERY_TERMS:
        raise InputError(f"A query has {longest:,} indexed terms. Prune it to {MAX_QUERY_TERMS:,} or fewer.")
