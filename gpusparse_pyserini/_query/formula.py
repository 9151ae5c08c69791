"""A way of scoring as arrays. Compiled loops read them through formula.pxd, and kernels through their scoring.py."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._index.fields import Field
from .._index.index import Index
from .._index.part import Part
from .._index.segments.segment import Segment
from .._util.arrays import LazyArray
from .similarity import Qld, Similarity

IMPACT, BM25, QLD = range(3)  # as in formula.pxd
_NO_INTEGERS, _NO_FLOATS = np.empty(0, np.int32), np.empty(0)


@dataclass(frozen=True, eq=False)
class Scoring:
    """What a similarity and one commit of the index decide about the scores in a segment."""

    name: tuple[str, Similarity | None]  # the commit and the similarity, which tell copies of one value from others
    deleted: np.ndarray  # int32, ascending
    deleted_bits: np.ndarray  # uint8
    by_length: np.ndarray  # float64 [the segment's fields * 256], or empty for impact search
    smoothing: np.ndarray | LazyArray  # float64 [the segment's terms] for query likelihood, and else empty

    @property
    def kind(self) -> int:
        return kind_of(self.name[1])


class Formula(NamedTuple):
    """How a batch is scored in a segment. An array that its kind does not use is empty."""

    kind: int
    weights: np.ndarray  # float32 [entries]
    fields: np.ndarray = _NO_INTEGERS  # [entries]
    clauses: np.ndarray = _NO_INTEGERS  # [entries]
    by_length: np.ndarray = _NO_FLOATS
    smoothing: np.ndarray = _NO_FLOATS  # [entries]


def kind_of(similarity: Similarity | None) -> int:
    return IMPACT if similarity is None else QLD if isinstance(similarity, Qld) else BM25


def scoring_of(index: Index, part: Part, similarity: Similarity | None) -> Scoring:
    name, segment = (index.commit, similarity), part.segment
    if similarity is None:
        return Scoring(name, part.deleted, part.deleted_bits, _NO_FLOATS, _NO_FLOATS)
    # No query has a term in a field that only deleted documents have, so any statistics will do for that.
    fields = [index.fields.get(each.name) or Field(each.name, 0, (), 1, 1) for each in segment.entry.fields]
    with np.errstate(all="ignore"):  # a parameter of 0 gives infinities, as in Java
        by_length = np.concatenate(list(map(similarity.by_length, fields)), dtype=np.float64)
    if not isinstance(similarity, Qld):
        return Scoring(name, part.deleted, part.deleted_bits, by_length, _NO_FLOATS)
    token_counts, total_freqs = np.array([field.token_count for field in fields]), index.total_freqs

    def smoothing(terms: np.ndarray) -> np.ndarray:
        return similarity.smoothing(token_counts[segment.field_numbers(terms)], total_freqs[part.term_ids[terms]])

    return Scoring(
        name, part.deleted, part.deleted_bits, by_length, LazyArray(segment.term_count, np.float64, smoothing)
    )


def formula_for(
    segment: Segment, scoring: Scoring, terms: np.ndarray, weights: np.ndarray, clauses: np.ndarray | None
) -> Formula:
    if (kind := scoring.kind) == IMPACT:
        return Formula(kind, weights)
    smoothing = scoring.smoothing[terms] if kind == QLD else _NO_FLOATS
    clauses = _NO_INTEGERS if clauses is None else clauses
    return Formula(kind, weights, segment.field_numbers(terms), clauses, scoring.by_length, smoothing)
