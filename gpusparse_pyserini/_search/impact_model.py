"""Impact scoring: which query terms count, and with what weight. text_model.py is its twin for text.

A document's score is float32(the float64 sum of `posting_score` over the terms that it shares with the query).
That function is in postings.pxd, and gpu/formula.py has its twin.
"""

import logging
from collections.abc import Sequence

import numpy as np

from .._index.index import Index
from .._query.batch import WEIGHT_LIMIT, EncoderWeights, QueryBatch, Vector, bad_weight, check_term_counts
from .._query.vectors import QueryMatrix, flatten_vectors
from .._util.errors import FirstWarnings
from .impact_model_loops import keep_terms

_log = logging.getLogger(__name__)


class ImpactModel:
    """Pyserini's rules for the queries of an impact search. It gives each of its warnings once."""

    def __init__(self, index: Index, fractional_weights: bool | None) -> None:
        """With None for `fractional_weights`, a weight is truncated only where Pyserini would truncate it."""
        self._index = index
        self._truncates_all = fractional_weights is not None and not fractional_weights
        self._truncates_as_pyserini = fractional_weights is None and index.stands_for_lucene
        self._warn = FirstWarnings(_log)

    def weigh(self, vectors: Sequence[Vector], min_idf: float) -> QueryBatch:
        """The batch of each vector's terms that the index has, with an idf above `min_idf`."""
        lengths, terms, weights = flatten_vectors(vectors, self._index.contents)
        if not isinstance(vectors, QueryMatrix):
            weights = self._truncated(vectors, lengths, weights)
        starts, kept_terms, kept_weights, invalid, foreign = keep_terms(
            lengths, terms, weights, self._index.idf, float(min_idf), WEIGHT_LIMIT
        )
        if invalid >= 0:
            raise bad_weight(self._index.terms[terms[invalid]], weights[invalid])
        check_term_counts(starts)
        if foreign >= 0:
            numbers = terms[lengths[:foreign].sum() :]
            example = next(term for term, number in zip(vectors[foreign], numbers, strict=False) if number < 0)
            self._warn(
                "vocabulary",
                f"Most of a query's weight is on terms that the index lacks, such as {example!r}. If many queries "
                "are like this, check that they are encoded with the model that encoded the documents.",
            )
        return QueryBatch(starts, kept_terms, kept_weights)

    def _truncated(self, vectors: Sequence[Vector], lengths: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if self._truncates_all:
            return np.trunc(weights)
        if not self._truncates_as_pyserini or EncoderWeights not in map(type, vectors):
            return weights
        is_encoders = np.repeat([type(vector) is EncoderWeights for vector in vectors], lengths)
        whole = np.where(is_encoders, np.trunc(weights), weights)
        if not np.array_equal(whole, weights):
            self._warn(
                "fractions",
                "An encoder's fractional weights are truncated, as in Pyserini (2.7 acts as 2). To score them as "
                "they are, pass fractional_weights=True or --fractional-weights.",
            )
        return whole
