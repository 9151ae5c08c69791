"""The kernel that adds postings a tile at a time, and keeps the documents whose bound reaches a threshold."""

import triton
import triton.language as tl

from .constants import FILTER_ROW, HEADER, LANE_BITS, LANES
from .primitives import (
    COUNTED_PRODUCTS,
    HIGH_BYTES,
    PRODUCTS,
    add_vector,
    any_in_warp,
    from_lanes,
    load_vector,
    lowest_bit,
    open_tile,
    put_four,
    take_four,
    warp_share,
)
from .records import FIELD_SHIFT, GAPS, GROUP, MEMBERS, PIECES_START, PIECES_STOP, REPORT, STEPS, TOPS

SUM_SHIFT = tl.constexpr(32)  # a candidate is an int64: its tile sum above its document

_LOADS = tl.constexpr(4)  # in flight for each thread, and the bytes in a word of their sizes


@triton.jit(do_not_specialize=["sparse_lists", "tiles", "piece_room", "capacity"])
def bound_tiles(
    vectors: tl.tensor,
    offsets: tl.tensor,
    vector_tiles: tl.tensor,
    sparse_lists: tl.tensor,
    tiles: tl.tensor,
    SPARSE: tl.constexpr,
    request: tl.tensor,
    pieces: tl.tensor,
    piece_room: tl.tensor,
    filter_bits: tl.tensor,
    groups: tl.tensor,
    group_count: tl.tensor,
    counts: tl.tensor,
    out: tl.tensor,
    capacity: tl.tensor,
    scratch: tl.tensor,
    TILE: tl.constexpr,
    THREADS: tl.constexpr,
    SAMPLE: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Sum one tile for some of the groups. The grid is [programs that share the groups, tiles].

    `out` is [queries, capacity]. With SAMPLE, groups are lone queries, and it gets each thread's best int32 sum.
    Otherwise it gets the candidates, and `counts[query]` counts them, even those with no room. `filter_bits` is None
    or [filters, tiles, TILE / 32]. Neighbouring programs share a tile, so the L2 cache serves its postings.
    """
    tile_number, thread = tl.program_id(1), tl.arange(0, THREADS)
    if tl.program_id(0) >= tl.load(group_count):
        return
    tile = open_tile(scratch, TILE, THREADS, PTX)
    for group in range(tl.program_id(0), tl.load(group_count), tl.num_programs(0)):
        record = groups + group * GROUP
        stop = tl.load(record + PIECES_STOP)
        for first in range(tl.load(record + PIECES_START), stop, THREADS):
            # Each lane looks up one of its warp's pieces, and then the warp adds them one after another.
            per_warp = tl.cdiv(tl.minimum(stop - first, THREADS), THREADS // LANES * _LOADS) * _LOADS
            piece = first + thread // LANES * per_warp + thread % LANES
            is_piece = (thread % LANES < per_warp) & (piece < stop)
            factors = tl.load(pieces + 2 * piece_room + piece, is_piece, 0)
            segment, number = tl.load(pieces + piece, is_piece, 0), tl.load(pieces + piece_room + piece, is_piece, 0)
            shard = (offsets, vector_tiles, sparse_lists)
            start, size = _find_piece(shard, segment, number, is_piece, tile_number, tl.load(record + STEPS), SPARSE)
            count, is_four = warp_share(stop - first, per_warp, PTX), tl.load(record + FIELD_SHIFT) == 3
            tl.debug_barrier()
            _add_pieces(tile, vectors, start, size, factors, count, is_four, SAMPLE, PTX)

        filters = (request, filter_bits, tiles)
        if SAMPLE:
            tl.debug_barrier()
            best = _best_sums(tile, group, filters, TILE, THREADS, PTX)
            tl.store(out + group * capacity + tile_number * THREADS + thread, best)
        else:
            _keep_candidates(tile, record, filters, (counts, out, capacity), TILE, THREADS, PTX)


@triton.jit
def _find_piece(
    shard: tl.tuple,
    segment: tl.tensor,
    number: tl.tensor,
    mask: tl.tensor,
    tile: tl.tensor,
    search_steps: tl.tensor,
    SPARSE: tl.constexpr,
) -> tl.tuple:
    """The first vector and the vector count of a piece in a tile. The count is 0 if the segment is too short."""
    offsets, vector_tiles, sparse_lists = shard
    is_sparse = (segment < sparse_lists) & SPARSE
    segment += tl.where(is_sparse, 0, tile)
    start, stop = tl.load(offsets + segment, mask, 0), tl.load(offsets + segment + 1, mask, 0)
    if SPARSE:
        start, stop = narrow_to_tile(vector_tiles, start, stop, tile, mask & is_sparse, search_steps)
    pieces = (stop - start + (LANES - 1)) >> LANE_BITS
    lanes = ((stop - start + 0.5) / tl.maximum(pieces, 1)).to(tl.int32)  # exact at these sizes, and quicker than //
    longer_pieces = stop - start - lanes * pieces
    size = tl.where(number < pieces, lanes + (number < longer_pieces).to(tl.int32), 0)
    return start + number * lanes + tl.minimum(number, longer_pieces), size


@triton.jit
def narrow_to_tile(
    vector_tiles: tl.tensor, start: tl.tensor, stop: tl.tensor, tile: tl.tensor, mask: tl.tensor, steps: tl.tensor
) -> tl.tuple:
    """Two binary searches, for the first vector of the tile and the first after it."""
    first, last = start, start
    for step in range(steps):
        stride = 1 << steps - 1 - step
        before = tl.load(vector_tiles + first + stride - 1, mask & (first + stride <= stop), 0x7FFF) < tile
        within = tl.load(vector_tiles + last + stride - 1, mask & (last + stride <= stop), 0x7FFF) <= tile
        first, last = tl.where(before, first + stride, first), tl.where(within, last + stride, last)
    return first, tl.where(mask, last, stop)


@triton.jit
def _add_pieces(
    tile: tl.tensor,
    vectors: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tensor,
    factors: tl.tensor,
    count: tl.tensor,
    is_four: tl.tensor,
    SAMPLE: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Add the pieces that the first `count` lanes of each warp describe, with several loads in flight."""
    lane = tl.arange(0, starts.shape[0]) % LANES
    sizes <<= lane % _LOADS * 8
    for first in range(0, count, _LOADS):
        lanes, wanted, loaded = lane - first, (), ()
        has_vectors = from_lanes(sizes, lanes, 0, _LOADS, PTX) + (127 - lane) * 0x01010101  # a byte's top bit says so
        for piece in tl.static_range(_LOADS):
            wanted += (has_vectors & tl.full([], 0x80, tl.int32) << 8 * piece,)
            loaded += (load_vector(vectors + lane * 2, from_lanes(starts, lanes, piece, 1, PTX), wanted[piece], PTX),)
        if SAMPLE:
            _add_vectors(tile, loaded, wanted, factors, lanes, COUNTED_PRODUCTS, PTX)
        elif is_four:
            _add_vectors(tile, loaded, wanted, factors, lanes, HIGH_BYTES, PTX)
        else:
            _add_vectors(tile, loaded, wanted, factors, lanes, PRODUCTS, PTX)


@triton.jit
def _add_vectors(
    tile: tl.tensor,
    loaded: tl.tuple,
    wanted: tl.tuple,
    factors: tl.tensor,
    lanes: tl.tensor,
    FORM: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    for piece in tl.static_range(_LOADS):
        add_vector(tile, loaded[piece], from_lanes(factors, lanes, piece, 1, PTX), wanted[piece], FORM, PTX)


@triton.jit
def _allowed_from(filters: tl.tuple, query: tl.tensor, slot: tl.tensor, TILE: tl.constexpr) -> tl.tensor:
    """The bits of a query's filter from this slot up to the end of its word."""
    request, filter_bits, tiles = filters
    bits = tl.full(slot.shape, -1, tl.int32)
    if filter_bits is not None:
        row = tl.load(request + (1 + query) * HEADER + FILTER_ROW).to(tl.int64)
        at = filter_bits + (row * tiles + tl.program_id(1)) * (TILE // 32) + slot // 32
        has_filter = row + tl.zeros_like(slot) >= 0  # Triton 3.9's interpreter cannot broadcast a scalar mask
        bits = tl.load(at, has_filter, -1) >> slot % 32
    return bits


@triton.jit
def _best_sums(
    tile: tl.tensor, query: tl.tensor, filters: tl.tuple, TILE: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr
) -> tl.tensor:
    """Clear the tile, and return each thread's best sum among the documents that a lone query may return."""
    best = tl.zeros([THREADS], tl.int32)
    for step in tl.static_range(TILE // 4 // THREADS):
        slot = (step * THREADS + tl.arange(0, THREADS)) * 4
        sums, allowed = take_four(tile, slot, PTX), _allowed_from(filters, query, slot, TILE)
        for place in tl.static_range(4):
            best = tl.maximum(best, tl.where(allowed >> place & 1 != 0, sums[place], 0))
    return best


@triton.jit
def _keep_candidates(
    tile: tl.tensor,
    record: tl.tensor,
    filters: tl.tuple,
    found: tl.tuple,
    TILE: tl.constexpr,
    THREADS: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Wait for the tile's sums and clear them. Append each field that passes to the candidates of its query."""
    counts, candidates, capacity = found
    thread, tops, gaps = tl.arange(0, THREADS), tl.load(record + TOPS), tl.load(record + GAPS)
    tl.debug_barrier()
    # Few sums pass. They are put back for later, so that a warp's threads wait for their places in the list together.
    steps = tl.zeros_like(thread)
    for step in tl.static_range(TILE // 4 // THREADS):
        slot = (step * THREADS + thread) * 4
        sums, carries = take_four(tile, slot, PTX), tl.zeros_like(thread)
        for place in tl.static_range(4):
            carries |= sums[place] | sums[place] + gaps  # only a field that passes can carry into the next
        put_four(tile, slot, sums, carries & tops != 0, PTX)
        steps |= tl.where(carries & tops != 0, 1 << step, 0)

    while any_in_warp(steps != 0, PTX):
        slot, field_shift = (lowest_bit(steps) * THREADS + thread) * 4, tl.load(record + FIELD_SHIFT)
        sums, passing = take_four(tile, slot, PTX), tl.zeros_like(thread).to(tl.uint32)
        for place in tl.static_range(4):  # a field's top four bits stand for the four sums
            passing |= ((sums[place] | (sums[place] & ~tops) + gaps) & tops).to(tl.uint32) >> 3 - place
        while any_in_warp(passing != 0, PTX):
            bit = lowest_bit(passing)
            member, which = bit >> field_shift, bit & 3
            query = tl.load(record + MEMBERS + member, passing != 0, 0)
            is_kept = (passing != 0) & (_allowed_from(filters, query, slot + which, TILE) & 1 != 0)
            at = tl.atomic_add(counts + query * REPORT, 1, is_kept, "relaxed")
            word = tl.where(which < 2, tl.where(which == 0, sums[0], sums[1]), tl.where(which == 2, sums[2], sums[3]))
            field = word >> (member << field_shift) & (tops & -tops) * 2 - 1
            candidate = field.to(tl.int64) << SUM_SHIFT | (slot + which) * filters[2] + tl.program_id(1)
            tl.store(candidates + query.to(tl.int64) * capacity + at, candidate, is_kept & (at < capacity))
            passing &= passing - 1
        steps &= steps - 1
