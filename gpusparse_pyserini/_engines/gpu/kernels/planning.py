"""The kernels that turn queries into the pieces that tiles add: for each query alone, and then for groups.

A list's *factor* multiplies its codes. Factors are as fine as they can be without a field of a sum overflowing, and
are rounded up, so a tile sum times the query's POINT bounds what the lists add to a score. `pieces` is int32
[3, piece_room]: each piece's segment, its number in the segment, and the factors of the group's members.
"""

import triton
import triton.language as tl

from .constants import (
    ENTRY,
    ENTRY_COUNT,
    FIRST_TERM,
    LENGTH,
    LISTED_COUNT,
    MAX_CODE,
    OWN_TERMS,
    PIECE_COUNT,
    PIECES,
    QUERY_COUNT,
    SEARCH_STEPS,
    SEGMENT,
    TERM,
    TERM_COUNT,
    TOP_CODE,
)
from .lookup import clear_table, insert, is_present, look_up, table_of
from .records import (
    CUTOFF,
    FIELD_SHIFT,
    GAPS,
    GROUP,
    MEMBERS,
    MOST_SHARERS,
    NEEDS_ORDER,
    NOTES,
    PIECES_START,
    PIECES_STOP,
    POINT,
    REPORT,
    SKIPPED,
    STEPS,
    THRESHOLD,
    TOPS,
    bounds_for,
    bounds_of,
    entries_at,
    header,
    least_sum,
    most_missed,
    note,
    set_header,
    set_note,
    weights_of,
)

GROUP_ENTRIES = tl.constexpr(256)  # each member of a group has at most its share of these
SEGMENT_COST = tl.constexpr(110)  # in postings, for the lanes and banks that a segment leaves idle

_LONE_FACTORS = tl.constexpr((2**31 - 1) // MAX_CODE.value - 1)  # the most that a lone query's add up to
_EXACT_RANGE = tl.constexpr(2.0**28)  # float64 adds float32 values exactly while their sum is within this of the least


@triton.jit(do_not_specialize=["sparse_lists", "piece_room"])
def plan_queries(
    lists: tl.tensor,
    sparse_lists: tl.tensor,
    request: tl.tensor,
    notes: tl.tensor,
    tables: tl.tensor,
    pieces: tl.tensor,
    piece_room: tl.tensor,
    groups: tl.tensor,
    counts: tl.tensor,
    missed: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Give each query its entries, its table, its pieces, and in `groups` a group of its own. The grid is [queries].

    `lists` is `Layout.terms`. Until `choose_thresholds` runs, `counts` and `missed` say that a query's listed
    documents are its candidates.
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    count, piece_count, search_steps = _write_entries(lists, sparse_lists, request, query, BLOCK)
    start = tl.atomic_add(request + PIECE_COUNT, piece_count, sem="relaxed")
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
    scale = (-count + _LONE_FACTORS) / tl.where(total > 0, total, 1.0)

    stop = start
    for first in range(0, count, BLOCK):
        entries, mask = entries_at(request, query, first + place)
        factors = (bounds_of(entries, mask) * scale).to(tl.int32) + 1
        stop = _write_pieces(pieces + stop, piece_room, entries, mask, factors) + stop
        insert(table, tl.load(entries + TERM, mask, 0), weights_of(entries, mask), mask)

    set_note(notes, query, POINT, 1 / (scale * TOP_CODE))
    set_note(notes, query, SKIPPED, 0.0)
    set_note(notes, query, NEEDS_ORDER, (total > tl.min(lightest).to(tl.float64) * _EXACT_RANGE).to(tl.int32))
    _write_group(groups + query * GROUP, start, stop, search_steps, 5, -(1 << 31))
    tl.store(groups + query * GROUP + MEMBERS, query)
    tl.store(counts + query * REPORT, header(request, query, LISTED_COUNT))
    tl.store(missed + query * (REPORT // 2), -1.0)


@triton.jit
def _write_entries(
    lists: tl.tensor, sparse_lists: tl.tensor, request: tl.tensor, query: tl.tensor, BLOCK: tl.constexpr
) -> tl.tuple:
    """Write a query's entries and the planned fields of its header. Returns its entries, pieces and search steps."""
    count, pieces, longest_sparse = 0, tl.zeros([BLOCK], tl.int32), tl.zeros([BLOCK], tl.int32)
    for first in range(0, header(request, query, OWN_TERMS), BLOCK):
        place = first + tl.arange(0, BLOCK)
        sent, mask = request + header(request, query, FIRST_TERM) + place, place < header(request, query, OWN_TERMS)
        terms = tl.load(sent, mask, 0)
        fields = (terms, tl.load(sent + tl.load(request + TERM_COUNT), mask, 0))
        for field in tl.static_range(ENTRY - SEGMENT):
            fields += (tl.load(lists + terms.to(tl.int64) * (ENTRY - SEGMENT) + field, mask, 0),)
        is_in_shard = (fields[LENGTH] > 0).to(tl.int32)
        entries = entries_at(request, query, count + tl.cumsum(is_in_shard, 0) - 1)[0]
        for field in tl.static_range(ENTRY):
            tl.store(entries + field, fields[field], is_in_shard != 0)
        count, pieces = count + tl.sum(is_in_shard), pieces + fields[PIECES]
        longest_sparse = tl.maximum(longest_sparse, tl.where(fields[SEGMENT] < sparse_lists, fields[LENGTH], 0))
    search_steps = tl.sum((tl.max(longest_sparse) >> tl.arange(0, 32) > 0).to(tl.int32))
    set_header(request, query, ENTRY_COUNT, count)
    set_header(request, query, SEARCH_STEPS, search_steps)
    return count, tl.sum(pieces), search_steps


@triton.jit(do_not_specialize=["piece_room", "tiles"])
def plan_groups(
    request: tl.tensor,
    notes: tl.tensor,
    tables: tl.tensor,
    pieces: tl.tensor,
    piece_room: tl.tensor,
    lone_groups: tl.tensor,
    members: tl.tensor,
    groups: tl.tensor,
    missed: tl.tensor,
    tiles: tl.tensor,
) -> None:
    """Write the record and the pieces of each group of `members`, and set its queries' notes and `missed` to match.

    A list is added once for all members that have it, and is skipped only if all of them may skip it. Tensors are
    [members, the entries of all members]. The grid is [queries].
    """
    group, member = tl.program_id(0), tl.arange(0, MOST_SHARERS)[:, None]
    if group >= tl.load(members):
        return
    row, record = members + (1 + group) * MOST_SHARERS, groups + group * GROUP
    query = tl.load(row + member)
    is_member, query = query >= 0, tl.maximum(query, 0)
    size = tl.sum(is_member.to(tl.int32))
    if size == 1:
        field = tl.arange(0, 16)
        tl.store(
            record + field, tl.load(lone_groups + tl.load(row) * GROUP + field, field <= MEMBERS), field <= MEMBERS
        )
        return

    place = tl.arange(0, GROUP_ENTRIES)[None, :]
    owner = place * size // GROUP_ENTRIES
    entries, mask = entries_at(request, tl.load(row + owner), place * size % GROUP_ENTRIES // size)
    terms = tl.load(entries + TERM, mask, 0)
    weights = look_up(table_of(request, tables, query), terms, mask & is_member, 0)
    mask &= tl.min(tl.where(is_present(weights), member, MOST_SHARERS), 0, keep_dims=True) == owner
    has = mask & is_present(weights)
    bounds = bounds_for(weights, entries, mask)
    threshold = note(notes, query, THRESHOLD)
    is_needed = has & (
        (worth_of(bounds, cost_of(entries, mask, tiles)) >= note(notes, query, CUTOFF)) | (threshold == 0)
    )
    mask &= tl.max(is_needed.to(tl.int32), 0, keep_dims=True) > 0
    skipped = tl.sum(tl.where(has & ~mask, bounds, 0.0), 1, keep_dims=True)

    field_shift = 5 - size // 2
    shift, top = member << field_shift, 1 << (1 << field_shift) - 1
    factors, point = _shared_factors(tl.where(mask, bounds, 0.0), has & mask, threshold - skipped, size, top)
    least = least_sum(threshold, skipped, point, top)
    tl.store(notes + query * NOTES + POINT, point, is_member)
    tl.store(notes + query * NOTES + SKIPPED, skipped, is_member)
    tl.store(missed + query * (REPORT // 2), most_missed(threshold, least, skipped, point), is_member)
    tl.store(record + MEMBERS + member, query)
    tl.store(record + GAPS, tl.sum(tl.where(is_member, top - least << (shift & 31), 0)))

    start = tl.atomic_add(request + PIECE_COUNT, tl.sum(tl.load(entries + PIECES, mask, 0)), sem="relaxed")
    factors = tl.sum(factors << (shift & 31), 0)
    flat: tl.constexpr = [GROUP_ENTRIES]
    stop = start + _write_pieces(pieces + start, piece_room, entries.reshape(flat), mask.reshape(flat), factors)
    steps = tl.max(tl.where(is_member, header(request, query, SEARCH_STEPS), 0))
    _write_group(record, start, stop, steps, field_shift, tl.sum(tl.where(is_member, top << (shift & 31), 0)))


@triton.jit
def _shared_factors(bounds: tl.tensor, has: tl.tensor, needed: tl.tensor, size: tl.tensor, top: tl.tensor) -> tl.tuple:
    """The factors and the point of each member of a group of two or four.

    Two members' products fit their 16 bits. Four keep the high byte of each, rounded up, which is at most the factor.
    The score that is `needed` must not take a sum above `top`, the field's top bit.
    """
    budget, points_per_factor = (
        tl.where(size == 2, 0xFFFF // MAX_CODE, 0xFF),
        tl.where(size == 2, TOP_CODE, TOP_CODE / 256),
    )
    total = tl.sum(bounds, 1, keep_dims=True)
    total = tl.where(total > 0, total, 1.0)
    # Rounding up takes less than 1 of the budget for each list. Bisection finds how much it really takes.
    enough = tl.sum(has.to(tl.float64), 1, keep_dims=True) + 1
    step = enough / 2
    for _ in range(4):
        factors = tl.where(has, (bounds * ((budget - enough + step) / total)).to(tl.int32) + 1, 0)
        enough = tl.where(tl.sum(factors, 1, keep_dims=True) <= budget, enough - step, enough)
        step /= 2
    scale = (budget - enough) / total
    scale /= tl.maximum(needed * scale * points_per_factor / (top - 1), 1.0)
    return tl.where(has, (bounds * scale).to(tl.int32) + 1, 0), 1 / (scale * points_per_factor)


@triton.jit
def cost_of(entries: tl.tensor, mask: tl.tensor, tiles: tl.tensor) -> tl.tensor:
    """The time that adding each entry's list takes, in postings."""
    length = tl.load(entries + LENGTH, mask, 1)
    return (length + tl.minimum(length, tiles) * SEGMENT_COST).to(tl.float32)


@triton.jit
def worth_of(bounds: tl.tensor, costs: tl.tensor) -> tl.tensor:
    """What lists can add to a score for what they cost."""
    return bounds.to(tl.float32) / costs


@triton.jit
def _write_pieces(
    pieces: tl.tensor, piece_room: tl.tensor, entries: tl.tensor, mask: tl.tensor, factors: tl.tensor
) -> tl.tensor:
    """Write the pieces of these entries' lists, and return how many they are."""
    segments, counts = tl.load(entries + SEGMENT, mask, 0), tl.load(entries + PIECES, mask, 0)
    first = pieces + tl.cumsum(counts, 0) - counts
    for number in range(tl.max(counts)):
        tl.store(first + number, segments, number < counts)
        tl.store(first + piece_room + number, number, number < counts)
        tl.store(first + 2 * piece_room + number, factors, number < counts)
    return tl.sum(counts)


@triton.jit
def _write_group(
    record: tl.tensor, start: tl.tensor, stop: tl.tensor, steps: tl.tensor, field_shift: tl.tensor, tops: tl.tensor
) -> None:
    tl.store(record + PIECES_START, start)
    tl.store(record + PIECES_STOP, stop)
    tl.store(record + STEPS, steps)
    tl.store(record + FIELD_SHIFT, field_shift)
    tl.store(record + TOPS, tops)
