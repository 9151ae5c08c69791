"""The kernel that unpacks a segment's blocks of postings. It is the twin of `_index/segments/blocks.h`."""

import triton
import triton.language as tl

from ...._index.segments import postings

_BLOCK_SIZE, _RECORD = tl.constexpr(postings.BLOCK_SIZE), tl.constexpr(postings.BLOCK_RECORD)
_FIRST_BYTE, _DOC_BEFORE, _SHAPE = map(tl.constexpr, (postings.FIRST_BYTE, postings.DOC_BEFORE, postings.SHAPE))
_FIRST_PLACE, _WANTED = map(tl.constexpr, (postings.FIRST_PLACE, postings.WANTED))


@triton.jit
def unpack_blocks(
    records: tl.tensor, words: tl.tensor, count: tl.tensor, docs: tl.tensor, weights: tl.tensor, BLOCKS: tl.constexpr
) -> None:
    """Write the wanted postings of `count` blocks, from what `PackedStretch.copy` wrote. The grid is [programs]."""
    block, lane = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)[:, None], tl.arange(0, _BLOCK_SIZE)[None, :]
    record, is_block = records + block * _RECORD, block < count
    shape, wanted = tl.load(record + _SHAPE, is_block, 0), tl.load(record + _WANTED, is_block, 0)
    gap_width, weight_width, size = shape & 255, shape >> 8 & 255, shape >> 16
    first_byte, is_needed = tl.load(record + _FIRST_BYTE, is_block, 0), lane < wanted >> 8
    gaps = _numbers(words, first_byte, gap_width, lane, is_needed)
    own_weights = _numbers(words, first_byte + (size * gap_width + 7) // 8, weight_width, lane, is_needed)
    place, is_wanted = tl.load(record + _FIRST_PLACE, is_block, 0) + lane, is_needed & (lane >= wanted & 255)
    tl.store(docs + place, tl.load(record + _DOC_BEFORE, is_block, 0) + tl.cumsum(gaps, 1), is_wanted)
    tl.store(weights + place, own_weights, is_wanted)


@triton.jit
def _numbers(words: tl.tensor, first_byte: tl.tensor, width: tl.tensor, lane: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Each lane's number, plus 1. It lies within two int32 words."""
    bit = first_byte % 4 * 8 + lane * width
    at = words + first_byte // 4 + bit // 32
    pair = tl.load(at + 1, mask, 0).to(tl.int64) << 32 | tl.load(at, mask, 0).to(tl.uint32).to(tl.int64)
    return (pair >> (bit % 32).to(tl.int64) & (1 << width.to(tl.int64)) - 1).to(tl.int32) + 1
