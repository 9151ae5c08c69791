"""The compiled part of engine.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from ..._index.segments.postings cimport (
    BLOCK_SIZE, Block, Cursor, Postings, is_set, new_block, next_block, open_at, postings_of, prefetch_block
)
from ..._query.formula cimport IMPACT, NO_CLAUSE, Formula, Scorer, formula_of, scorer_of, term_score
from ..._query.keys_loops cimport make_key, score_below
from ..._util.loops cimport first_at_least, vectorised

cdef enum:
    SCAN_BLOCK = 64
    SLOTS_PER_VISIT = 3  # how many slots can be scanned and cleared in the time of revisiting one posting's slot

ctypedef union Accumulator:
    double value  # -0.0 until a posting is added. Adding even 0.0 clears the sign, so a match that scores 0 shows
    int64_t bits  # ordered as the values are, but with -0.0 below 0.0

ctypedef struct Tile:
    Accumulator* sums
    int64_t first_doc
    int64_t size
    int32_t* visited  # the document of each posting that was added, for as long as `_is_sparse`
    int64_t added

ctypedef struct QueryTerm:
    Scorer scorer
    Cursor cursor
    Block block  # which often reaches into the next tile

ctypedef struct Filter:
    const int32_t* docs
    int64_t count
    bint is_allowed

ctypedef struct Heap:  # with the smallest key first
    int64_t* keys
    int64_t size
    const int32_t* tie_ranks
    const uint8_t* deleted


def search(segment, queries, scoring, int64_t tile_size, docs, rows, int64_t[:, ::1] keys):
    """Leave in rows of `keys`, which start as NO_HIT, their best keys among a range of documents, in any order."""
    cdef Postings postings = postings_of(segment.postings)
    cdef Formula formula = formula_of(segment, scoring)
    cdef const int32_t[::1] tie_ranks = segment.tie_ranks, term_ids = queries.terms, listed
    cdef const uint8_t[::1] deleted = queries.scoring.deleted_bits
    cdef const int64_t[::1] starts = queries.starts
    cdef int64_t row, i, first_row = rows.start, stop_row = rows.stop, first_doc = docs.start, stop_doc = docs.stop
    cdef int64_t longest = 0
    cdef bytearray filter_room = bytearray(len(rows) * sizeof(Filter))
    cdef Filter* filters = <Filter*><char*>filter_room - first_row
    for row, doc_set in enumerate(queries.filters[first_row:stop_row] if queries.filters else (), first_row):
        if doc_set is not None:
            listed = doc_set.docs
            filters[row] = Filter(&listed[0], listed.shape[0], doc_set.is_allowed)
    for row in range(first_row, stop_row):
        longest = max(longest, starts[row + 1] - starts[row])

    tile_size = min(tile_size, len(docs))
    cdef double[:, ::1] sums = np.empty((2 if formula.clauses else 1, tile_size))
    cdef int32_t[:, ::1] visited = np.empty((2, tile_size), np.int32)
    cdef Tile tile = Tile(<Accumulator*>&sums[0, 0], docs.start, tile_size, &visited[0, 0], 0)
    cdef Tile clause = Tile(tile.sums + tile_size, 0, 0, &visited[1, 0], 0)
    cdef uint8_t[::1] room = np.empty(longest * sizeof(QueryTerm), np.uint8)
    cdef QueryTerm* terms = <QueryTerm*>&room[0]
    cdef Heap heap = Heap(NULL, keys.shape[1], &tie_ranks[0], &deleted[0])
    with nogil:
        _clear(tile, 0, sums.shape[0] * tile_size)
        for row in range(first_row, stop_row):
            heap.keys = &keys[row, 0]
            for i in range(starts[row + 1] - starts[row]):
                terms[i].scorer = scorer_of(formula, starts[row] + i)
                terms[i].cursor = open_at(postings, term_ids[starts[row] + i], first_doc)
                new_block(&terms[i].block)
            _search_tiles(tile, clause, postings, terms, starts[row + 1] - starts[row], filters[row], heap, stop_doc)


cdef vectorised _search_tiles(
    Tile tile, Tile clause, Postings postings, QueryTerm* terms, int64_t count, Filter filter, Heap heap, int64_t stop
) noexcept nogil:
    """Search for one query in a tile, and in those after it up to the document `stop`."""
    while tile.first_doc < stop:
        tile.size, tile.added = min(tile.size, stop - tile.first_doc), 0
        _add_lists(&tile, &clause, postings, terms, count)
        if _is_sparse(tile) and not (filter.is_allowed or filter.count):
            _collect_visited(tile, heap)
        else:
            _apply_filter(tile, filter.docs, filter.count, filter.is_allowed)
            _collect(tile, heap)
            _clear(tile, 0, tile.size)
        tile.first_doc += tile.size


cdef inline bint _is_sparse(Tile tile) noexcept nogil:
    return tile.added * SLOTS_PER_VISIT < tile.size


cdef inline void _clear(Tile tile, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t slot
    for slot in range(start, stop):
        tile.sums[slot].value = -0.0


cdef void _add_lists(Tile* tile, Tile* clause, Postings postings, QueryTerm* terms, int64_t count) noexcept nogil:
    """Add each term's next postings to the tile. A clause is first summed in a tile of its own."""
    cdef int64_t i
    cdef QueryTerm* term
    clause.first_doc, clause.size = tile.first_doc, tile.size
    for i in range(count):
        term = terms + i
        while next_block(postings, &term.cursor, &term.block, tile.first_doc + tile.size):
            prefetch_block(postings, term.cursor)
            _add_block(tile if term.scorer.clause == NO_CLAUSE else clause, term.scorer, &term.block)
        if clause.added and (i + 1 == count or term[1].scorer.clause != term.scorer.clause):
            _move_clause(clause, tile)


cdef void _add_block(Tile* tile, Scorer scorer, const Block* block) noexcept nogil:
    cdef Accumulator* by_doc = tile.sums - tile.first_doc
    cdef const int32_t* docs = block.docs
    cdef int64_t i, size = block.size
    cdef double[BLOCK_SIZE] scores
    if scorer.kind == IMPACT:  # in a loop of their own, these are worked out in vectors
        for i in range(size):
            scores[i] = term_score(scorer, 0, block.weights[i])
        for i in range(size):
            by_doc[docs[i]].value += scores[i]
    else:
        for i in range(size):
            by_doc[docs[i]].value += term_score(scorer, docs[i], block.weights[i])
    _note_visits(tile, docs, size)


cdef inline void _note_visits(Tile* tile, const int32_t* docs, int64_t count) noexcept nogil:
    tile.added += count
    if _is_sparse(tile[0]):
        memcpy(tile.visited + tile.added - count, docs, count * sizeof(int32_t))


cdef void _move_clause(Tile* clause, Tile* tile) noexcept nogil:
    """Round the sums of a clause, add them to the tile, and clear them. Adding -0.0 changes nothing."""
    cdef int64_t i, slot
    for i in range(clause.added if _is_sparse(clause[0]) else clause.size):
        slot = clause.visited[i] - clause.first_doc if _is_sparse(clause[0]) else i
        tile.sums[slot].value += <float>clause.sums[slot].value
        _clear(clause[0], slot, slot + 1)
    _note_visits(tile, clause.visited, clause.added)
    clause.added = 0


cdef void _apply_filter(Tile tile, const int32_t* listed, int64_t count, bint is_allowed) noexcept nogil:
    """Clear the sums that the filter rules out."""
    cdef int64_t at, slot, after_allowed = 0
    cdef int64_t first = first_at_least(listed, 0, count, tile.first_doc)
    for at in range(first, first_at_least(listed, first, count, tile.first_doc + tile.size)):
        slot = listed[at] - tile.first_doc
        if is_allowed:
            _clear(tile, after_allowed, slot)
            after_allowed = slot + 1
        else:
            _clear(tile, slot, slot + 1)
    if is_allowed:
        _clear(tile, after_allowed, tile.size)


cdef void _collect(Tile tile, Heap heap) noexcept nogil:
    """Offer the heap each sum that could beat its smallest key."""
    cdef int64_t start = 0, stop, slot, all_below, floor = _floor(heap)
    while start < tile.size:
        stop, all_below = min(start + SCAN_BLOCK, tile.size), -1
        for slot in range(start, stop):  # by signs, since x86-64 cannot compare a vector of int64 without extensions
            all_below &= tile.sums[slot].bits | <int64_t>(<uint64_t>tile.sums[slot].bits - floor)
        if all_below >= 0:
            for slot in range(start, stop):
                if tile.sums[slot].bits >= floor:
                    _offer(heap, tile.sums[slot].value, tile.first_doc + slot)
            floor = _floor(heap)
        start = stop


cdef void _collect_visited(Tile tile, Heap heap) noexcept nogil:
    """`_collect` and `_clear` for only the sums that postings were added to."""
    cdef int64_t i, slot, floor = _floor(heap)
    for i in range(tile.added):
        slot = tile.visited[i] - tile.first_doc
        if tile.sums[slot].bits >= floor:
            _offer(heap, tile.sums[slot].value, tile.visited[i])
            floor = _floor(heap)
        _clear(tile, slot, slot + 1)


cdef inline int64_t _floor(Heap heap) noexcept nogil:
    """A sum with lower bits than these cannot enter the heap."""
    return Accumulator(value=score_below(heap.keys[0])).bits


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
