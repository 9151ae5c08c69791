"""The kernels that read postings: one scores every document a tile at a time, the other rescores a few."""

import triton
import triton.language as tl

from .constants import (
    FIRST_PIECE,
    LANE_BITS,
    LANES,
    LAST_PIECE,
    MAX_TILE_WEIGHT,
    NUMBER_SHIFT,
    PLACES,
    ROW,
    SEARCH_STEPS,
    TO_NOTE,
    UPPER_HALF,
)
from .device_keys import bits_of, with_score_bits
from .primitives import add_vector, emit_four, from_lane, load_vector, open_tile, take_four, unpack, warp_share


@triton.jit(do_not_specialize=["sparse_lists", "tiles", "capacity", "queries_per_program"])
def score_tiles(
    vectors: tl.tensor,
    offsets: tl.tensor,
    vector_tiles: tl.tensor,
    sparse_lists: tl.tensor,
    tiles: tl.tensor,
    SPARSE: tl.constexpr,
    plan: tl.tensor,
    allowed_bits: tl.tensor,
    allowed_rows: tl.tensor,
    thresholds: tl.tensor,
    counts: tl.tensor,
    out: tl.tensor,
    capacity: tl.tensor,
    queries_per_program: tl.tensor,
    scratch: tl.tensor,
    TILE: tl.constexpr,
    THREADS: tl.constexpr,
    LOADS: tl.constexpr,
    SAMPLE: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Score one tile for `queries_per_program` queries of the plan. The grid is [groups of queries, tiles].

    `out` is [queries, capacity]. With SAMPLE, it gets each thread's best int32 sum. Otherwise it gets the int64
    candidates that reach `thresholds[query]`, and `counts[query]` counts them, even those with no room. A filtered
    query q may return the documents whose bits are set in `allowed_bits[allowed_rows[q]]`, which is [tiles, THREADS].
    Neighbouring programs share a tile, so the L2 cache serves its postings.
    """
    tile_number, thread = tl.program_id(1), tl.arange(0, THREADS)
    first = tl.program_id(0) * queries_per_program
    last = tl.minimum(first + queries_per_program, tl.load(plan).to(tl.int32))
    if first >= last:
        return
    tile = open_tile(scratch, TILE, THREADS, PTX)
    for query in range(first, last):
        query_start, last_piece, search_steps = _read_header(plan, query)
        for first_piece in range(query_start, last_piece, THREADS):
            # Each lane looks up one of its warp's pieces, and then the warp adds them one after another.
            per_warp = tl.cdiv(tl.minimum(last_piece - first_piece, THREADS), THREADS // LANES * LOADS) * LOADS
            piece = first_piece + thread // LANES * per_warp + thread % LANES
            is_piece = (thread % LANES < per_warp) & (piece < last_piece)
            shard = (offsets, vector_tiles, sparse_lists)
            start, size, weight = _find_piece(shard, plan + piece, is_piece, tile_number, search_steps, SPARSE)
            count = warp_share(last_piece - first_piece, per_warp, PTX)
            tl.debug_barrier()
            _add_pieces(tile, vectors, start, size << NUMBER_SHIFT | weight, count, LOADS, PTX)

        allowed = tl.full([THREADS], -1, tl.int32)
        if allowed_bits is not None:
            row = tl.load(allowed_rows + query).to(tl.int64)
            allowed = tl.load(allowed_bits + (row * tiles + tile_number) * THREADS + thread)
        threshold = tl.load(thresholds + query)
        query_out = out + tl.cast(query, tl.int64) * capacity
        best = tl.zeros([THREADS], tl.int32)
        tl.debug_barrier()
        for step in tl.static_range(TILE // 4 // THREADS):
            scores, bits = take_four(tile, step * THREADS * 4, THREADS, PTX), allowed >> 4 * step
            if SAMPLE:
                for place in tl.static_range(4):
                    best = tl.maximum(best, tl.where(bits & 1 << place != 0, scores[place], 0))
            else:
                emit_four(
                    scores,
                    step * THREADS * 4,
                    bits,
                    threshold,
                    tile_number,
                    tiles,
                    counts + query,
                    query_out,
                    capacity,
                    PTX,
                )
        if SAMPLE:
            tl.store(query_out + tile_number * THREADS + thread, best)


@triton.jit
def _read_header(plan: tl.tensor, query: tl.tensor) -> tl.tuple:
    """A query's first piece in the plan, the end of its pieces, and the steps of a search in its sparse lists."""
    header = plan + (1 + query) * ROW
    first, last, steps = tl.load(header + FIRST_PIECE), tl.load(header + LAST_PIECE), tl.load(header + SEARCH_STEPS)
    return first.to(tl.int32), last.to(tl.int32), steps.to(tl.int32)


@triton.jit
def _find_piece(
    shard: tl.tuple, at: tl.tensor, mask: tl.tensor, tile: tl.tensor, search_steps: tl.tensor, SPARSE: tl.constexpr
) -> tl.tuple:
    """The first vector, vector count and weight of a piece in a tile. The count is 0 if the segment is too short."""
    offsets, vector_tiles, sparse_lists = shard
    piece = tl.load(at, mask, 0)
    segment, number_and_weight = (piece >> UPPER_HALF).to(tl.int32), piece.to(tl.int32)
    is_sparse = (segment < sparse_lists) & SPARSE
    segment += tl.where(is_sparse, 0, tile)
    start, stop = tl.load(offsets + segment, mask, 0), tl.load(offsets + segment + 1, mask, 0)
    if SPARSE:
        start, stop = narrow_to_tile(vector_tiles, start, stop, tile, mask & is_sparse, search_steps)
    number, pieces = number_and_weight >> NUMBER_SHIFT, (stop - start + (LANES - 1)) >> LANE_BITS
    lanes = ((stop - start + 0.5) / tl.maximum(pieces, 1)).to(tl.int32)  # exact at these sizes, and quicker than //
    longer_pieces = stop - start - lanes * pieces
    size = tl.where(number < pieces, lanes + (number < longer_pieces).to(tl.int32), 0)
    return start + number * lanes + tl.minimum(number, longer_pieces), size, number_and_weight & MAX_TILE_WEIGHT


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
    sizes_and_weights: tl.tensor,
    count: tl.tensor,
    LOADS: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Add the pieces that the first `count` lanes of each warp describe, with several loads in flight."""
    lane = tl.arange(0, starts.shape[0]) % LANES
    for first in range(0, count, LOADS):
        loaded = ()
        for piece in tl.static_range(LOADS):
            start = from_lane(starts, first + piece, PTX)
            size_and_weight = from_lane(sizes_and_weights, first + piece, PTX)
            has_vector = (lane << NUMBER_SHIFT | MAX_TILE_WEIGHT) < size_and_weight
            low, high = load_vector(vectors + lane * 2 + start.to(tl.int64) * 2, has_vector, PTX)
            loaded += ((low, high, size_and_weight & MAX_TILE_WEIGHT, has_vector),)
        for piece in tl.static_range(LOADS):
            low, high, weight, has_vector = loaded[piece]
            add_vector(tile, low, high, weight, has_vector, PTX)


@triton.jit(do_not_specialize=["sparse_lists", "tiles", "width"])
def rescore(
    vectors: tl.tensor,
    offsets: tl.tensor,
    vector_tiles: tl.tensor,
    sparse_lists: tl.tensor,
    tiles: tl.tensor,
    SPARSE: tl.constexpr,
    plan: tl.tensor,
    docs: tl.tensor,
    keys: tl.tensor,
    width: tl.tensor,
    DOCS: tl.constexpr,
) -> None:
    """Replace the bound in each of the [queries, width] `keys` with Lucene's score of the same place in `docs`.

    The grid is [blocks of DOCS documents, queries]. Terms are added in the query's order.
    """
    query, place = tl.program_id(1), tl.program_id(0) * DOCS + tl.arange(0, DOCS)[:, None]
    if query >= tl.load(plan):
        return
    at, lane = query.to(tl.int64) * width + place, tl.arange(0, LANES)[None, :]
    key = tl.load(keys + at, place < width, 0)
    if tl.max(key) == 0:
        return
    doc = tl.load(docs + at, key != 0, 0)
    shard, notes = (offsets, vector_tiles, sparse_lists), plan + tl.load(plan + TO_NOTE)
    first_piece, last_piece, search_steps = _read_header(plan, query)
    total, found = tl.zeros([DOCS, 1], tl.float64), tl.zeros([DOCS, LANES], tl.int32)
    for piece in range(first_piece, last_piece):
        start, size, _ = _find_piece(
            shard, plan + piece + tl.zeros_like(doc), key != 0, doc % tiles, search_steps, SPARSE
        )
        vector = vectors + (start + lane).to(tl.int64)[:, :, None] * 2 + tl.arange(0, 2)[None, None, :]
        halves = tl.load(vector, (lane < size)[:, :, None], 0)
        matching = tl.zeros(halves.shape, tl.int32)
        for column in tl.static_range(PLACES):
            slot, weight = unpack(halves, column)
            matching += tl.where(slot == (doc // tiles)[:, :, None], weight, 0)
        note = tl.load(notes + piece)
        found += tl.sum(matching, 2) << (note.to(tl.int32) >> 1)
        if note & 1:
            query_weight = (note >> UPPER_HALF).to(tl.int32).to(tl.float32, bitcast=True)
            document_weight = tl.sum(found, 1, keep_dims=True).to(tl.float32)
            total += (query_weight * document_weight).to(tl.float64)  # `posting_score` of postings.pxd
            found = tl.zeros_like(found)
    tl.store(keys + at, with_score_bits(key, bits_of(total)), key != 0)
