"""The kernels that turn plain postings into the vectors of packing.py and into rows, for a group of lists at a time.

Each segment of the group has a line in `banks`, with an int64 for each bank of shared memory. `visit_postings` counts
the postings of each. `deal_segments` then shares out the segment's places among its banks, and `visit_postings` comes
again to put every posting in its bank's next place. A dense list has a line for each tile. A sparse list has one for
each vector, and a segment uses that of its first.

As many columns as possible are *singles*, with no two postings in a bank. The places of the singles, and then those of
the other columns, are numbered lane by lane. A bank gets a run of each, which spreads it over those columns.
"""

import triton
import triton.language as tl

from .constants import CODE_SHIFTS, COLUMNS, ENTRY, LANES, PEAK, PLACES, SEGMENT, SHARED_MASK, SLOT_SHIFTS, TOP_CODE
from .formula import unit_bound
from .tiles import narrow_to_tile

# Once dealt, a bank has four fields: its postings so far, its quota in the singles, and where its two runs start.
# A segment's shape has its singles, its size in vectors, and in the upper half its first vector.
_FIELD_BITS = tl.constexpr(16)
_FIELD_MASK = tl.constexpr((1 << 16) - 1)
_NONE = tl.constexpr(1 << 30)
_GROUP = ["first_segment", "is_sparse"]
_STEP = ["list_count", "list_steps", "skipped", "count"]


@triton.jit(do_not_specialize=[*_GROUP, *_STEP, "first_doc", "tiles", "tile_steps", "doc_count", "term_bits"])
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
    lists: tl.tensor,
    list_count: tl.tensor,
    list_steps: tl.tensor,
    docs: tl.tensor,
    weights: tl.tensor,
    skipped: tl.tensor,
    count: tl.tensor,
    terms: tl.tensor,
    fields: tl.tensor,
    by_length: tl.tensor,
    smoothing: tl.tensor,
    lengths: tl.tensor,
    doc_count: tl.tensor,
    KIND: tl.constexpr,
    rows: tl.tensor,
    row_starts: tl.tensor,
    row_lengths: tl.tensor,
    term_bits: tl.tensor,
    PER_VECTOR: tl.constexpr,
    PLACE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Count `count` postings in `banks` and raise the peaks in `terms`, or with PLACE write `vectors` and any `rows`.

    All those and `row_lengths` start as zeros. The postings follow the group's first `skipped`. `lists` is
    [list_count, 2]: each list's first posting and term. The steps are those of a binary search among the lists, and
    among a sparse list's vectors. The grid is [blocks of postings].
    """
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    doc = tl.load(docs + at, at < count, first_doc) - first_doc
    number = tl.zeros_like(at)
    for step in range(list_steps):
        later = number + (1 << list_steps - 1 - step)
        number = tl.where(tl.load(lists + later * 2, later < list_count, _NONE) <= skipped + at, later, number)
    tile, slot = doc % tiles, doc // tiles
    line = number * tiles + tile
    if is_sparse:
        start, stop = tl.load(offsets + first_segment + number), tl.load(offsets + first_segment + number + 1)
        line = narrow_to_tile(vector_tiles, start, stop, tile, at < count, tile_steps)[0]
        line -= tl.load(offsets + first_segment)
    bank = banks + line.to(tl.int64) * LANES + slot % LANES
    dealt = tl.atomic_add(bank, 1, at < count, "relaxed")
    term, weight = tl.load(lists + number * 2 + 1), tl.load(weights + at, at < count, 1).to(tl.int32)
    bound = unit_bound((fields, by_length, smoothing, lengths, doc_count), term, doc, weight, KIND)
    peak_at = terms + term.to(tl.int64) * (ENTRY - SEGMENT) + (PEAK - SEGMENT)
    peak = tl.load(peak_at, volatile=not PLACE).to(tl.float32, bitcast=True)
    if PLACE:
        code = tl.ceil(bound.to(tl.float64) * TOP_CODE / peak.to(tl.float64))
        code = tl.where(at < count, code, 0.0).to(tl.int32)
        _place(vectors, tl.load(shapes + line, at < count, 0), dealt, slot, code, at < count)
        if rows is not None:
            entry = weight.to(tl.int64) << term_bits | term
            _append_to_rows(rows, row_starts, row_lengths, doc, entry, at < count, PER_VECTOR)
    else:
        tl.atomic_max(peak_at, bound.to(tl.int32, bitcast=True), (at < count) & (bound > peak), "relaxed")


@triton.jit
def _append_to_rows(
    rows: tl.tensor,
    row_starts: tl.tensor,
    row_lengths: tl.tensor,
    doc: tl.tensor,
    entry: tl.tensor,
    mask: tl.tensor,
    PER_VECTOR: tl.constexpr,
) -> None:
    """Write each entry to the next place in its document's row, in the format of `_index/forward.py`."""
    place = tl.atomic_add(row_lengths + doc, 1, mask, "relaxed")
    bit = place % PER_VECTOR * (128 // PER_VECTOR)
    half = rows + (tl.load(row_starts + doc) + place // PER_VECTOR).to(tl.int64) * 2 + bit // 64
    tl.atomic_or(half, entry << bit % 64, mask, "relaxed")
    rest = entry.to(tl.uint64) >> 1 >> (63 - bit % 64).to(tl.uint64)
    tl.atomic_or(half + 1, rest.to(tl.int64), mask & (rest != 0), "relaxed")


@triton.jit(do_not_specialize=[*_GROUP, "line_count"])
def deal_segments(
    vectors: tl.tensor,
    offsets: tl.tensor,
    banks: tl.tensor,
    shapes: tl.tensor,
    first_segment: tl.tensor,
    is_sparse: tl.tensor,
    line_count: tl.tensor,
    LINES: tl.constexpr,
) -> None:
    """Replace the counts in `banks` with their fields, set `shapes`, and write the padding. The grid is [blocks]."""
    line, bank = tl.program_id(0) * LINES + tl.arange(0, LINES)[:, None], tl.arange(0, LANES)[None, :]
    at = banks + line.to(tl.int64) * LANES + bank
    totals = tl.load(at, line < line_count, 0).to(tl.int32)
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
    first = tl.load(offsets + first_segment + line * (1 - is_sparse), line < line_count, 0) + line * is_sparse
    shape = first.to(tl.int64) << 2 * _FIELD_BITS | (size << _FIELD_BITS | singles).to(tl.int64)
    tl.store(at, fields + padding, totals > 0)
    tl.store(shapes + line, shape, line < line_count)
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
    vectors: tl.tensor, shape: tl.tensor, fields: tl.tensor, slot: tl.tensor, code: tl.tensor, mask: tl.tensor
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
    vector = (shape >> 2 * _FIELD_BITS) + piece * lanes + tl.minimum(piece, longer_pieces) + lane
    shift = tl.where(place == 0, SLOT_SHIFTS[0], tl.where(place == 1, SLOT_SHIFTS[1], SLOT_SHIFTS[2]))
    code += tl.where(place == 0, (slot >> CODE_SHIFTS[0] - SLOT_SHIFTS[0]) - code & SHARED_MASK, 0)
    bits = slot.to(tl.int64) << shift.to(tl.int64) | code.to(tl.int64) << (CODE_SHIFTS[0] + 8 * place).to(tl.int64)
    tl.atomic_or(vectors + vector * 2 + half, bits, mask, "relaxed")


@triton.jit
def _field(fields: tl.tensor, NUMBER: tl.constexpr) -> tl.tensor:
    return (fields >> NUMBER * _FIELD_BITS).to(tl.int32) & _FIELD_MASK
