"""Scores of chosen (query, document) pairs, by searching each term's posting list, without a forward index."""

from collections import defaultdict
from functools import partial
from itertools import pairwise

import numpy as np

from ..._index.fields import CONTENTS
from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._util.arrays import bounded_ranges
from ..._util.machine import core_count
from ..._util.threads import parallel_map
from .pairs_loops import entry_share, score_pairs

_FEWEST_PAIRS, _MOST_PAIRS = 256, 1 << 13  # in a task. Each holds the GIL as it starts, and Ctrl-C waits for its end


def pair_scores(segment: Segment, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
    """The float32 [pairs] scores, where query q is paired with the int32 `docs[starts[q] : starts[q + 1]]`.

    A document that the query's filter rules out scores 0.
    """
    owners, scores = np.repeat(np.arange(len(queries)), np.diff(starts)), np.empty(len(docs), np.float32)
    score_some = partial(score_pairs, segment, queries, queries.formula(segment), owners, docs, scores)
    per_task = min(max(_FEWEST_PAIRS, len(docs) // (8 * core_count())), _MOST_PAIRS)
    parallel_map(score_some, bounded_ranges(len(docs), per_task))
    for query, (start, stop) in enumerate(pairwise(starts) if queries.filters else ()):
        scores[start:stop] *= _admitted(queries, query, docs[start:stop])
    return scores


def term_shares(segment: Segment, query: QueryBatch, doc: int) -> dict[str, float]:
    """What each matching term of one query adds to a document's score, largest first."""
    formula = query.formula(segment)
    shares = defaultdict[str, float](float)
    for entry, term in enumerate(query.terms if _admitted(query, 0, np.array([doc])) else ()):
        if (share := entry_share(segment, formula, entry, term, doc)) is not None:
            shares[_term_name(segment, term)] += share
    return dict(sorted(shares.items(), key=lambda share: -share[1]))


def _admitted(queries: QueryBatch, query: int, docs: np.ndarray) -> np.ndarray | bool:
    doc_set = queries.filters and queries.filters[query]
    return doc_set.admits(docs) if doc_set else True


def _term_name(segment: Segment, term: int) -> str:
    """A term's text, after its field's name and a colon unless that is `contents`."""
    field = list(segment.fields)[int(segment.field_numbers(np.array(term)))]
    return segment.terms[term] if field == CONTENTS else f"{field}:{segment.terms[term]}"
