"""Each query's hash table, from a term to its weight.

A slot is an int64: term + 1 above the weight's float32 bits. A term lies at its hash, or after larger terms. Most
terms that are looked up are absent, so each hash also has a bit, its *mark*, which a warp reads from one cache line.
"""

import triton
import triton.language as tl

from .constants import HASH_BITS, TABLE_START
from .records import header

_ABSENT = tl.constexpr(-(1 << 31))  # the bits of -0.0, which no weight has and which adds nothing


@triton.jit
def table_of(request: tl.tensor, tables: tl.tensor, query: tl.tensor) -> tl.tuple:
    """The slots, marks and hash bits of a query's table, or of several."""
    slots, hash_bits = tables + header(request, query, TABLE_START), header(request, query, HASH_BITS)
    return slots, (slots + (9 << hash_bits - 3)).to(tl.pointer_type(tl.int32)), hash_bits


@triton.jit
def _hash(terms: tl.tensor, hash_bits: tl.tensor) -> tl.tensor:
    return (terms.to(tl.uint32) * 0x61C88647 >> (32 - hash_bits).to(tl.uint32)).to(tl.int32)


@triton.jit
def clear_table(table: tl.tuple, BLOCK: tl.constexpr) -> None:
    slots, _, hash_bits = table
    length = (9 << hash_bits - 3) + (1 << hash_bits - 6)
    for first in range(0, length, BLOCK):
        place = first + tl.arange(0, BLOCK)
        tl.store(slots + place, 0, place < length)


@triton.jit
def insert(table: tl.tuple, terms: tl.tensor, weights: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """Add distinct terms. Returns the number of rounds, in each of which a term moves on by at most one slot."""
    slots, marks, hash_bits = table
    at = _hash(terms, hash_bits)
    tl.atomic_or(marks + (at >> 5), 1 << (at & 31), mask, "relaxed")
    held = tl.where(mask, (terms + 1).to(tl.int64) << 32 | weights.to(tl.int32, bitcast=True), 0)
    rounds = 0
    while tl.max(held) > 0:
        held = tl.where(held > 0, tl.minimum(held, tl.atomic_max(slots + at, held, held > 0, "relaxed")), 0)
        at += 1
        rounds += 1
    return rounds


@triton.jit
def look_up(table: tl.tuple, probes: tl.tensor, terms: tl.tuple, wanted: tl.tuple) -> tl.tuple:
    """The float32 weights of several tensors of terms, where `wanted` is not 0. See `is_present` for absent terms."""
    slots, marks, hash_bits = table
    homes, sought, found = (), (), ()
    for each in tl.static_range(len(terms)):
        at = _hash(terms[each], hash_bits)
        homes += (slots + at,)
        sought += ((wanted[each] != 0) & (tl.load(marks + (at >> 5)) >> (at & 31) & 1 != 0),)
        found += (tl.full(at.shape, _ABSENT, tl.int32).to(tl.float32, bitcast=True),)
    for probe in range(probes):
        still_sought, now_found = (), ()
        for each in tl.static_range(len(terms)):
            slot = tl.load(homes[each] + probe, sought[each], 0)
            held, weight = (slot >> 32).to(tl.int32) - 1, slot.to(tl.int32).to(tl.float32, bitcast=True)
            still_sought += (held > terms[each],)
            now_found += (tl.where(held == terms[each], weight, found[each]),)
        sought, found = still_sought, now_found
    return found


@triton.jit
def is_present(weights: tl.tensor) -> tl.tensor:
    return weights.to(tl.int32, bitcast=True) >= 0
