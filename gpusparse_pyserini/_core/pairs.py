"""Scores of chosen (query, document) pairs, by a binary search of the postings for each term. It needs no rows."""

from functools import partial

import numpy as np

from .._util.ranges import bounded_ranges
from .._util.threads import parallel_map
from .batch import QueryBatch
from .index import Index
from .pairs_loops import score_pairs, term_share

_PAIRS_PER_TASK = 256


def pair_scores(index: Index, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
    """The float32 [pairs] scores, where query q is paired with the int32 `docs[starts[q] : starts[q + 1]]`."""
    owners, scores = np.repeat(np.arange(len(queries)), np.diff(starts)), np.empty(len(docs), np.float32)
    parallel_map(partial(score_pairs, index, queries, owners, docs, scores), bounded_ranges(len(docs), _PAIRS_PER_TASK))
    return scores


def term_shares(index: Index, query: QueryBatch, doc: int) -> dict[str, float]:
    """What each matching term of one query adds to a document's score, largest first."""
    shares = {
        index.terms[term]: share
        for term, weight in zip(query.terms, query.weights, strict=True)
        if (share := term_share(index, term, weight, doc)) is not None
    }
    return dict(sorted(shares.items(), key=lambda share: -share[1]))
