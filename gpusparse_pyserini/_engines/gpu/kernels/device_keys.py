"""Packing and unpacking the keys of `_query/keys.py` inside a kernel."""

import triton
import triton.language as tl

from .constants import RANK_MASK, SCORE_SHIFT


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
