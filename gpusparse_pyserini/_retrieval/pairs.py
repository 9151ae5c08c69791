"""Scores of chosen (query, document) pairs, looked up in the mapped index."""

from collections.abc import Sequence

import numpy as np

from .._core.batch import QueryBatch
from .._core.index import Index
from .._util.errors import InputError
from .._util.ranges import even_ranges
from .._util.threads import parallel_map
from .pairs_loops import score_pairs, term_share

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

    def score_part(bounds: tuple[int, int]) -> None:
        part = slice(*bounds)
        score_pairs(index, queries, rows[part], docs[part], scores[part])

    parallel_map(score_part, even_ranges(len(docs), len(docs) // _PAIRS_PER_TASK))
    return scores


def term_shares(index: Index, query: QueryBatch, doc: int) -> dict[str, float]:
    """What each matching term of one query adds to a document's score, largest first."""
    shares = {
        index.terms[term]: share
        for term, weight in zip(query.terms, query.weights, strict=True)
        if (share := term_share(index, term, weight, doc)) is not None
    }
    return dict(sorted(shares.items(), key=lambda share: -share[1]))
