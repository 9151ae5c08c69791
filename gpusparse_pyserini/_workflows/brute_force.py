"""Impact search in plain NumPy, to check the engines against. It shares only the index's postings with them."""

import math

import numpy as np

from .._core.batch import Vector
from .._core.index import Index
from .._searchers.hits import Hit


def counted_terms(index: Index, query: Vector, min_idf: float) -> dict[int, int]:
    """Pyserini's rule: indexed terms whose idf is above `min_idf`, with their weights truncated."""
    known = {index.term_ids[term]: weight for term, weight in query.items() if term in index.term_ids}
    return {term: int(float(weight)) for term, weight in known.items() if index.idf[term] > min_idf}


def brute_force(index: Index, query: Vector, k: int, min_idf: float) -> list[Hit]:
    sums, matches = np.zeros(index.num_docs), np.zeros(index.num_docs, bool)
    for term, weight in counted_terms(index, query, min_idf).items():
        postings = slice(index.term_starts[term], index.term_starts[term + 1])
        sums[index.docs[postings]] += np.float32(weight) * index.weights[postings].astype(np.float32)
        matches[index.docs[postings]] = True
    scores, docs = sums.astype(np.float32), np.flatnonzero(matches)
    if len(docs) > k:
        docs = docs[scores[docs] >= np.partition(scores[docs], -k)[-k]]
    best = sorted(docs.tolist(), key=lambda doc: (-scores[doc], index.docids[doc].encode(), doc))[:k]
    return [Hit(index.docids[doc], score, doc) for doc, score in zip(best, _as_reported(scores[best]), strict=True)]


def _as_reported(scores: np.ndarray) -> list[float]:
    """Anserini rounds to four decimals, and lowers the nth repeat of a score by n millionths."""
    reported: list[np.float32] = []
    repeats = 0
    for score in scores.tolist():
        rounded = np.float32(min(math.floor(score * 1e4 + 0.5), 2**63) / 1e4)
        is_tied = bool(reported) and reported[-1] - rounded <= np.float32(1e-4)
        repeats = repeats + 1 if is_tied else 0
        reported.append(rounded - np.float32(1e-6) * np.float32(repeats))
    return list(map(float, reported))
