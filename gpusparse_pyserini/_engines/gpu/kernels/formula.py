"""What one posting adds to a score: the twin of `_query/formula.pxd`.

A `formula` is a shard's `fields`, `by_length`, `smoothing` and `lengths`, and its count of documents.
"""

import triton
import triton.language as tl

from .constants import BM25, IMPACT

_CANCELLATION = tl.constexpr(2.0**-21)  # of a query's weight: more than rounding adds to BM25's difference


@triton.jit
def impact_score(query_weight: tl.tensor, weight: tl.tensor) -> tl.tensor:
    return query_weight * weight.to(tl.float32)


@triton.jit
def term_score(
    formula: tl.tuple, query_weight: tl.tensor, term: tl.tensor, doc: tl.tensor, weight: tl.tensor, KIND: tl.constexpr
) -> tl.tensor:
    """What a posting adds, in float32. In a text index, its weight is the term's count in the document."""
    if KIND == IMPACT:
        score = impact_score(query_weight, weight)
    else:
        fields, by_length, smoothing, lengths, doc_count = formula
        field, count, wide = tl.load(fields + term).to(tl.int64), weight.to(tl.float32), query_weight.to(tl.float64)
        by_length = tl.load(by_length + field * 256 + tl.load(lengths + field * doc_count + doc).to(tl.int64))
        if KIND == BM25:
            # Triton's float32 division is approximate. Rounding a float64 quotient gives the exact one.
            score = query_weight - (wide / (1 + count * by_length.to(tl.float32)).to(tl.float64)).to(tl.float32)
        else:
            score = wide * (tl.log(1 + count.to(tl.float64) / tl.load(smoothing + term)) + by_length)
            score = tl.where(score > 0, score, 0.0).to(tl.float32)
    return score


@triton.jit
def unit_bound(formula: tl.tuple, term: tl.tensor, doc: tl.tensor, weight: tl.tensor, KIND: tl.constexpr) -> tl.tensor:
    """A bound, above 0, of what a posting adds for each unit of a query's weight."""
    score = term_score(formula, tl.full([], 1, tl.float32), term, doc, weight, KIND)
    return score if KIND == IMPACT else score + _CANCELLATION
