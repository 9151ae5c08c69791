"""Scoring models: which query terms count, with what weight, and what a posting adds to a score.

A document's score is float32(the float64 sum of `posting_score` over the terms that it shares with the query).
The engines, `score` and `explain` all compile `posting_score` from here. Impact scoring is the only model so far.
"""

import logging
from collections.abc import Sequence

import numpy as np

from .._util.compiled import compiled, usable_when_compiled
from .._util.errors import FirstWarnings, InputError
from .batch import QueryBatch, Vector
from .flatten import flatten_vectors
from .index import Index

_log = logging.getLogger(__name__)

MAX_QUERY_TERMS = 1 << 18  # more could overflow the GPU's 32-bit sums at any scale
WEIGHT_LIMIT = 2**31  # every weight of a query or a document is below it


@usable_when_compiled
def posting_score(query_weight: np.float32, document_weight: np.float32) -> np.float32:
    """What one posting adds to its document's score. Both numba and Triton compile this."""
    return query_weight * document_weight


class ImpactModel:
    """Pyserini's rules for the queries of an impact search. It gives each of its warnings once."""

    def __init__(self, index: Index, fractional_weights: bool) -> None:
        self._index = index
        self._truncates = not fractional_weights
        self._warn = FirstWarnings(_log)

    def weigh(self, vectors: Sequence[Vector], min_idf: float) -> QueryBatch:
        """The batch of each vector's terms that the index has, with an idf above `min_idf`."""
        lengths, terms, weights = flatten_vectors(vectors, self._index)
        starts, kept_terms, kept_weights, invalid, has_fractions, foreign = _keep_terms(
            lengths, terms, weights, self._index.idf, float(min_idf), self._truncates
        )
        if invalid >= 0:
            raise InputError(
                f"The query term {self._index.terms[terms[invalid]]!r} has the weight {weights[invalid]:g}. "
                "Give weights of at least 0 and below 2**31."
            )
        if len(kept_terms) > MAX_QUERY_TERMS and (longest := np.diff(starts).max()) > MAX_QUERY_TERMS:
            raise InputError(f"A query has {longest:,} indexed terms. Prune it to {MAX_QUERY_TERMS:,} or fewer.")
        if has_fractions and self._truncates:
            self._warn(
                "fractions",
                "Fractional query weights are truncated, as in Pyserini (2.7 acts as 2). To score them as "
                "they are, pass fractional_weights=True or --fractional-weights.",
            )
        if foreign >= 0:
            numbers = terms[lengths[:foreign].sum() :]
            example = next(term for term, number in zip(vectors[foreign], numbers, strict=False) if number < 0)
            self._warn(
                "vocabulary",
                f"Most of a query's weight is on terms that the index lacks, such as {example!r}. If many queries "
                "are like this, check that they are encoded with the model that encoded the documents.",
            )
        return QueryBatch(starts, kept_terms, kept_weights)


@compiled
def _keep_terms(
    lengths: np.ndarray, terms: np.ndarray, weights: np.ndarray, idf: np.ndarray, min_idf: float, truncate: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, bool, int]:
    """Apply the rules to the arrays of `flatten_vectors`.

    Returns a batch's starts, terms and weights; the position of an entry with a bad weight, or -1; whether any kept
    weight had a fraction; and the first query whose weight is mostly on unknown terms, or -1.
    """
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
                if not 0 <= weight < WEIGHT_LIMIT:
                    invalid = at
                kept_terms[kept], kept_weights[kept] = terms[at], abs(weight)  # abs turns -0.0 into 0.0
                kept += 1
        if foreign < 0 and unknown > known:
            foreign = query
        first += length
        starts[query + 1] = kept
    return starts, kept_terms[:kept], kept_weights[:kept], invalid, has_fractions, foreign
