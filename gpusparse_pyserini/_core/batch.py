"""Queries as arrays, which is all that an engine sees of them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.compiled import compiled
from .._util.errors import InputError
from .._util.ranges import gather_rows
from .flatten import Vector, flatten_vectors
from .index import Index

_log = logging.getLogger(__name__)

MAX_QUERY_TERMS = 1 << 18  # more could overflow the GPU's 32-bit accumulators at any scale
_WEIGHT_LIMIT = 2.0**31


@dataclass(frozen=True, eq=False)
class DocSet:
    """Documents, in ascending order, that are the only ones allowed or the only ones excluded."""

    docs: np.ndarray
    is_allowed: bool


@dataclass(frozen=True)
class QueryBatch:
    """Query q has the distinct terms and float32 weights at starts[q] : starts[q + 1]."""

    starts: np.ndarray
    terms: np.ndarray
    weights: np.ndarray
    filters: Sequence[DocSet | None] | None = None  # one for each query

    def __len__(self) -> int:
        return len(self.starts) - 1

    def take(self, rows: np.ndarray) -> "QueryBatch":
        starts, entries = gather_rows(self.starts, rows)
        filters = self.filters and [self.filters[row] for row in rows]
        return QueryBatch(starts, self.terms[entries], self.weights[entries], filters)

    def slice(self, start: int, stop: int) -> "QueryBatch":
        return self if stop - start == len(self) else self.take(np.arange(start, stop))


class BatchBuilder:
    """Applies Pyserini's rules for which terms count and what their weights are."""

    def __init__(self, index: Index, fractional_weights: bool) -> None:
        self._index = index
        self._truncates = not fractional_weights
        self._warnings_given: set[str] = set()

    def build(self, vectors: Sequence[Vector], min_idf: float) -> QueryBatch:
        """Keep the terms that the index has, with an idf above `min_idf`."""
        lengths, terms, weights = flatten_vectors(vectors, self._index)
        starts, kept_terms, kept_weights, invalid, has_fractions, foreign = _keep_terms(
            lengths, terms, weights, self._index.idf, float(min_idf), self._truncates
        )
        if invalid >= 0:
            raise _bad_weight(self._index.terms[terms[invalid]], weights[invalid])
        if len(kept_terms) > MAX_QUERY_TERMS and (longest := np.diff(starts).max()) > MAX_QUERY_TERMS:
            raise InputError(f"A query has {longest:,} indexed terms. Prune it to {MAX_QUERY_TERMS:,} or fewer.")
        if has_fractions and self._truncates and self._is_first("fractions"):
            _log.warning(
                "Fractional query weights are truncated, as in Pyserini (2.7 acts as 2). To score them as "
                "they are, pass fractional_weights=True or --fractional-weights."
            )
        if foreign >= 0 and self._is_first("vocabulary"):
            numbers = terms[lengths[:foreign].sum() :]
            _log.warning(
                "Most of a query's weight is on terms that the index lacks, such as %r. If many queries are "
                "like this, check that they are encoded with the model that encoded the documents.",
                next(term for term, number in zip(vectors[foreign], numbers, strict=False) if number < 0),
            )
        return QueryBatch(starts, kept_terms, kept_weights)

    def _is_first(self, warning: str) -> bool:
        is_first = warning not in self._warnings_given
        self._warnings_given.add(warning)
        return is_first


def not_a_query(query: Any) -> InputError:
    return InputError(f"A query must be text or a dict of term weights, not {type(query).__name__}.")


def _bad_weight(term: str, weight: float) -> InputError:
    return InputError(f"The query term {term!r} has the weight {weight:g}. Give weights of at least 0 and below 2**31.")


@compiled
def _keep_terms(
    lengths: np.ndarray, terms: np.ndarray, weights: np.ndarray, idf: np.ndarray, min_idf: float, truncate: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, bool, int]:
    """Also gives an entry with a bad weight, whether any has a fraction, and a query that is mostly unknown."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    kept_terms, kept_weights = np.empty_like(terms), np.empty(len(terms), np.float32)
    kept, first, invalid, has_fractions, foreign = 0, 0, -1, False, -1
    for query, length in enumerate(lengths):
        known, unknown = 0.0, 0.0
        for at in range(first, first + length):
            if terms[at] >= 0:
                known += abs(weights[at])
            else:
                unknown += weights[at]
            if terms[at] >= 0 and idf[terms[at]] > min_idf:
                whole = np.trunc(weights[at])
                has_fractions |= whole != weights[at]
                weight = whole if truncate else weights[at]
                if not 0 <= weight < _WEIGHT_LIMIT:
                    invalid = at
                kept_terms[kept], kept_weights[kept] = terms[at], abs(weight)  # abs turns -0.0 into 0.0
                kept += 1
        if foreign < 0 and unknown > known:
            foreign = query
        first += length
        starts[query + 1] = kept
    return starts, kept_terms[:kept], kept_weights[:kept], invalid, has_fractions, foreign
