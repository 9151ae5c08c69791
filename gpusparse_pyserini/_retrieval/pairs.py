"""Scores of chosen (query, document) pairs, looked up in the mapped index."""

from collections.abc import Sequence

import numpy as np

from .._core.batch import QueryBatch
from .._core.index import Index
from .._core.scoring import posting_score
from .._util.compiled import compiled
from .._util.errors import InputError
from .._util.ranges import even_ranges
from .._util.threads import parallel_map

_PAIRS_PER_TASK = 256


def named_documents(index: Index, docids: Sequence[Sequence[str]], query_count: int) -> tuple[np.ndarray, np.ndarray]:
    """From a list of docids for each query: the length of each list, and all of their document numbers."""
    if len(docids) != query_count or any(isinstance(row, str) for row in docids):
        raise InputError(f"Give one list of docids for each of the {query_count} queries.")
    lengths = np.array([len(row) for row in docids], np.int64)
    return lengths, index.docs_named([docid for row in docids for docid in row])


def pair_scores(index: Index, queries: QueryBatch, rows: np.ndarray, docs: np.ndarray) -> np.ndarray:
    """The float32 [pairs] scores of the documents `docs[i]` for the queries `rows[i]`."""
    scores = np.empty(len(docs), np.float32)
    postings = (index.term_starts, index.docs, index.weights)
    query_arrays = (queries.starts, queries.terms, queries.weights)

    def score_part(bounds: tuple[int, int]) -> None:
        part = slice(*bounds)
        _score_pairs(postings, query_arrays, rows[part], docs[part], scores[part])

    parallel_map(score_part, even_ranges(len(docs), len(docs) // _PAIRS_PER_TASK))
    return scores


def term_shares(index: Index, query: QueryBatch, doc: int) -> dict[str, float]:
    """What each matching term of one query adds to a document's score, largest first."""
    postings = (index.term_starts, index.docs, index.weights)
    shares = {
        index.terms[term]: float(posting_score(query_weight, np.float32(weight)))
        for term, query_weight in zip(query.terms, query.weights, strict=True)
        if (weight := _weight(postings, term, doc))
    }
    return dict(sorted(shares.items(), key=lambda share: -share[1]))


@compiled
def _weight(postings: tuple[np.ndarray, np.ndarray, np.ndarray], term: int, doc: int) -> int:
    """A term's weight in a document, or 0 if it has no posting there."""
    term_starts, docs, weights = postings
    start, stop = term_starts[term], term_starts[term + 1]
    at = start + np.searchsorted(docs[start:stop], doc)
    return weights[at] if at < stop and docs[at] == doc else 0


@compiled
def _score_pairs(
    postings: tuple[np.ndarray, np.ndarray, np.ndarray],
    queries: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
) -> None:
    starts, terms, weights = queries
    for pair, row in enumerate(rows):
        total = 0.0
        for at in range(starts[row], starts[row + 1]):
            weight = _weight(postings, terms[at], docs[pair])
            if weight:
                total += np.float64(posting_score(weights[at], np.float32(weight)))
        scores[pair] = total
