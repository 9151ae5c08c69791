"""Lucene's formulas for text. Each float32 or float64 step is one that Lucene takes, so the order matters.

What depends on a query's term or a document's length is worked out here. `term_score`, in formula.pxd, does the rest.
"""

from dataclasses import dataclass

import numpy as np

from .._index.fields import CODED_LENGTHS, Field
from .._util.arguments import Parameter, Share, checked_float


@dataclass(frozen=True)
class Bm25:
    k1: float = 0.9
    b: float = 0.4

    def __post_init__(self) -> None:
        vars(self).update(k1=checked_float("k1", self.k1, Parameter), b=checked_float("b", self.b, Share))

    def term_weights(self, field: Field, boosts: np.ndarray, doc_freqs: np.ndarray) -> np.ndarray:
        """The float32 weights of some of a field's terms."""
        return boosts * idf(field, doc_freqs)

    def by_length(self, field: Field) -> np.ndarray:
        """For each coded length, what a term's count is multiplied by."""
        k1, b, mean = np.array([self.k1, self.b, max(1, field.token_count) / max(1, field.doc_count)], np.float32)
        return 1 / (k1 * (1 - b + b * CODED_LENGTHS / mean))

    def on_queries(self, field: Field, counts: np.ndarray, doc_freqs: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """The float32 boosts of Anserini's query-side BM25, for terms with these counts in queries of these lengths."""
        k1, b, tokens, documents = np.array([self.k1, self.b, field.token_count, field.doc_count], np.float32)
        with np.errstate(all="ignore"):
            saturated = counts / (counts + k1 * (1 - b + b * (lengths / (tokens / documents))))
        return idf(field, doc_freqs) * np.where(counts > 0, saturated, 0)


@dataclass(frozen=True)
class Qld:
    """Query likelihood with Dirichlet smoothing."""

    mu: float = 1000

    def __post_init__(self) -> None:
        vars(self).update(mu=checked_float("mu", self.mu, Parameter))

    def term_weights(self, field: Field, boosts: np.ndarray, doc_freqs: np.ndarray) -> np.ndarray:
        return boosts

    def by_length(self, field: Field) -> np.ndarray:
        """For each coded length, what is added to a term's logarithm."""
        mu = np.float64(np.float32(self.mu))
        return np.log(mu / (CODED_LENGTHS + mu))

    def smoothing(self, token_counts: np.ndarray, total_freqs: np.ndarray) -> np.ndarray:
        """What the counts of some terms are divided by, given the sizes of their fields."""
        return np.float64(np.float32(self.mu)) * ((total_freqs + 1) / (token_counts + 1))


Similarity = Bm25 | Qld


def idf(field: Field, doc_freqs: np.ndarray) -> np.ndarray:
    return np.log(1 + (field.doc_count - doc_freqs + 0.5) / (doc_freqs + 0.5)).astype(np.float32)
