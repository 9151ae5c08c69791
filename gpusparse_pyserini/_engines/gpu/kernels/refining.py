"""The kernels that read the forward index: they choose candidates and score them exactly, and copy rows."""

import triton
import triton.language as tl

from . import formats
from .hash_table import bitmap_of, is_present, look_up, may_have, table_of
from .primitives import any_in_warp, from_lane, load_packet, lowest_bit
from .records import (
    FIRST_LISTED,
    FIRST_TERM,
    LISTED_COUNT,
    MAX_ACCUMULATOR,
    NEEDS_ORDER,
    OWN_TERMS,
    QUERY_COUNT,
    REPORT,
    SCALE,
    SHORTLISTED,
    SKIPPED,
    TERM_COUNT,
    header,
    least_accumulator,
    set_state,
    state,
)
from .scoring import IMPACT, bits_of, impact_score, pack_key, score_bits_of, term_score
from .selection import lower_bound_of_best
from .tiles import ACCUMULATOR_SHIFT

_ROW_LANE_BITS = tl.constexpr(formats.ROW_LANE_BITS)
ROW_LANES = tl.constexpr(1 << _ROW_LANE_BITS.value)

_PACKETS = tl.constexpr(4)  # that a thread reads at a time
_COPIED_VALUES = tl.constexpr(128)  # int64 values that `copy_rows` moves at a time, two to a packet
_NO_CLAUSE = tl.constexpr(-1)
_NO_DOCUMENT = tl.constexpr(2**31 - 1)


@triton.jit
def shortlist(
    request: tl.tensor,
    states: tl.tensor,
    candidates: tl.tensor,
    capacity: tl.tensor,
    counts: tl.tensor,
    keys: tl.tensor,
    starts: tl.tensor,
    stops: tl.tensor,
    missed: tl.tensor,
    rank: tl.tensor,
    is_first: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Append some of each query's candidates to its `keys`, from `starts` up to `stops`, for `refine`.

    The first call appends about the best `rank` by their bounds. The second appends the others whose bounds reach the
    exact score at `rank` among the first. Both arrays are [queries, capacity]. The grid is [queries].
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    count = tl.minimum(tl.load(counts + query * REPORT), capacity)
    candidates += query.to(tl.int64) * capacity
    keys += query.to(tl.int64) * capacity
    if is_first:
        start, most = 0, MAX_ACCUMULATOR
        accumulators = (tl.load(candidates + place, place < count, 0) >> ACCUMULATOR_SHIFT).to(tl.int32)
        least = lower_bound_of_best(accumulators, tl.cdiv(rank * BLOCK, tl.maximum(count, BLOCK)), 8)
        set_state(states, query, SHORTLISTED, least)
    else:
        start, most = tl.load(stops + query * REPORT), state(states, query, SHORTLISTED).to(tl.int32) - 1
        reached = lower_bound_of_best(score_bits_of(tl.load(keys + place, place < start, 0)), rank, 16)
        score = (reached - 1).to(tl.float32, bitcast=True).to(tl.float64)
        least = least_accumulator(score, state(states, query, SKIPPED), state(states, query, SCALE), MAX_ACCUMULATOR)
    stop = start
    for first in range(0, count, BLOCK):
        candidate = tl.load(candidates + first + place, first + place < count, 0)
        is_chosen = (candidate >> ACCUMULATOR_SHIFT >= least) & (candidate >> ACCUMULATOR_SHIFT <= most)
        at = stop + tl.cumsum(is_chosen.to(tl.int32), 0) - 1
        tl.store(keys + at, candidate, is_chosen)
        stop += tl.sum(is_chosen.to(tl.int32))
    tl.debug_barrier()
    tl.store(starts + query * REPORT, start)
    tl.store(stops + query * REPORT, stop)
    tl.store(missed + query * (REPORT // 2), float("inf"), tl.load(counts + query * REPORT) > capacity)


@triton.jit
def sort_by_document(
    request: tl.tensor, keys: tl.tensor, width: tl.tensor, starts: tl.tensor, stops: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Sort each query's first BLOCK candidates from `starts`, for rows that are in host memory. The grid is [queries].

    All queries then read nearby rows at any time. A bus is half as fast if each read needs a page's address anew.
    """
    query = tl.program_id(0)
    if query >= tl.load(request + QUERY_COUNT):
        return
    place, stop = tl.load(starts + query * REPORT) + tl.arange(0, BLOCK), tl.load(stops + query * REPORT)
    at = keys + query.to(tl.int64) * width + place
    tl.store(at, tl.sort(tl.load(at, place < stop, _NO_DOCUMENT).to(tl.int32)), place < stop)


@triton.jit
def refine(
    rows: tl.tensor,
    row_starts: tl.tensor,
    tie_ranks: tl.tensor,
    term_bits: tl.tensor,
    PER_PACKET: tl.constexpr,
    deleted: tl.tensor,
    fields: tl.tensor,
    by_length: tl.tensor,
    smoothing: tl.tensor,
    norms: tl.tensor,
    doc_count: tl.tensor,
    KIND: tl.constexpr,
    request: tl.tensor,
    states: tl.tensor,
    tables: tl.tensor,
    keys: tl.tensor,
    width: tl.tensor,
    starts: tl.tensor,
    stops: tl.tensor,
    missed: tl.tensor,
    LISTED: tl.constexpr,
    THREADS: tl.constexpr,
    PTX: tl.constexpr,
) -> None:
    """Replace the candidates in [queries, width] `keys` with their exact keys, from `starts` (or 0) up to `stops`.

    A document that the query's filter lists, or whose bit is set in `deleted`, gets NO_HIT. With LISTED, the listed
    documents are the candidates instead, and those that match no term get NO_HIT.
    The grid is [programs that share a query, queries].
    """
    query, thread = tl.program_id(1), tl.arange(0, THREADS)
    if query >= tl.load(request + QUERY_COUNT):
        return
    start, stop = 0 if starts is None else tl.load(starts + query * REPORT), tl.load(stops + query * REPORT)
    tl.store(missed + query * (REPORT // 2), float("inf"), stop > width)
    stop = tl.minimum(stop, width)
    keys += query.to(tl.int64) * width
    listed, listed_count = request + header(request, query, FIRST_LISTED), header(request, query, LISTED_COUNT)
    table, formula = table_of(request, tables, query), (fields, by_length, smoothing, norms, doc_count)
    needs_order = (state(states, query, NEEDS_ORDER) != 0) | (KIND != IMPACT)  # a text query has few terms
    bitmap = bitmap_of(table, THREADS)
    DOCS: tl.constexpr = THREADS // ROW_LANES
    for first in range(start + tl.program_id(0) * DOCS, stop, tl.num_programs(0) * DOCS):
        place = first + thread // ROW_LANES
        doc = (
            tl.load(listed + place, place < stop, 0) if LISTED else tl.load(keys + place, place < stop, 0).to(tl.int32)
        )
        is_writer = (place < stop) & (thread % ROW_LANES == 0)
        tie_rank, deleted_bits = tl.load(tie_ranks + doc, is_writer, 0), tl.load(deleted + doc // 8, is_writer, 0)
        row_start, row_stop = tl.load(row_starts + doc, place < stop, 0), tl.load(row_starts + doc + 1, place < stop, 0)
        row = (rows, row_start + thread % ROW_LANES, row_stop, term_bits)
        if needs_order:
            total, matches = _score_in_order(row, doc, formula, request, query, PER_PACKET, KIND, PTX)
        else:
            total, matches = _score(row, table, bitmap, PER_PACKET, PTX)
        is_hit = _row_total(matches, PTX) > 0 if LISTED else ~_is_among(listed, listed_count, doc)
        is_hit &= deleted_bits.to(tl.int32) >> doc % 8 & 1 == 0
        tl.store(keys + place, tl.where(is_hit, pack_key(bits_of(total), tie_rank), 0), is_writer)


@triton.jit
def _score(row: tl.tuple, table: tl.tuple, bitmap: tl.tensor, PER_PACKET: tl.constexpr, PTX: tl.constexpr) -> tl.tuple:
    """The float64 sum of each row's products in any order, and how many of the products each thread made.

    A thread first tests its entries against the query's bitmap. Few pass, and it looks those up one at a time.
    """
    rows, at, stop, term_bits = row
    total, matches = tl.zeros(at.shape, tl.float64), tl.zeros_like(at)
    while any_in_warp(at < stop, PTX):
        packets, possible = (), tl.zeros_like(at).to(tl.uint32)  # a byte for each packet, and a bit for each entry
        for step in tl.static_range(_PACKETS):
            packets += (load_packet(rows, at + step * ROW_LANES, at + step * ROW_LANES < stop, PTX),)
        for step in tl.static_range(_PACKETS):
            bits = tl.zeros_like(possible)
            for place in tl.static_range(PER_PACKET):
                bits += may_have(bitmap, _entry(packets[step], place, term_bits, PER_PACKET)[0], PTX) << place
            possible += tl.where(at + step * ROW_LANES < stop, bits << 8 * step, 0)
        while any_in_warp(possible != 0, PTX):
            bit = lowest_bit(possible)
            packet = load_packet(rows, at + (bit >> 3) * ROW_LANES, possible != 0, PTX)
            term, weight = _entry(packet, bit & 7, term_bits, PER_PACKET)
            query_weight = look_up(table, term, (possible != 0) & (weight > 0), PTX)
            total += impact_score(query_weight, weight).to(tl.float64)
            matches += is_present(query_weight).to(tl.int32)
            possible &= possible - 1
        at += _PACKETS * ROW_LANES
    return _row_total(total, PTX), matches


@triton.jit
def _score_in_order(
    row: tl.tuple,
    doc: tl.tensor,
    formula: tl.tuple,
    request: tl.tensor,
    query: tl.tensor,
    PER_PACKET: tl.constexpr,
    KIND: tl.constexpr,
    PTX: tl.constexpr,
) -> tl.tuple:
    """`_score` for any formula, which adds in the order of the query's terms. It reads the rows once for each term."""
    total, in_clause, matches = tl.zeros(doc.shape, tl.float64), tl.zeros(doc.shape, tl.float64), tl.zeros_like(doc)
    clause = tl.full([], _NO_CLAUSE, tl.int32)
    terms, term_count = request + header(request, query, FIRST_TERM), tl.load(request + TERM_COUNT)
    for number in range(header(request, query, OWN_TERMS)):
        term, query_weight = tl.load(terms + number), tl.load(terms + term_count + number).to(tl.float32, bitcast=True)
        weight = _weight_in(row, term, PER_PACKET, PTX)
        score = term_score(formula, query_weight, term, doc, tl.maximum(weight, 1), KIND)
        score = tl.where(weight > 0, score, 0.0).to(tl.float64)
        matches += (weight > 0).to(tl.int32)
        if KIND != IMPACT:
            own_clause = tl.load(terms + 2 * term_count + number)
            if own_clause != clause:
                total, in_clause, clause = total + _rounded(in_clause), tl.zeros_like(in_clause), own_clause
        if clause == _NO_CLAUSE:
            total += score
        else:
            in_clause += score
    return total + _rounded(in_clause), matches


@triton.jit
def _weight_in(row: tl.tuple, term: tl.tensor, PER_PACKET: tl.constexpr, PTX: tl.constexpr) -> tl.tensor:
    """A term's weight in each row, or 0."""
    rows, at, stop, term_bits = row
    found = tl.zeros_like(at)
    while any_in_warp(at < stop, PTX):
        packet = load_packet(rows, at, at < stop, PTX)
        for place in tl.static_range(PER_PACKET):
            own_term, weight = _entry(packet, place, term_bits, PER_PACKET)
            found += tl.where((at < stop) & (own_term == term), weight, 0)
        at += ROW_LANES
    return _row_total(found, PTX)


@triton.jit
def _rounded(total: tl.tensor) -> tl.tensor:
    return total.to(tl.float32).to(tl.float64)


@triton.jit
def _entry(packet: tl.tuple, place: tl.tensor, term_bits: tl.tensor, PER_PACKET: tl.constexpr) -> tl.tuple:
    """The term and the weight in one place of a row's packet."""
    BITS: tl.constexpr = 128 // PER_PACKET
    low, high = packet[0].to(tl.uint64), packet[1].to(tl.uint64)
    start = (tl.zeros(low.shape, tl.int32) + place * BITS).to(tl.uint64)
    entry = tl.where(start < 64, low, high) >> (start & 63) | tl.where(start < 64, high << 1 << (63 - start & 63), 0)
    entry = (entry & (1 << BITS) - 1).to(tl.uint32 if BITS <= 32 else tl.uint64)
    return entry.to(tl.int32) & (1 << term_bits) - 1, (entry >> term_bits.to(tl.uint32)).to(tl.int32)


@triton.jit
def _row_total(values: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """Give each thread the sum of the int32 or float64 values of the threads that share its row."""
    for step in tl.static_range(_ROW_LANE_BITS):
        other = tl.arange(0, values.shape[0]) ^ 1 << step
        if values.dtype == tl.float64:
            bits = values.to(tl.int64, bitcast=True)
            low, high = from_lane(bits.to(tl.int32), other, PTX), from_lane((bits >> 32).to(tl.int32), other, PTX)
            values += (high.to(tl.int64) << 32 | low.to(tl.uint32).to(tl.int64)).to(tl.float64, bitcast=True)
        else:
            values += from_lane(values, other, PTX)
    return values


@triton.jit
def _is_among(listed: tl.tensor, count: tl.tensor, values: tl.tensor) -> tl.tensor:
    """Whether each value is one of `count` that ascend, by binary search."""
    at, remaining = tl.zeros_like(values), count
    while remaining > 1:
        at += tl.where(tl.load(listed + at + remaining // 2) <= values, remaining // 2, 0)
        remaining -= remaining // 2
    return tl.load(listed + at, at < count, -1) == values


@triton.jit
def copy_rows(rows: tl.tensor, spans: tl.tensor, out: tl.tensor) -> None:
    """Copy rows end to end. `spans` is each one's first packet in `out` and in `rows`. The grid is [rows]."""
    span = spans + 2 * tl.program_id(0)
    start, source, stop = tl.load(span), tl.load(span + 1), tl.load(span + 2)
    for first in range(0, 2 * (stop - start), _COPIED_VALUES):
        at = first + tl.arange(0, _COPIED_VALUES)
        is_in_row = at < 2 * (stop - start)
        tl.store(out + 2 * start + at, tl.load(rows + 2 * source + at, is_in_row), is_in_row)
