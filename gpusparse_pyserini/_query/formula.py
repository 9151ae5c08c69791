"""A way of scoring as arrays. Compiled loops read them through formula.pxd, and kernels through their scoring.py."""

from typing import NamedTuple

import numpy as np

from .._index.index import Index
from .batch import QueryBatch
from .similarity import Qld, Similarity

IMPACT, BM25, QLD = range(3)  # as in formula.pxd
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int32), np.empty(0)


class TermFormula(NamedTuple):
    """What scoring some terms needs to know of the index. An array that its kind does not use is empty."""

    kind: int
    fields: np.ndarray = _NO_INTEGERS  # [terms]
    by_length: np.ndarray = _NO_FLOATS  # [fields * 256]
    smoothing: np.ndarray = _NO_FLOATS  # [terms]


class Formula(NamedTuple):
    """How a batch is scored."""

    terms: TermFormula  # for each of its entries
    weights: np.ndarray  # float32 [entries]
    clauses: np.ndarray  # int32 [entries], or empty if there are none


def kind_of(similarity: Similarity | None) -> int:
    return IMPACT if similarity is None else QLD if isinstance(similarity, Qld) else BM25


def term_formula(index: Index, similarity: Similarity | None, terms: np.ndarray) -> TermFormula:
    if similarity is None:
        return TermFormula(IMPACT)
    fields = index.field_numbers(terms)
    with np.errstate(all="ignore"):  # a parameter of 0 gives infinities, as in Java
        by_length = np.concatenate([similarity.by_length(field) for field in index.fields.values()], dtype=np.float64)
    if not isinstance(similarity, Qld):
        return TermFormula(BM25, fields, by_length)
    token_counts = np.array([field.token_count for field in index.fields.values()])
    return TermFormula(QLD, fields, by_length, similarity.smoothing(token_counts[fields], index.total_freqs[terms]))


def batch_formula(index: Index, queries: QueryBatch) -> Formula:
    clauses = _NO_INTEGERS if queries.clauses is None else queries.clauses
    return Formula(term_formula(index, queries.similarity, queries.terms), queries.weights, clauses)
