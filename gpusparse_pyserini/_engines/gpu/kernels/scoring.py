"""A posting's score and a hit's key: the GPU's twins of `_query/formula.pxd` and `_query/keys.py`.

A `formula` is the tuple that `Shard.formula` returns, without the kind.
"""

import triton
import triton.language as tl

from ...._query import formula as host_formula
from ...._query import keys

IMPACT, BM25 = map(tl.constexpr, (host_formula.IMPACT, host_formula.BM25))
SCORE_SHIFT, RANK_MASK = map(tl.constexpr, (keys.SCORE_SHIFT, keys.RANK_MASK))

_CANCELLATION = tl.constexpr(2.0**-21)  # times a query's weight, more than rounding adds to BM25's subtraction


@triton.jit
def impact_score(query_weight: tl.tensor, weight: tl.tensor) -> tl.tensor:
    return query_weight * weight.to(tl.float32)


@triton.jit
def term_score(
    formula: tl.tuple, query_weight: tl.tensor, term: tl.tensor, doc: tl.tensor, weight: tl.tensor, KIND: tl.constexpr
) -> tl.tensor:
    """What a posting adds to a score, in float32. In a text index, `weight` is the term's count in the document."""
    if KIND == IMPACT:
        score = impact_score(query_weight, weight)
    else:
        fields, by_length, smoothing, norms, doc_count = formula
        field, count, wide = tl.load(fields + term).to(tl.int64), weight.to(tl.float32), query_weight.to(tl.float64)
        by_length = tl.load(by_length + field * 256 + tl.load(norms + field * doc_count + doc).to(tl.int64))
        if KIND == BM25:
            # Triton's float32 division is approximate. Rounding a float64 quotient gives the exact one.
            score = query_weight - (wide / (1 + count * by_length.to(tl.float32)).to(tl.float64)).to(tl.float32)
        else:
            score = wide * (tl.log(1 + count.to(tl.float64) / tl.load(smoothing + term)) + by_length)
            score = tl.where(score > 0, score, 0.0).to(tl.float32)
    return score


@triton.jit
def impact_bound(
    formula: tl.tuple, term: tl.tensor, doc: tl.tensor, weight: tl.tensor, KIND: tl.constexpr
) -> tl.tensor:
    """An upper bound, above 0, of a posting's impact: what it adds to a score for each unit of a query's weight."""
    score = term_score(formula, tl.full([], 1, tl.float32), term, doc, weight, KIND)
    return score if KIND == IMPACT else score + _CANCELLATION


@triton.jit
def bits_of(score: tl.tensor) -> tl.tensor:
    """The int32 bits of a score that is rounded to float32."""
    return score.to(tl.float32).to(tl.int32, bitcast=True)


@triton.jit
def pack_key(score_bits: tl.tensor, tie_rank: tl.tensor) -> tl.tensor:
    return score_bits.to(tl.int64) << SCORE_SHIFT | RANK_MASK - tie_rank.to(tl.int64)


@triton.jit
def score_bits_of(key: tl.tensor) -> tl.tensor:
    return (key >> SCORE_SHIFT).to(tl.int32)
