"""The kernels that plan which chunks are added to a tile: for each query alone, and then for groups.

A query multiplies a list's quantised impacts by a whole *factor*. Factors are as large as they can be without an
accumulator overflowing, and are rounded up. So an accumulator times the query's SCALE bounds what the lists add to a
score. `chunks` is int32 [3, max_chunks]: each chunk's list, its number within a sublist, and the members' factors.
"""

import triton
import triton.language as tl

from .hash_table import clear_table, insert, is_present, look_up, table_of
from .primitives import LEVELS, MAX_QUANTISED
from .records import (
    BIASES,
    CHUNK_COUNT,
    CHUNKS,
    CHUNKS_START,
    CHUNKS_STOP,
    CUTOFF,
    ENTRY,
    ENTRY_COUNT,
    FIRST_TERM,
    GROUP,
    LENGTH,
    LISTED_COUNT,
    LOG_WIDTH,
    MAX_GROUP_SIZE,
    MEMBERS,
    NEEDS_ORDER,
    OWN_TERMS,
    QUERY_COUNT,
    REPORT,
    SCALE,
    SEARCH_STEPS,
    SKIPPED,
    STATE,
    STEPS,
    SUBLIST,
    TERM,
    TERM_COUNT,
    THRESHOLD,
    TOP_BITS,
    bounds_for,
    bounds_of,
    entries_at,
    header,
    least_accumulator,
    most_missed,
    set_header,
    set_state,
    state,
    weights_of,
)

GROUP_ENTRIES = tl.constexpr(256)  # each member of a group has at most its share of these
SUBLIST_COST = tl.constexpr(110)  # in postings, for the lanes and banks that a sublist leaves idle

_SINGLE_FACTORS = tl.constexpr((2**31 - 1) // MAX_QUANTISED.value - 1)  # the largest total of a single query's factors
_EXACT_RANGE = tl.constexpr(2.0**28)  # float64 adds float32 values exactly while their sum is within this of the least


@triton.jit
def plan_queries(
    lists: tl.tensor,
    sparse_lists: tl.tensor,
    request: tl.tensor,
    states: tl.tensor,
    tables: tl.tensor,
    chunks: tl.tensor,
    max_chunks: tl.tensor,
    groups: tl.tensor,
    counts: tl.tensor,
    missed: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Give each query its entries, its table, its chunks, and in `groups` a group of its own. The grid is [queries].

    `lists` is `Layout.terms`. Until `choose_thresholds` runs, `counts` and `missed` say that a query's listed
    documents are its candidates.
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    count, chunk_count, search_steps = _write_entries(lists, sparse_lists, request, query, BLOCK)
    start = tl.atomic_add(request + CHUNK_COUNT, chunk_count, sem="relaxed")
    table = table_of(request, tables, query)
    clear_table(table, BLOCK)
    tl.debug_barrier()
    bounds, lightest = tl.zeros([BLOCK], tl.float64), tl.full([BLOCK], float("inf"), tl.float32)
    for first in range(0, count, BLOCK):
        entries, mask = entries_at(request, query, first + place)
        weights = weights_of(entries, mask)
        bounds += bounds_of(entries, mask)
        lightest = tl.where(weights > 0, tl.minimum(lightest, weights), lightest)
    total = tl.sum(bounds)
    per_score = (-count + _SINGLE_FACTORS) / tl.where(total > 0, total, 1.0)

    stop = start
    for first in range(0, count, BLOCK):
        entries, mask = entries_at(request, query, first + place)
        factors = (bounds_of(entries, mask) * per_score).to(tl.int32) + 1
        stop = _write_chunks(chunks + stop, max_chunks, entries, mask, factors) + stop
        insert(table, tl.load(entries + TERM, mask, 0), weights_of(entries, mask), mask)

    set_state(states, query, SCALE, 1 / (per_score * LEVELS))
    set_state(states, query, SKIPPED, 0.0)
    set_state(states, query, NEEDS_ORDER, (total > tl.min(lightest).to(tl.float64) * _EXACT_RANGE).to(tl.int32))
    _write_group(groups + query * GROUP, start, stop, search_steps, 5, -(1 << 31))
    tl.store(groups + query * GROUP + MEMBERS, query)
    tl.store(counts + query * REPORT, header(request, query, LISTED_COUNT))
    tl.store(missed + query * (REPORT // 2), -1.0)


@triton.jit
def _write_entries(
    lists: tl.tensor, sparse_lists: tl.tensor, request: tl.tensor, query: tl.tensor, BLOCK: tl.constexpr
) -> tl.tuple:
    """Write a query's entries and the planned part of its header. Returns its entries, chunks and search steps."""
    count, chunks, longest_sparse = 0, tl.zeros([BLOCK], tl.int32), tl.zeros([BLOCK], tl.int32)
    for first in range(0, header(request, query, OWN_TERMS), BLOCK):
        place = first + tl.arange(0, BLOCK)
        sent, mask = request + header(request, query, FIRST_TERM) + place, place < header(request, query, OWN_TERMS)
        terms = tl.load(sent, mask, 0)
        values = (terms, tl.load(sent + tl.load(request + TERM_COUNT), mask, 0))
        for offset in tl.static_range(ENTRY - SUBLIST):
            values += (tl.load(lists + terms.to(tl.int64) * (ENTRY - SUBLIST) + offset, mask, 0),)
        is_in_shard = (values[LENGTH] > 0).to(tl.int32)
        entries = entries_at(request, query, count + tl.cumsum(is_in_shard, 0) - 1)[0]
        for offset in tl.static_range(ENTRY):
            tl.store(entries + offset, values[offset], is_in_shard != 0)
        count, chunks = count + tl.sum(is_in_shard), chunks + values[CHUNKS]
        longest_sparse = tl.maximum(longest_sparse, tl.where(values[SUBLIST] < sparse_lists, values[LENGTH], 0))
    search_steps = tl.sum((tl.max(longest_sparse) >> tl.arange(0, 32) > 0).to(tl.int32))
    set_header(request, query, ENTRY_COUNT, count)
    set_header(request, query, SEARCH_STEPS, search_steps)
    return count, tl.sum(chunks), search_steps


@triton.jit
def plan_groups(
    request: tl.tensor,
    states: tl.tensor,
    tables: tl.tensor,
    chunks: tl.tensor,
    max_chunks: tl.tensor,
    single_groups: tl.tensor,
    members: tl.tensor,
    groups: tl.tensor,
    missed: tl.tensor,
    tiles: tl.tensor,
) -> None:
    """Write the record and the chunks of each group of `members`, and set its queries' states and `missed` to match.

    A list is added once for all members that have it, and is skipped only if all of them may skip it. Tensors are
    [members, the entries of all members]. The grid is [queries].
    """
    group, member = tl.program_id(0), tl.arange(0, MAX_GROUP_SIZE)[:, None]
    if group >= tl.load(members):
        return
    queries, record = members + (1 + group) * MAX_GROUP_SIZE, groups + group * GROUP
    query = tl.load(queries + member)
    is_member, query = query >= 0, tl.maximum(query, 0)
    size = tl.sum(is_member.to(tl.int32))
    if size == 1:
        at = tl.arange(0, 16)
        tl.store(record + at, tl.load(single_groups + tl.load(queries) * GROUP + at, at <= MEMBERS), at <= MEMBERS)
        return

    place = tl.arange(0, GROUP_ENTRIES)[None, :]
    owner = place * size // GROUP_ENTRIES
    entries, mask = entries_at(request, tl.load(queries + owner), place * size % GROUP_ENTRIES // size)
    terms = tl.load(entries + TERM, mask, 0)
    weights = look_up(table_of(request, tables, query), terms, mask & is_member, 0)
    mask &= tl.min(tl.where(is_present(weights), member, MAX_GROUP_SIZE), 0, keep_dims=True) == owner
    has = mask & is_present(weights)
    bounds = bounds_for(weights, entries, mask)
    threshold = state(states, query, THRESHOLD)
    is_needed = has & (
        (score_per_cost(bounds, cost_of(entries, mask, tiles)) >= state(states, query, CUTOFF)) | (threshold == 0)
    )
    mask &= tl.max(is_needed.to(tl.int32), 0, keep_dims=True) > 0
    skipped = tl.sum(tl.where(has & ~mask, bounds, 0.0), 1, keep_dims=True)

    log_width = 5 - size // 2
    shift, top = member << log_width, 1 << (1 << log_width) - 1
    factors, scale = _shared_factors(tl.where(mask, bounds, 0.0), has & mask, threshold - skipped, size, top)
    least = least_accumulator(threshold, skipped, scale, top)
    tl.store(states + query * STATE + SCALE, scale, is_member)
    tl.store(states + query * STATE + SKIPPED, skipped, is_member)
    tl.store(missed + query * (REPORT // 2), most_missed(threshold, least, skipped, scale), is_member)
    tl.store(record + MEMBERS + member, query)
    tl.store(record + BIASES, tl.sum(tl.where(is_member, top - least << (shift & 31), 0)))

    start = tl.atomic_add(request + CHUNK_COUNT, tl.sum(tl.load(entries + CHUNKS, mask, 0)), sem="relaxed")
    factors = tl.sum(factors << (shift & 31), 0)
    flat: tl.constexpr = [GROUP_ENTRIES]
    stop = start + _write_chunks(chunks + start, max_chunks, entries.reshape(flat), mask.reshape(flat), factors)
    steps = tl.max(tl.where(is_member, header(request, query, SEARCH_STEPS), 0))
    _write_group(record, start, stop, steps, log_width, tl.sum(tl.where(is_member, top << (shift & 31), 0)))


@triton.jit
def _shared_factors(bounds: tl.tensor, has: tl.tensor, needed: tl.tensor, size: tl.tensor, top: tl.tensor) -> tl.tuple:
    """The factors and the scale of each member of a group of two or four.

    In a group of two, whole products are added to accumulators of 16 bits. In a group of four, only a product's high
    byte is added, rounded up, which is at most the factor. The scale is coarse enough for the score that is `needed` to
    lie below `top`, the accumulator's top bit.
    """
    budget = tl.where(size == 2, 0xFFFF // MAX_QUANTISED, 0xFF)
    units_per_factor = tl.where(size == 2, LEVELS, LEVELS / 256)
    total = tl.sum(bounds, 1, keep_dims=True)
    total = tl.where(total > 0, total, 1.0)
    # Rounding up takes less than 1 of the budget for each list. Bisection finds how much it really takes.
    enough = tl.sum(has.to(tl.float64), 1, keep_dims=True) + 1
    step = enough / 2
    for _ in range(4):
        factors = tl.where(has, (bounds * ((budget - enough + step) / total)).to(tl.int32) + 1, 0)
        enough = tl.where(tl.sum(factors, 1, keep_dims=True) <= budget, enough - step, enough)
        step /= 2
    per_score = (budget - enough) / total
    per_score /= tl.maximum(needed * per_score * units_per_factor / (top - 1), 1.0)
    return tl.where(has, (bounds * per_score).to(tl.int32) + 1, 0), 1 / (per_score * units_per_factor)


@triton.jit
def cost_of(entries: tl.tensor, mask: tl.tensor, tiles: tl.tensor) -> tl.tensor:
    """The time that adding each entry's list takes, in postings."""
    length = tl.load(entries + LENGTH, mask, 1)
    return (length + tl.minimum(length, tiles) * SUBLIST_COST).to(tl.float32)


@triton.jit
def score_per_cost(bounds: tl.tensor, costs: tl.tensor) -> tl.tensor:
    """The most that each list adds to a score, divided by the time that adding it takes."""
    return bounds.to(tl.float32) / costs


@triton.jit
def _write_chunks(
    chunks: tl.tensor, max_chunks: tl.tensor, entries: tl.tensor, mask: tl.tensor, factors: tl.tensor
) -> tl.tensor:
    """Write the chunks of these entries' lists, and return how many they are."""
    sublists, counts = tl.load(entries + SUBLIST, mask, 0), tl.load(entries + CHUNKS, mask, 0)
    first = chunks + tl.cumsum(counts, 0) - counts
    for number in range(tl.max(counts)):
        tl.store(first + number, sublists, number < counts)
        tl.store(first + max_chunks + number, number, number < counts)
        tl.store(first + 2 * max_chunks + number, factors, number < counts)
    return tl.sum(counts)


@triton.jit
def _write_group(
    record: tl.tensor, start: tl.tensor, stop: tl.tensor, steps: tl.tensor, log_width: tl.tensor, top_bits: tl.tensor
) -> None:
    tl.store(record + CHUNKS_START, start)
    tl.store(record + CHUNKS_STOP, stop)
    tl.store(record + STEPS, steps)
    tl.store(record + LOG_WIDTH, log_width)
    tl.store(record + TOP_BITS, top_bits)
