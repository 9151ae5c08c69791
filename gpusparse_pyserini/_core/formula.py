"""A batch's scoring as arrays, which compiled loops read through formula.pxd."""

from typing import NamedTuple

import numpy as np

from .batch import QueryBatch
from .index import Index
from .similarity import Qld

_IMPACT, _BM25, _QLD = range(3)  # as in formula.pxd
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int32), np.empty(0)


class Formula(NamedTuple):
    """An array that its kind of scoring does not use is empty."""

    kind: int
    weights: np.ndarray  # float32 [entries]
    fields: np.ndarray = _NO_INTEGERS  # [entries]
    is_clause: np.ndarray = _NO_INTEGERS  # [fields]
    by_length: np.ndarray = _NO_FLOATS  # [fields * 256]
    smoothing: np.ndarray = _NO_FLOATS  # [entries]


def batch_formula(index: Index, queries: QueryBatch) -> Formula:
    if queries.scoring is None:
        return Formula(_IMPACT, queries.weights)
    similarity, clauses = queries.scoring
    term_counts, _, token_counts = index.field_stats.reshape(-1, 3).T
    fields = term_counts.cumsum().searchsorted(queries.terms, "right").astype(np.int32)
    is_clause = np.array([number in clauses for number in range(len(term_counts))], np.int32)
    with np.errstate(all="ignore"):  # a parameter of 0 gives infinities, as in Java
        by_length = np.concatenate([similarity.by_length(field) for field in index.fields.values()], dtype=np.float64)
    if not isinstance(similarity, Qld):
        return Formula(_BM25, queries.weights, fields, is_clause, by_length)
    smoothing = similarity.smoothing(token_counts[fields], index.total_freqs[queries.terms])
    return Formula(_QLD, queries.weights, fields, is_clause, by_length, smoothing)
