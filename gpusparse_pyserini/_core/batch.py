"""A batch of queries as arrays, which is all that an engine sees of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.errors import InputError
from .._util.ranges import gather_rows

Vector = Mapping[str, Any]  # a query's weight for each of its terms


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

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: np.ndarray) -> "QueryBatch":
        """The batch of the queries with these numbers."""
        starts, entries = gather_rows(self.starts, rows)
        filters = self.filters and [self.filters[row] for row in rows]
        return QueryBatch(starts, self.terms[entries], self.weights[entries], filters)

    def slice(self, start: int, stop: int) -> "QueryBatch":
        """The batch of the queries from `start` up to `stop`."""
        return self if stop - start == len(self) else self.take(np.arange(start, stop))


def not_a_query(query: Any) -> InputError:
    return InputError(f"A query must be text or a dict of term weights, not {type(query).__name__}.")
