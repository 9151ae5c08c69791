"""Each query's hash table, from a term to its weight.

A bucket is an int64: a term above its weight's float32 bits, or -1. Probing is linear, with larger terms first.
Most terms of a document are not in the query, so a bitmap of 1,024 bits, indexed by a term's last ten bits, rules most
of them out before any bucket is read.
"""

import triton
import triton.language as tl

from .primitives import LANE_BITS, LANES, any_in_warp, from_lane
from .records import HASH_BITS, TABLE_START, header

_ABSENT = tl.constexpr(-(1 << 31))  # the bits of -0.0, which no weight has and which adds nothing


@triton.jit
def table_of(request: tl.tensor, tables: tl.tensor, query: tl.tensor) -> tl.tuple:
    """The buckets and the hash bits of a query's table, or of several. The bitmap comes before the buckets."""
    return tables + header(request, query, TABLE_START) + LANES // 2, header(request, query, HASH_BITS)


@triton.jit
def _bitmap_words(table: tl.tuple, lanes: tl.tensor) -> tl.tensor:
    return table[0].to(tl.pointer_type(tl.int32)) - LANES + (lanes & LANES - 1)


@triton.jit
def _home(table: tl.tuple, terms: tl.tensor) -> tl.tensor:
    buckets, hash_bits = table
    return buckets + (terms.to(tl.uint32) * 0x61C88647 >> (32 - hash_bits).to(tl.uint32)).to(tl.int32)


@triton.jit
def clear_table(table: tl.tuple, BLOCK: tl.constexpr) -> None:
    buckets, hash_bits = table
    length = 9 << hash_bits - 3
    tl.store(_bitmap_words(table, tl.arange(0, LANES)), 0)
    for first in range(0, length, BLOCK):
        place = first + tl.arange(0, BLOCK)
        tl.store(buckets + place, -1, place < length)


@triton.jit
def insert(table: tl.tuple, terms: tl.tensor, weights: tl.tensor, mask: tl.tensor) -> None:
    """Add terms. If one is added twice, `look_up` finds only one of its weights."""
    tl.atomic_or(_bitmap_words(table, terms), 1 << (terms >> LANE_BITS & 31), mask, "relaxed")
    at, held = _home(table, terms), tl.where(mask, terms.to(tl.int64) << 32 | weights.to(tl.int32, bitcast=True), -1)
    while tl.max(held) >= 0:
        held = tl.where(held >= 0, tl.minimum(held, tl.atomic_max(at, held, held >= 0, "relaxed")), -1)
        at += 1


@triton.jit
def bitmap_of(table: tl.tuple, THREADS: tl.constexpr) -> tl.tensor:
    """A table's bitmap, with a word in each thread of every warp."""
    return tl.load(_bitmap_words(table, tl.arange(0, THREADS)))


@triton.jit
def may_have(bitmap: tl.tensor, terms: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """1 as a uint32 where a term may be in the table, and otherwise 0."""
    word = from_lane(bitmap, terms if PTX else terms % LANES, PTX)
    return (word >> (terms >> LANE_BITS & 31) & 1).to(tl.uint32)


@triton.jit
def look_up(table: tl.tuple, terms: tl.tensor, sought: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """The float32 weights of the terms that are `sought`. Any other term, or an absent one, fails `is_present`."""
    at = _home(table, terms)
    bucket = tl.load(at, sought, -1)
    while any_in_warp((bucket >> 32).to(tl.int32) > terms, PTX):
        at += 1
        bucket = tl.load(at, (bucket >> 32).to(tl.int32) > terms, bucket)
    return tl.where((bucket >> 32).to(tl.int32) == terms, bucket.to(tl.int32), _ABSENT).to(tl.float32, bitcast=True)


@triton.jit
def is_present(weights: tl.tensor) -> tl.tensor:
    return weights.to(tl.int32, bitcast=True) >= 0
