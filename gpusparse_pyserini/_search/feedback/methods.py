"""The arithmetic of RM3 and Rocchio. Each float32 step is one that Anserini takes, so the order matters."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ..._util.arguments import Coefficient, Count, Share, checked
from .vectors import Documents, Vectors, aligned


class Hits(NamedTuple):
    """Some hits of the first pass. Query q has those at `starts[q] : starts[q + 1]`, in the order that counts."""

    starts: np.ndarray
    docs: np.ndarray
    scores: np.ndarray  # before ties are told apart

    def slice(self, start: int, stop: int) -> "Hits":
        """The hits of the queries from `start` up to `stop`."""
        first, last = self.starts[start], self.starts[stop]
        return Hits(self.starts[start : stop + 1] - first, self.docs[first:last], self.scores[first:last])


@dataclass(frozen=True)
class Rm3:
    fb_terms: Count = 10
    fb_docs: Count = 10
    original_query_weight: Share = 0.5
    debug: bool = False  # print each query before and after
    filter_terms: bool = True

    query_norm = 1
    bottom_docs = 0

    def __post_init__(self) -> None:
        _check_numbers(self)

    @property
    def top_docs(self) -> int:
        return self.fb_docs

    def expand(self, queries: Vectors, top: Hits, bottom: Hits, documents: Documents) -> Vectors:
        """The expanded queries, from the normalised ones and the first and last hits of their first pass."""
        size = max(1, self.fb_terms)  # Anserini keeps one term when asked for none
        docs = documents.top(top.docs, size)
        docs = docs.with_values(docs.values / docs.spread(docs.norms(1).astype(np.float32)) * docs.spread(top.scores))
        queries, model = aligned([queries, docs.summed(top.starts).top(size).normalized(1)])
        share = np.float32(self.original_query_weight)
        return queries.with_values(share * queries.values + (1 - float(share)) * model.values.astype(np.float64))


@dataclass(frozen=True)
class Rocchio:
    top_fb_terms: Count = 10
    top_fb_docs: Count = 10
    bottom_fb_terms: Count = 10
    bottom_fb_docs: Count = 10
    alpha: Coefficient = 1
    beta: Coefficient = 0.75
    gamma: Coefficient = 0
    debug: bool = False
    use_negative: bool = False

    query_norm = 2
    filter_terms = False

    def __post_init__(self) -> None:
        _check_numbers(self)

    @property
    def top_docs(self) -> int:
        return self.top_fb_docs

    @property
    def bottom_docs(self) -> int:
        return self.bottom_fb_docs if self.use_negative else 0

    def expand(self, queries: Vectors, top: Hits, bottom: Hits, documents: Documents) -> Vectors:
        """The expanded queries, from the normalised ones and the first and last hits of their first pass."""
        positive = _centroid(top, documents, self.top_fb_terms)
        negative = _centroid(bottom, documents, self.bottom_fb_terms)
        queries, positive, negative = aligned([queries, positive, negative])
        alpha, beta, gamma = np.array([self.alpha, self.beta, self.gamma], np.float32)
        weights = alpha * queries.values + beta * positive.values - gamma * negative.values
        return queries.with_values(weights).entries(weights > 0)


def _centroid(hits: Hits, documents: Documents, size: int) -> Vectors:
    """For each query, the mean of its hits' normalised vectors, cut to `size` terms and normalised again."""
    docs = documents.whole(hits.docs)
    sums = docs.with_values(docs.values / docs.spread(docs.norms(2).astype(np.float32))).summed(hits.starts)
    doc_counts = np.diff(hits.starts).astype(np.float32)
    return sums.with_values(sums.values / sums.spread(doc_counts)).top(max(1, size)).normalized(2)


def _check_numbers(method: Rm3 | Rocchio) -> None:
    for setting in fields(method):
        if setting.type is not bool:
            checked(setting.name, getattr(method, setting.name), setting.type)
