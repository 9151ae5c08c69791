"""The kernel that adds postings a tile at a time, and keeps the documents whose bound reaches a threshold."""

import triton
import triton.language as tl

from .primitives import (
    COUNTED_PRODUCTS,
    HIGH_BYTES,
    LANE_BITS,
    LANES,
    PRODUCTS,
    add_packet,
    any_in_warp,
    from_lanes,
    load_packet,
    lowest_bit,
    open_tile,
    put_words,
    take_words,
    warp_share,
)
from .records import (
    BIASES,
    CHUNKS_START,
    CHUNKS_STOP,
    FILTER_NUMBER,
    GROUP,
    HEADER,
    LOG_WIDTH,
    MAX_GROUP_SIZE,
    MEMBERS,
    REPORT,
    STEPS,
    TOP_BITS,
)

ACCUMULATOR_SHIFT = tl.constexpr(32)  # a candidate is an int64: its accumulator above its document

_LOADS = tl.constexpr(4)  # in flight for each thread; their chunks' sizes fill an int32, a byte each


@triton.jit
def bound_tiles(
    packets: tl.tensor,
    offsets: tl.tensor,
    packet_tiles: tl.tensor,
    sparse_lists: tl.tensor,
    tiles: tl.tensor,
    SPARSE: tl.constexpr,
    request: tl.tensor,
    chunks: tl.tensor,
    max_chunks: tl.tensor,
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
    """Accumulate one tile for some of the groups. The grid is [programs that share the groups, tiles].

    `out` is [queries, capacity]. With SAMPLE, each group is one query, and `out` gets each thread's top accumulator.
    Otherwise `out` gets the candidates, and `counts[query]` counts them, even those that do not fit. `filter_bits` is
    None or [filters, tiles, THREADS]. Neighbouring programs share a tile, so the L2 cache serves its postings.
    """
    tile_number, thread = tl.program_id(1), tl.arange(0, THREADS)
    if tl.program_id(0) >= tl.load(group_count):
        return
    tile = open_tile(scratch, TILE, THREADS, PTX)
    for group in range(tl.program_id(0), tl.load(group_count), tl.num_programs(0)):
        record = groups + group * GROUP
        stop = tl.load(record + CHUNKS_STOP)
        for first in range(tl.load(record + CHUNKS_START), stop, THREADS):
            # Each lane looks up one of its warp's chunks, and then the warp adds them one after another.
            per_warp = tl.cdiv(tl.minimum(stop - first, THREADS), THREADS // LANES * _LOADS) * _LOADS
            chunk = first + thread // LANES * per_warp + thread % LANES
            is_chunk = (thread % LANES < per_warp) & (chunk < stop)
            factors = tl.load(chunks + 2 * max_chunks + chunk, is_chunk, 0)
            sublist, number = tl.load(chunks + chunk, is_chunk, 0), tl.load(chunks + max_chunks + chunk, is_chunk, 0)
            shard = (offsets, packet_tiles, sparse_lists)
            start, size = _find_chunk(shard, sublist, number, is_chunk, tile_number, tl.load(record + STEPS), SPARSE)
            count, is_four = warp_share(stop - first, per_warp, PTX), tl.load(record + LOG_WIDTH) == 3
            tl.debug_barrier()
            _add_chunks(tile, packets, start, size, factors, count, is_four, SAMPLE, PTX)

        filters = (request, filter_bits, tiles)
        if SAMPLE:
            tl.debug_barrier()
            best = _largest_accumulators(tile, group, filters, TILE, THREADS, PTX)
            tl.store(out + group * capacity + tile_number * THREADS + thread, best)
        else:
            _keep_candidates(tile, record, filters, (counts, out, capacity), TILE, THREADS, PTX)


@triton.jit
def _find_chunk(
    shard: tl.tuple,
    sublist: tl.tensor,
    number: tl.tensor,
    mask: tl.tensor,
    tile: tl.tensor,
    search_steps: tl.tensor,
    SPARSE: tl.constexpr,
) -> tl.tuple:
    """The first packet and the packet count of a chunk in a tile. The count is 0 if the sublist is too short."""
    offsets, packet_tiles, sparse_lists = shard
    is_sparse = (sublist < sparse_lists) & SPARSE
    sublist += tl.where(is_sparse, 0, tile)
    start, stop = tl.load(offsets + sublist, mask, 0), tl.load(offsets + sublist + 1, mask, 0)
    if SPARSE:
        start, stop = narrow_to_tile(packet_tiles, start, stop, tile, mask & is_sparse, search_steps)
    chunks = (stop - start + (LANES - 1)) >> LANE_BITS
    lanes = ((stop - start + 0.5) / tl.maximum(chunks, 1)).to(tl.int32)  # exact at these sizes, and quicker than //
    longer_chunks = stop - start - lanes * chunks
    size = tl.where(number < chunks, lanes + (number < longer_chunks).to(tl.int32), 0)
    return start + number * lanes + tl.minimum(number, longer_chunks), size


@triton.jit
def narrow_to_tile(
    packet_tiles: tl.tensor, start: tl.tensor, stop: tl.tensor, tile: tl.tensor, mask: tl.tensor, steps: tl.tensor
) -> tl.tuple:
    """Two binary searches, for the first packet of the tile and the first after it."""
    first, last = start, start
    for step in range(steps):
        stride = 1 << steps - 1 - step
        before = tl.load(packet_tiles + first + stride - 1, mask & (first + stride <= stop), 0x7FFF) < tile
        within = tl.load(packet_tiles + last + stride - 1, mask & (last + stride <= stop), 0x7FFF) <= tile
        first, last = tl.where(before, first + stride, first), tl.where(within, last + stride, last)
    return first, tl.where(mask, last, stop)


@triton.jit
def _add_chunks(
    tile: tl.tensor,
    packets: tl.tensor,
    starts: tl.tensor,
    sizes: tl.tensor,
    factors: tl.tensor,
    count: tl.tensor,
    is_four: tl.tensor,
    SAMPLE: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Add the chunks that the first `count` lanes of each warp describe, with several loads in flight."""
    lane = tl.arange(0, starts.shape[0]) % LANES
    sizes <<= lane % _LOADS * 8
    for first in range(0, count, _LOADS):
        lanes, wanted, loaded = lane - first, (), ()
        has_packets = from_lanes(sizes, lanes, 0, _LOADS, PTX) + (127 - lane) * 0x01010101  # a byte's top bit says so
        for chunk in tl.static_range(_LOADS):
            wanted += (has_packets & tl.full([], 0x80, tl.int32) << 8 * chunk,)
            loaded += (load_packet(packets + lane * 2, from_lanes(starts, lanes, chunk, 1, PTX), wanted[chunk], PTX),)
        if SAMPLE:
            _add_packets(tile, loaded, wanted, factors, lanes, COUNTED_PRODUCTS, PTX)
        elif is_four:
            _add_packets(tile, loaded, wanted, factors, lanes, HIGH_BYTES, PTX)
        else:
            _add_packets(tile, loaded, wanted, factors, lanes, PRODUCTS, PTX)


@triton.jit
def _add_packets(
    tile: tl.tensor,
    loaded: tl.tuple,
    wanted: tl.tuple,
    factors: tl.tensor,
    lanes: tl.tensor,
    FORM: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    for chunk in tl.static_range(_LOADS):
        add_packet(tile, loaded[chunk], from_lanes(factors, lanes, chunk, 1, PTX), wanted[chunk], FORM, PTX)


@triton.jit
def _allowed_slots(filters: tl.tuple, query: tl.tensor, THREADS: tl.constexpr) -> tl.tensor:
    """For each thread, a bit for each of its slots whose document a query may return: four for each step."""
    request, filter_bits, tiles = filters
    bits = tl.full([THREADS], -1, tl.int32)
    if filter_bits is not None:
        # Triton 3.9's interpreter cannot broadcast a scalar mask.
        number = tl.load(request + (1 + query) * HEADER + FILTER_NUMBER).to(tl.int64) + tl.zeros_like(bits)
        at = filter_bits + (number * tiles + tl.program_id(1)) * THREADS + tl.arange(0, THREADS)
        bits = tl.load(at, number >= 0, -1)
    return bits


@triton.jit
def _allowed_to_any(filters: tl.tuple, record: tl.tensor, THREADS: tl.constexpr) -> tl.tensor:
    """The slots that any member of a group may return."""
    bits, size = tl.zeros([THREADS], tl.int32), 32 >> tl.load(record + LOG_WIDTH)
    for member in tl.static_range(MAX_GROUP_SIZE):
        bits |= _allowed_slots(filters, tl.load(record + MEMBERS + member % size), THREADS)
    return bits


@triton.jit
def _largest_accumulators(
    tile: tl.tensor, query: tl.tensor, filters: tl.tuple, TILE: tl.constexpr, THREADS: tl.constexpr, PTX: tl.constexpr
) -> tl.tensor:
    """Clear the tile, and return each thread's largest accumulator among the documents that a query may return."""
    best, allowed = tl.zeros([THREADS], tl.int32), _allowed_slots(filters, query, THREADS)
    for step in tl.static_range(TILE // 4 // THREADS):
        words = take_words(tile, (step * THREADS + tl.arange(0, THREADS)) * 4, PTX)
        for place in tl.static_range(4):
            best = tl.maximum(best, tl.where(allowed >> 4 * step + place & 1 != 0, words[place], 0))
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
    """Wait for the tile and clear it. Append each accumulator that reaches its query's threshold to its candidates."""
    counts, candidates, capacity = found
    thread, top_bits, biases = tl.arange(0, THREADS), tl.load(record + TOP_BITS), tl.load(record + BIASES)
    if filters[1] is not None:
        allowed = _allowed_to_any(filters, record, THREADS)
    tl.debug_barrier()
    # Few words hold a candidate. Those are put back for a second loop, in which a warp's threads append together.
    steps = tl.zeros_like(thread)
    for step in tl.static_range(TILE // 4 // THREADS):
        slot = (step * THREADS + thread) * 4
        words, carries = take_words(tile, slot, PTX), tl.zeros_like(thread)
        for place in tl.static_range(4):
            carries |= words[place] | words[place] + biases  # only an accumulator that passes can carry into the next
        if filters[1] is not None:  # a narrow filter has a low threshold, which many other documents reach too
            carries = tl.where(allowed >> 4 * step & 15 != 0, carries, 0)
        put_words(tile, slot, words, carries & top_bits != 0, PTX)
        steps |= tl.where(carries & top_bits != 0, 1 << step, 0)

    while any_in_warp(steps != 0, PTX):
        own_step, log_width = lowest_bit(steps), tl.load(record + LOG_WIDTH)
        slot = (own_step * THREADS + thread) * 4
        words, passing = take_words(tile, slot, PTX), tl.zeros_like(thread).to(tl.uint32)
        for place in tl.static_range(4):  # each accumulator's top four bits say in which of the words it passes
            passing |= ((words[place] | (words[place] & ~top_bits) + biases) & top_bits).to(tl.uint32) >> 3 - place
        if filters[1] is not None:
            passing &= (allowed >> 4 * own_step & 15).to(tl.uint32) * 0x11111111
        while any_in_warp(passing != 0, PTX):
            bit = lowest_bit(passing)
            member, nth = bit >> log_width, bit & 3
            query = tl.load(record + MEMBERS + member, passing != 0, 0)
            is_kept = (passing != 0) & (_allowed_slots(filters, query, THREADS) >> 4 * own_step + nth & 1 != 0)
            at = tl.atomic_add(counts + query * REPORT, 1, is_kept, "relaxed")
            word = tl.where(nth < 2, tl.where(nth == 0, words[0], words[1]), tl.where(nth == 2, words[2], words[3]))
            accumulator = word >> (member << log_width) & (top_bits & -top_bits) * 2 - 1
            candidate = accumulator.to(tl.int64) << ACCUMULATOR_SHIFT | (slot + nth) * filters[2] + tl.program_id(1)
            tl.store(candidates + query.to(tl.int64) * capacity + at, candidate, is_kept & (at < capacity))
            passing &= passing - 1
        steps &= steps - 1
