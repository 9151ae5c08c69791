"""Which ways of scoring a shard's quantised impacts are valid for."""

from dataclasses import replace

import numpy as np

from ...._index.fields import Field
from ...._index.segments.segment import Segment
from ...._query.formula import BM25, Scoring
from ...._query.similarity import Bm25

# BM25's impacts grow with `by_length`, which every update moves a little. So they are quantised for larger values,
# and serve until the true ones pass those, or fall so far behind that the bounds are loose.
_SLACK, _MOST_SLACK = 1 + 2**-8, 1 + 2**-5


def likely_scoring(segment: Segment) -> Scoring:
    """What a segment is first quantised for: the default BM25 with its own statistics, if it seems to hold text."""
    none = np.empty(0, np.int32)
    if segment.norms[:1].max(initial=0) <= 1:
        return Scoring(("", None), none, none, none, none)
    fields = (Field(each.name, 0, (), each.doc_count, each.token_count) for each in segment.entry.fields)
    return Scoring(("", Bm25()), none, none, np.concatenate(list(map(Bm25().by_length, fields)), dtype=float), none)


def with_slack(scoring: Scoring) -> Scoring:
    """The scoring to quantise for. Its values are those of float32, as the kernels read them."""
    if scoring.kind != BM25:
        return scoring
    with np.errstate(over="ignore"):
        return replace(scoring, by_length=(scoring.by_length * _SLACK).astype(np.float32).astype(float))


def covers(quantised: Scoring, wanted: Scoring) -> bool:
    if quantised.kind == wanted.kind == BM25:
        bounds, exact = quantised.by_length, wanted.by_length
        return bool(((exact <= bounds) & (bounds <= exact * _MOST_SLACK)).all())
    return quantised.name == wanted.name or quantised.name[1] is wanted.name[1] is None
