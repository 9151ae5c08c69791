"""The kernels that turn plain postings into the vectors of packing.py, for a group of lists at a time.

Each segment of the group has a row in `banks`, with an int64 for each bank of shared memory. `visit_postings` counts
the postings of each. `deal_segments` then shares out the segment's places among its banks, and `visit_postings` comes
again to put every posting in its bank's next place. A dense list has a row for each tile. A sparse list has one for
each vector, and a segment uses that of its first.

As many columns as possible are *singles*, with no two postings in a bank. The places of the singles, and then those of
the other columns, are numbered lane by lane. A bank gets a run of each, which spreads it over those columns.
"""

import triton
import triton.language as tl

from .constants import COLUMNS, LANES, MAX_POSTING_WEIGHT, PLACES, SLOT_SHIFTS, UPPER_HALF, WEIGHT_BITS
from .scoring import narrow_to_tile

# Once dealt, a bank has four fields: its postings so far, its quota in the singles, and where its two runs start.
# A segment's shape has its singles, its size in vectors, and in the upper half its first vector.
_FIELD_BITS = tl.constexpr(16)
_FIELD_MASK = tl.constexpr((1 << 16) - 1)
_NONE = tl.constexpr(1 << 30)
_GROUP = ["first_segment", "is_sparse"]


@triton.jit(
    do_not_specialize=[*_GROUP, "first_doc", "tiles", "tile_steps", "list_count", "list_steps", "skipped", "count"]
)
def visit_postings(
    vectors: tl.tensor,
    offsets: tl.tensor,
    banks: tl.tensor,
    shapes: tl.tensor,
    first_segment: tl.tensor,
    is_sparse: tl.tensor,
    vector_tiles: tl.tensor,
    first_doc: tl.tensor,
    tiles: tl.tensor,
    tile_steps: tl.tensor,
    list_starts: tl.tensor,
    list_count: tl.tensor,
    list_steps: tl.tensor,
    docs: tl.tensor,
    digits: tl.tensor,
    skipped: tl.tensor,
    count: tl.tensor,
    PLACE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Count `count` postings in `banks`, or with PLACE write them to `vectors`, which start as zeros.

    They follow the group's first `skipped`, and `list_starts` has each list's first. The steps are those of a binary
    search among the lists, and among a sparse list's vectors. The grid is [blocks of postings].
    """
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    doc = tl.load(docs + at, at < count, first_doc) - first_doc
    remaining = tl.load(digits + at, at < count, 0).to(tl.int32)
    number = tl.zeros_like(at)
    for step in range(list_steps):
        later = number + (1 << list_steps - 1 - step)
        number = tl.where(tl.load(list_starts + later, later < list_count, _NONE) <= skipped + at, later, number)
    tile, slot = doc % tiles, doc // tiles
    row = number * tiles + tile
    if is_sparse:
        start, stop = tl.load(offsets + first_segment + number), tl.load(offsets + first_segment + number + 1)
        row = narrow_to_tile(vector_tiles, start, stop, tile, remaining > 0, tile_steps)[0]
        row -= tl.load(offsets + first_segment)
    bank = banks + row.to(tl.int64) * LANES + slot % LANES
    copies = (remaining + (MAX_POSTING_WEIGHT - 1)) // MAX_POSTING_WEIGHT
    before = tl.atomic_add(bank, copies.to(tl.int64), remaining > 0, "relaxed")
    if PLACE:
        shape = tl.load(shapes + row, remaining > 0, 0)
        for copy in range(tl.max(copies)):
            _place(vectors, shape, before + copy, slot, tl.minimum(remaining, MAX_POSTING_WEIGHT), remaining > 0)
            remaining -= MAX_POSTING_WEIGHT


@triton.jit(do_not_specialize=[*_GROUP, "row_count"])
def deal_segments(
    vectors: tl.tensor,
    offsets: tl.tensor,
    banks: tl.tensor,
    shapes: tl.tensor,
    first_segment: tl.tensor,
    is_sparse: tl.tensor,
    row_count: tl.tensor,
    ROWS: tl.constexpr,
) -> None:
    """Replace the counts in `banks` with their fields, set `shapes`, and write the padding. The grid is [blocks]."""
    row, bank = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, LANES)[None, :]
    at = banks + row.to(tl.int64) * LANES + bank
    totals = tl.load(at, row < row_count, 0).to(tl.int32)
    count = tl.sum(totals, 1, keep_dims=True)
    size = (count + (COLUMNS - 1)) // COLUMNS
    padding = tl.zeros_like(totals)  # which goes to the banks that have least
    for pad in range(COLUMNS - 1):
        order = tl.where(padding == 0, totals * LANES + bank, _NONE)
        padding += ((order == tl.min(order, 1, keep_dims=True)) & (count + pad < size * COLUMNS)).to(tl.int32)
    totals += padding

    singles = _most_singles(totals, size)
    quotas = _quotas(totals, singles, _places(size, singles))
    others = totals - quotas
    fields = quotas.to(tl.int64) << _FIELD_BITS
    fields |= (tl.cumsum(quotas, 1) - quotas).to(tl.int64) << 2 * _FIELD_BITS
    fields |= (tl.cumsum(others, 1) - others).to(tl.int64) << 3 * _FIELD_BITS
    first = tl.load(offsets + first_segment + row * (1 - is_sparse), row < row_count, 0) + row * is_sparse
    shape = first.to(tl.int64) << UPPER_HALF | (size << _FIELD_BITS | singles).to(tl.int64)
    tl.store(at, fields + padding, totals > 0)
    tl.store(shapes + row, shape, row < row_count)
    _place(vectors, shape, fields, bank, tl.zeros_like(totals), padding > 0)


@triton.jit
def _pieces(size: tl.tensor) -> tl.tuple:
    """A segment's pieces, the vectors that each has, and how many have one more."""
    pieces = tl.maximum((size + (LANES - 1)) // LANES, 1)
    return pieces, size // pieces, size % pieces


@triton.jit
def _places(size: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """How many postings the first columns of a segment hold."""
    _, lanes, longer_pieces = _pieces(size)
    return columns * lanes + tl.minimum(columns, longer_pieces * COLUMNS)


@triton.jit
def _most_singles(totals: tl.tensor, size: tl.tensor) -> tl.tensor:
    """How many columns each segment can fill with at most one posting of a bank in each, by bisection."""
    low, high = tl.zeros_like(size), _pieces(size)[0] * COLUMNS
    while tl.max(high - low) > 0:
        middle = (low + high + 1) // 2
        is_filled = tl.sum(tl.minimum(totals, middle), 1, keep_dims=True) >= _places(size, middle)
        low, high = tl.where(is_filled, middle, low), tl.where(is_filled, high, middle - 1)
    return low


@triton.jit
def _quotas(totals: tl.tensor, singles: tl.tensor, places: tl.tensor) -> tl.tensor:
    """Each bank's postings in the singles. What these cannot hold comes from the banks with least in the others."""
    quotas = tl.minimum(totals, singles)
    surplus = tl.sum(quotas, 1, keep_dims=True) - places
    while tl.max(surplus) > 0:
        others = tl.where(quotas > 0, totals - quotas, _NONE)
        gives = (others == tl.min(others, 1, keep_dims=True)).to(tl.int32)
        quotas -= tl.where(tl.cumsum(gives, 1) <= surplus, gives, 0)
        surplus = tl.sum(quotas, 1, keep_dims=True) - places
    return quotas


@triton.jit
def _place(
    vectors: tl.tensor, shape: tl.tensor, fields: tl.tensor, slot: tl.tensor, weight: tl.tensor, mask: tl.tensor
) -> None:
    """Write a posting to the place that its segment's shape and its bank's fields give."""
    singles, size = _field(shape, 0), _field(shape, 1)
    pieces, lanes, longer_pieces = _pieces(size)
    rank, quota = _field(fields, 0), _field(fields, 1)
    is_single = rank < quota
    number = rank + tl.where(is_single, _field(fields, 2), _field(fields, 3) - quota)
    columns = tl.maximum(tl.where(is_single, singles, pieces * COLUMNS - singles), 1)
    lane, column = number // columns, number % columns + tl.where(is_single, 0, singles)
    piece, half, place = column // COLUMNS, column % COLUMNS // PLACES, column % PLACES
    vector = (shape >> UPPER_HALF) + piece * lanes + tl.minimum(piece, longer_pieces) + lane
    shift = tl.where(place == 0, SLOT_SHIFTS[0], tl.where(place == 1, SLOT_SHIFTS[1], SLOT_SHIFTS[2]))
    bits = slot.to(tl.int64) << shift.to(tl.int64) | (weight << place * WEIGHT_BITS).to(tl.int64)
    tl.atomic_or(vectors + vector * 2 + half, bits, mask, "relaxed")


@triton.jit
def _field(fields: tl.tensor, NUMBER: tl.constexpr) -> tl.tensor:
    return (fields >> NUMBER * _FIELD_BITS).to(tl.int32) & _FIELD_MASK
