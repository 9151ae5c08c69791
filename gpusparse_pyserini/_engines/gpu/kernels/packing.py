"""The kernels that pack plain postings into the packets of formats.py and into the forward index's rows.

They take a batch of lists at a time, in three passes:

1. `visit_postings` counts each sublist's postings by their bank of shared memory, in a histogram of 32 int64 values.
2. `assign_banks` divides the places of the sublist's packets among its banks, and turns each count into a cursor.
3. `visit_postings` runs again, and writes each posting at its bank's cursor.

A dense list has a histogram for each tile. A sparse list has one for each packet, and a sublist uses that of its first.

As many columns as possible are *clean*, with no two postings in one bank. The places of the clean columns are numbered
lane by lane, and so are those of the others. A bank gets a run of each numbering, which spreads it over the columns.
"""

import triton
import triton.language as tl

from .primitives import COLUMNS, LANES, LEVELS, PLACES, QUANTISED_SHIFTS, SHARED_MASK, SLOT_SHIFTS
from .records import ENTRY, MAX_IMPACT, SUBLIST
from .scoring import impact_bound
from .tiles import narrow_to_tile

# A cursor has four 16-bit parts: the bank's postings so far, its quota in the clean columns, and its two runs' starts.
# A sublist's shape has its number of clean columns, its size in packets, and in the upper half its first packet.
_PART_BITS = tl.constexpr(16)
_PART_MASK = tl.constexpr((1 << 16) - 1)
_NONE = tl.constexpr(1 << 30)


@triton.jit
def visit_postings(
    packets: tl.tensor,
    offsets: tl.tensor,
    histograms: tl.tensor,
    shapes: tl.tensor,
    first_sublist: tl.tensor,
    is_sparse: tl.tensor,
    packet_tiles: tl.tensor,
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
    norms: tl.tensor,
    doc_count: tl.tensor,
    KIND: tl.constexpr,
    rows: tl.tensor,
    row_starts: tl.tensor,
    row_lengths: tl.tensor,
    term_bits: tl.tensor,
    PER_PACKET: tl.constexpr,
    PLACE: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """Add `count` postings to `histograms` and to the maximum impacts in `terms`, or with PLACE write them.

    Postings are written to `packets`, and to `rows` unless that is None. All these arrays and `row_lengths` start as
    zeros. The postings follow the batch's first `skipped`. `lists` is [list_count, 2]: each list's first posting and
    its term. `list_steps` and `tile_steps` are the steps of a binary search among the lists, and among a sparse list's
    packets. The grid is [blocks of postings].
    """
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    doc = tl.load(docs + at, at < count, first_doc) - first_doc
    number = tl.zeros_like(at)
    for step in range(list_steps):
        later = number + (1 << list_steps - 1 - step)
        number = tl.where(tl.load(lists + later * 2, later < list_count, _NONE) <= skipped + at, later, number)
    tile, slot = doc % tiles, doc // tiles
    histogram = number * tiles + tile
    if is_sparse:
        start, stop = tl.load(offsets + first_sublist + number), tl.load(offsets + first_sublist + number + 1)
        histogram = narrow_to_tile(packet_tiles, start, stop, tile, at < count, tile_steps)[0]
        histogram -= tl.load(offsets + first_sublist)
    bank = histograms + histogram.to(tl.int64) * LANES + slot % LANES
    cursor = tl.atomic_add(bank, 1, at < count, "relaxed")
    term, weight = tl.load(lists + number * 2 + 1), tl.load(weights + at, at < count, 1)
    bound = impact_bound((fields, by_length, smoothing, norms, doc_count), term, doc, weight, KIND)
    max_impact_at = terms + term.to(tl.int64) * (ENTRY - SUBLIST) + (MAX_IMPACT - SUBLIST)
    max_impact = tl.load(max_impact_at, volatile=not PLACE).to(tl.float32, bitcast=True)
    if PLACE:
        quantised = tl.ceil(bound.to(tl.float64) * LEVELS / max_impact.to(tl.float64))
        quantised = tl.where(at < count, quantised, 0.0).to(tl.int32)
        _place(packets, tl.load(shapes + histogram, at < count, 0), cursor, slot, quantised, at < count)
        if rows is not None:
            entry = weight.to(tl.int64) << term_bits | term
            _append_to_rows(rows, row_starts, row_lengths, doc, entry, at < count, PER_PACKET)
    else:
        tl.atomic_max(max_impact_at, bound.to(tl.int32, bitcast=True), (at < count) & (bound > max_impact), "relaxed")


@triton.jit
def _append_to_rows(
    rows: tl.tensor,
    row_starts: tl.tensor,
    row_lengths: tl.tensor,
    doc: tl.tensor,
    entry: tl.tensor,
    mask: tl.tensor,
    PER_PACKET: tl.constexpr,
) -> None:
    """Write each entry to the next place in its document's row, in the format of `_index/segments/forward.py`."""
    place = tl.atomic_add(row_lengths + doc, 1, mask, "relaxed")
    bit = place % PER_PACKET * (128 // PER_PACKET)
    half = rows + (tl.load(row_starts + doc) + place // PER_PACKET).to(tl.int64) * 2 + bit // 64
    tl.atomic_or(half, entry << bit % 64, mask, "relaxed")
    rest = entry.to(tl.uint64) >> 1 >> (63 - bit % 64).to(tl.uint64)
    tl.atomic_or(half + 1, rest.to(tl.int64), mask & (rest != 0), "relaxed")


@triton.jit
def assign_banks(
    packets: tl.tensor,
    offsets: tl.tensor,
    histograms: tl.tensor,
    shapes: tl.tensor,
    first_sublist: tl.tensor,
    is_sparse: tl.tensor,
    histogram_count: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Replace the counts in `histograms` with cursors, set `shapes`, and write the padding. The grid is [blocks]."""
    histogram, bank = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[:, None], tl.arange(0, LANES)[None, :]
    at = histograms + histogram.to(tl.int64) * LANES + bank
    totals = tl.load(at, histogram < histogram_count, 0).to(tl.int32)
    count = tl.sum(totals, 1, keep_dims=True)
    size = (count + (COLUMNS - 1)) // COLUMNS
    padding = tl.zeros_like(totals)  # which goes to the banks with the fewest postings
    for pad in range(COLUMNS - 1):
        order = tl.where(padding == 0, totals * LANES + bank, _NONE)
        padding += ((order == tl.min(order, 1, keep_dims=True)) & (count + pad < size * COLUMNS)).to(tl.int32)
    totals += padding

    clean = _most_clean_columns(totals, size)
    quotas = _quotas(totals, clean, _places(size, clean))
    others = totals - quotas
    cursor = quotas.to(tl.int64) << _PART_BITS
    cursor |= (tl.cumsum(quotas, 1) - quotas).to(tl.int64) << 2 * _PART_BITS
    cursor |= (tl.cumsum(others, 1) - others).to(tl.int64) << 3 * _PART_BITS
    first = tl.load(offsets + first_sublist + histogram * (1 - is_sparse), histogram < histogram_count, 0)
    first += histogram * is_sparse
    shape = first.to(tl.int64) << 2 * _PART_BITS | (size << _PART_BITS | clean).to(tl.int64)
    tl.store(at, cursor + padding, totals > 0)
    tl.store(shapes + histogram, shape, histogram < histogram_count)
    _place(packets, shape, cursor, bank, tl.zeros_like(totals), padding > 0)


@triton.jit
def _chunks(size: tl.tensor) -> tl.tuple:
    """A sublist's number of chunks, the packets that each has, and how many chunks have one more."""
    chunks = tl.maximum((size + (LANES - 1)) // LANES, 1)
    return chunks, size // chunks, size % chunks


@triton.jit
def _places(size: tl.tensor, columns: tl.tensor) -> tl.tensor:
    """How many postings the first columns of a sublist hold."""
    _, lanes, longer_chunks = _chunks(size)
    return columns * lanes + tl.minimum(columns, longer_chunks * COLUMNS)


@triton.jit
def _most_clean_columns(totals: tl.tensor, size: tl.tensor) -> tl.tensor:
    """How many columns each sublist can fill with at most one posting of a bank in each, by bisection."""
    low, high = tl.zeros_like(size), _chunks(size)[0] * COLUMNS
    while tl.max(high - low) > 0:
        middle = (low + high + 1) // 2
        is_filled = tl.sum(tl.minimum(totals, middle), 1, keep_dims=True) >= _places(size, middle)
        low, high = tl.where(is_filled, middle, low), tl.where(is_filled, high, middle - 1)
    return low


@triton.jit
def _quotas(totals: tl.tensor, clean: tl.tensor, places: tl.tensor) -> tl.tensor:
    """How many postings each bank puts in the clean columns. A surplus is taken from the banks with fewest others."""
    quotas = tl.minimum(totals, clean)
    surplus = tl.sum(quotas, 1, keep_dims=True) - places
    while tl.max(surplus) > 0:
        others = tl.where(quotas > 0, totals - quotas, _NONE)
        gives = (others == tl.min(others, 1, keep_dims=True)).to(tl.int32)
        quotas -= tl.where(tl.cumsum(gives, 1) <= surplus, gives, 0)
        surplus = tl.sum(quotas, 1, keep_dims=True) - places
    return quotas


@triton.jit
def _place(
    packets: tl.tensor, shape: tl.tensor, cursor: tl.tensor, slot: tl.tensor, quantised: tl.tensor, mask: tl.tensor
) -> None:
    """Write a posting to the place that its sublist's shape and its bank's cursor give."""
    clean, size = _part(shape, 0), _part(shape, 1)
    chunks, lanes, longer_chunks = _chunks(size)
    rank, quota = _part(cursor, 0), _part(cursor, 1)
    is_clean = rank < quota
    number = rank + tl.where(is_clean, _part(cursor, 2), _part(cursor, 3) - quota)
    columns = tl.maximum(tl.where(is_clean, clean, chunks * COLUMNS - clean), 1)
    lane, column = number // columns, number % columns + tl.where(is_clean, 0, clean)
    chunk, half, place = column // COLUMNS, column % COLUMNS // PLACES, column % PLACES
    packet = (shape >> 2 * _PART_BITS) + chunk * lanes + tl.minimum(chunk, longer_chunks) + lane
    shift = tl.where(place == 0, SLOT_SHIFTS[0], tl.where(place == 1, SLOT_SHIFTS[1], SLOT_SHIFTS[2]))
    quantised += tl.where(place == 0, (slot >> QUANTISED_SHIFTS[0] - SLOT_SHIFTS[0]) - quantised & SHARED_MASK, 0)
    bits = slot.to(tl.int64) << shift.to(tl.int64)
    bits |= quantised.to(tl.int64) << (QUANTISED_SHIFTS[0] + 8 * place).to(tl.int64)
    tl.atomic_or(packets + packet * 2 + half, bits, mask, "relaxed")


@triton.jit
def _part(parts: tl.tensor, NUMBER: tl.constexpr) -> tl.tensor:
    return (parts >> NUMBER * _PART_BITS).to(tl.int32) & _PART_MASK
