"""The compiled part of engine.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

from ..._index.segments.postings cimport (
    Block, is_set, new_block, next_block, open_at, peaks_of, postings_of, prefetch_block, skip_block
)
from ..._query.formula cimport NO_CLAUSE, Formula, formula_of, scorer_of
from ..._query.keys_loops cimport make_key, score_below
from ..._util.loops cimport vectorised
from .skipping cimport Candidate, Plan, Query, QueryTerm, allow_skipping, block_bound, finish_candidates, plan_tile
from .tile cimport Accumulator, Filter, Tile, add_block, apply_filter, clear, is_sparse, move_clause

from ..._query.filters import DocBits

cdef enum:
    SCAN_BLOCK = 64

ctypedef struct Heap:  # with the smallest key first
    int64_t* keys
    int64_t size
    const int32_t* tie_ranks
    const uint8_t* deleted

ctypedef struct Collector:
    Heap heap
    double slack  # what skipped lists may yet add to a sum. Unless that is 0, sums go to `candidates`, and not the heap
    Candidate* candidates
    int64_t count
    const uint8_t* allowed


def search(segment, queries, scoring, int64_t tile_size, docs, rows, int64_t[:, ::1] keys, bint skips):
    """Leave in rows of `keys`, which start as NO_HIT, their best keys among a range of documents, in any order."""
    cdef Formula formula = formula_of(segment, scoring)
    cdef const int32_t[::1] tie_ranks = segment.tie_ranks, term_ids = queries.terms, listed
    cdef const uint8_t[::1] deleted = queries.scoring.deleted_bits, bits
    cdef const int64_t[::1] starts = queries.starts
    cdef int64_t row, i, first_row = rows.start, stop_row = rows.stop, first_doc = docs.start, stop_doc = docs.stop
    cdef int64_t longest = 0
    cdef double largest_weight = segment.entry.largest_weight
    cdef bytearray filter_room = bytearray(len(rows) * sizeof(Filter))
    cdef Filter* filters = <Filter*><char*>filter_room - first_row
    for row, doc_set in enumerate(queries.filters[first_row:stop_row] if queries.filters else (), first_row):
        if type(doc_set) is DocBits:
            bits = doc_set.bits
            filters[row].bits = &bits[0]
        elif doc_set is not None:
            listed = doc_set.docs
            filters[row] = Filter(&listed[0], listed.shape[0], doc_set.is_allowed, NULL)
    for row in range(first_row, stop_row):
        longest = max(longest, starts[row + 1] - starts[row])

    tile_size = min(tile_size, len(docs))
    cdef double[:, ::1] sums = np.empty((2 if formula.clauses else 1, tile_size))
    cdef int32_t[:, ::1] visited = np.empty((2, tile_size), np.int32)
    cdef Tile tile = Tile(<Accumulator*>&sums[0, 0], docs.start, tile_size, &visited[0, 0], 0)
    cdef Tile clause = Tile(tile.sums + tile_size, 0, 0, &visited[1, 0], 0)
    size = longest * (sizeof(QueryTerm) + sizeof(Block)) + tile_size * sizeof(Candidate)
    cdef uint8_t[::1] room = np.empty(size, np.uint8)
    cdef Query query = Query(postings_of(segment.postings), peaks_of(segment), <QueryTerm*>&room[0], 0, 0)
    cdef Block* blocks = <Block*>(query.terms + longest)
    cdef Heap heap = Heap(NULL, keys.shape[1], &tie_ranks[0], &deleted[0])
    cdef Collector collector = Collector(heap, 0, <Candidate*>(blocks + longest), 0, NULL)
    with nogil:
        clear(tile, 0, sums.shape[0] * tile_size)
        for row in range(first_row, stop_row):
            collector.heap.keys, query.count = &keys[row, 0], starts[row + 1] - starts[row]
            for i in range(query.count):
                query.terms[i].scorer, query.terms[i].block = scorer_of(formula, starts[row] + i), blocks + i
                query.terms[i].cursor = open_at(query.postings, term_ids[starts[row] + i], first_doc)
                new_block(blocks + i)
            if skips:
                allow_skipping(&query, largest_weight)
            _search_tiles(tile, clause, query, filters[row], collector, stop_doc)


cdef vectorised _search_tiles(
    Tile tile, Tile clause, Query query, Filter filter, Collector collector, int64_t stop
) noexcept nogil:
    """Search for one query in a tile, and in those after it up to the document `stop`."""
    cdef Plan plan = Plan(0, 0, 0)
    cdef double floor
    cdef int64_t at
    collector.allowed = filter.bits
    while tile.first_doc < stop:
        tile.size, tile.added = min(tile.size, stop - tile.first_doc), 0
        floor = score_below(collector.heap.keys[0]) if query.share else 0
        if floor:
            plan = plan_tile(query, tile.first_doc, tile.first_doc + tile.size, floor)
        if plan.total >= floor:
            _add_lists(&tile, &clause, query, floor - plan.total, floor > 0)
            apply_filter(tile, filter)
            collector.slack, collector.count = plan.slack, 0
            if is_sparse(tile):
                _collect_visited(tile, &collector)
            else:
                _collect(tile, &collector)
            if floor:
                collector.count = finish_candidates(&query, plan, collector.candidates, collector.count, floor)
            for at in range(collector.count):
                _offer(collector.heap, collector.candidates[at].sum, collector.candidates[at].doc)
        tile.first_doc += tile.size


cdef void _add_lists(Tile* tile, Tile* clause, Query query, double shortfall, bint is_planned) noexcept nogil:
    """Add each term's next postings to the tile. A clause is first summed in a tile of its own.

    `shortfall` is the floor minus all bounds. A block whose own bound is further below its term's is skipped.
    """
    cdef int64_t i, stop = tile.first_doc + tile.size
    cdef QueryTerm* term
    cdef double needed
    clause.first_doc, clause.size = tile.first_doc, tile.size
    for i in range(query.count):
        term = query.terms + i
        if is_planned and term.is_skipped:
            continue
        needed = term.bound + shortfall if is_planned else 0
        while term.cursor.doc < stop:
            if needed > 0 and block_bound(query, term, term.cursor) < needed:
                skip_block(query.postings, &term.cursor, stop)
            elif next_block(query.postings, &term.cursor, term.block, stop):
                prefetch_block(query.postings, term.cursor)
                add_block(tile if term.scorer.clause == NO_CLAUSE else clause, term.scorer, term.block)
        if clause.added and (i + 1 == query.count or term[1].scorer.clause != term.scorer.clause):
            move_clause(clause, tile)


cdef void _collect(Tile tile, Collector* collector) noexcept nogil:
    """Take each sum that could beat the heap's smallest key, and clear the tile."""
    cdef int64_t start = 0, stop, slot, all_below, floor = _floor(collector)
    while start < tile.size:
        stop, all_below = min(start + SCAN_BLOCK, tile.size), -1
        for slot in range(start, stop):  # by signs, since x86-64 cannot compare a vector of int64 without extensions
            all_below &= tile.sums[slot].bits | <int64_t>(<uint64_t>tile.sums[slot].bits - floor)
        if all_below >= 0:
            for slot in range(start, stop):
                if tile.sums[slot].bits >= floor:
                    _take(collector, tile.sums[slot].value, tile.first_doc + slot)
            floor = _floor(collector)
        start = stop
    clear(tile, 0, tile.size)


cdef void _collect_visited(Tile tile, Collector* collector) noexcept nogil:
    """`_collect` for only the sums that postings were added to."""
    cdef int64_t i, slot, floor = _floor(collector)
    for i in range(tile.added):
        slot = tile.visited[i] - tile.first_doc
        if tile.sums[slot].bits >= floor:
            _take(collector, tile.sums[slot].value, tile.visited[i])
            floor = _floor(collector)
        clear(tile, slot, slot + 1)


cdef inline int64_t _floor(const Collector* collector) noexcept nogil:
    """A sum with lower bits than these cannot enter the heap."""
    return Accumulator(value=score_below(collector.heap.keys[0]) - collector.slack).bits


cdef inline void _take(Collector* collector, double sum, int64_t doc) noexcept nogil:
    if collector.allowed and not is_set(collector.allowed, doc):
        return
    if collector.slack:
        collector.candidates[collector.count] = Candidate(sum, doc)
        collector.count += 1
    else:
        _offer(collector.heap, sum, doc)


cdef inline void _offer(Heap heap, float score, int64_t doc) noexcept nogil:
    """If a live document's key beats the heap's smallest, replace that key with it, and restore the heap's order."""
    cdef int64_t parent = 0, left, left_key, right_key, key = make_key(score, heap.tie_ranks[doc])
    if key <= heap.keys[0] or is_set(heap.deleted, doc):
        return
    while 2 * parent + 1 < heap.size:
        left = 2 * parent + 1
        left_key, right_key = heap.keys[left], heap.keys[min(left + 1, heap.size - 1)]
        if min(left_key, right_key) >= key:
            break
        heap.keys[parent] = min(left_key, right_key)
        parent = left + (right_key < left_key)
    heap.keys[parent] = key
