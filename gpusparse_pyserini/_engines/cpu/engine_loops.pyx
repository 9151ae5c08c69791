"""The compiled part of engine.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t

import numpy as np

from ..._index.postings cimport (
    Block, Cursor, Postings, advance, next_block, open_at, postings_left, postings_of, weight_at
)
from ..._query.formula cimport NO_CLAUSE, Formula, Scorer, formula_of, scorer_of, term_score
from ..._query.keys_loops cimport make_key, score_below
from ..._util.loops cimport first_at_least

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

ctypedef struct QueryTerm:
    Scorer scorer
    Cursor in_tile  # its postings in the current tile
    Cursor rest  # and those after it

ctypedef struct Heap:  # with the smallest key first
    int64_t* keys
    int64_t size


def search(index, queries, scoring, int64_t row, doc_set, docs, int64_t tile_size, int64_t[::1] keys):
    """Leave in `keys`, which start as NO_HIT, one query's best keys among a range of documents, in any order."""
    cdef Postings postings = postings_of(index.postings)
    cdef Formula formula = formula_of(index, scoring)
    cdef const int32_t[::1] tie_ranks = index.tie_ranks
    cdef const int32_t[::1] listed = doc_set.docs
    cdef const int32_t[::1] term_ids = queries.terms
    cdef bint is_allowed = doc_set.is_allowed, is_filtered = is_allowed or listed.shape[0]
    cdef int64_t i, added, first = queries.starts[row], count = queries.starts[row + 1] - first, stop_doc = docs.stop
    tile_size = min(tile_size, len(docs))
    cdef double[::1] sums = np.empty(tile_size * (2 if formula.clauses else 1))
    sums[:] = -0.0
    cdef uint8_t[::1] room = np.empty(count * sizeof(QueryTerm), np.uint8)
    cdef QueryTerm* terms = <QueryTerm*>&room[0]
    cdef Tile tile = Tile(<Accumulator*>&sums[0], docs.start, 0)
    cdef Heap heap = Heap(&keys[0], keys.shape[0])
    with nogil:
        for i in range(count):
            terms[i].scorer = scorer_of(formula, first + i)
            terms[i].rest = open_at(postings, term_ids[first + i], tile.first_doc)
        while tile.first_doc < stop_doc:
            tile.size = min(tile_size, stop_doc - tile.first_doc)
            added = _add_lists(tile, tile.sums + tile_size, postings, terms, count)
            if added * SLOTS_PER_VISIT < tile.size and not is_filtered:
                for i in range(count):
                    _collect_list(tile, postings, terms[i].in_tile, &tie_ranks[tile.first_doc], heap)
            else:
                _apply_filter(tile, &listed[0], listed.shape[0], is_allowed)
                _collect(tile, &tie_ranks[tile.first_doc], heap)
                _clear(tile, 0, tile.size)
            tile.first_doc += tile.size


cdef inline void _clear(Tile tile, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t slot
    for slot in range(start, stop):
        tile.sums[slot].value = -0.0


cdef int64_t _add_lists(
    Tile tile, Accumulator* spare, Postings postings, QueryTerm* terms, int64_t count
) noexcept nogil:
    """Add each term's next postings to the tile, and return how many. A clause is first summed in `spare`."""
    cdef Tile clause = Tile(spare, tile.first_doc, tile.size)
    cdef int64_t i, added = 0
    cdef QueryTerm* term
    for i in range(count):
        term = terms + i
        # With two calls, gcc does not inline the loop into `search`, where it would lack registers and take 20% longer.
        if term.scorer.clause == NO_CLAUSE:
            term.in_tile = advance(&term.rest, _add_postings(tile, postings, term.scorer, term.rest))
        else:
            term.in_tile = advance(&term.rest, _add_postings(clause, postings, term.scorer, term.rest))
            if i + 1 == count or term[1].scorer.clause != term.scorer.clause:
                _move_clause(clause, tile, postings, terms, i)
        added += postings_left(term.in_tile)
    return added


cdef int64_t _add_postings(Tile tile, Postings postings, Scorer scorer, Cursor cursor) noexcept nogil:
    """Add those of a cursor's postings that fall in the tile, and return how many they are."""
    cdef int64_t i, doc, added = 0, stop_doc = tile.first_doc + tile.size
    cdef Accumulator* by_doc = tile.sums - tile.first_doc
    cdef Block block
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            doc = block.docs[i]
            if doc >= stop_doc:
                return added + i
            by_doc[doc].value += term_score(scorer, doc, weight_at(&block, i))
        added += block.size
    return added


cdef void _move_clause(Tile clause, Tile tile, Postings postings, const QueryTerm* terms, int64_t last) noexcept nogil:
    """Round the sums of the clause that ends with `terms[last]`, add them to the tile, and clear them."""
    cdef int64_t i, slot, term = last
    cdef Cursor cursor
    cdef Block block
    while term >= 0 and terms[term].scorer.clause == terms[last].scorer.clause:
        cursor = terms[term].in_tile
        while next_block(postings, &cursor, &block):
            for i in range(block.size):
                slot = block.docs[i] - tile.first_doc
                tile.sums[slot].value += <float>clause.sums[slot].value
                _clear(clause, slot, slot + 1)
        term -= 1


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


cdef void _collect(Tile tile, const int32_t* tie_ranks, Heap heap) noexcept nogil:
    """Offer the heap the key of each sum that could beat the heap's smallest key."""
    cdef int64_t start = 0, stop, slot, all_below, floor = _floor(heap)
    while start < tile.size:
        stop, all_below = min(start + SCAN_BLOCK, tile.size), -1
        for slot in range(start, stop):  # by signs, since x86-64 cannot compare a vector of int64 without extensions
            all_below &= tile.sums[slot].bits | <int64_t>(<uint64_t>tile.sums[slot].bits - floor)
        if all_below >= 0:
            for slot in range(start, stop):
                if tile.sums[slot].bits >= floor:
                    _offer(heap, make_key(tile.sums[slot].value, tie_ranks[slot]))
            floor = _floor(heap)
        start = stop


cdef void _collect_list(
    Tile tile, Postings postings, Cursor cursor, const int32_t* tie_ranks, Heap heap
) noexcept nogil:
    """`_collect` and `_clear` for only the sums that one list added to."""
    cdef int64_t i, slot, floor = _floor(heap)
    cdef Block block
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            slot = block.docs[i] - tile.first_doc
            if tile.sums[slot].bits >= floor:
                _offer(heap, make_key(tile.sums[slot].value, tie_ranks[slot]))
            _clear(tile, slot, slot + 1)


cdef inline int64_t _floor(Heap heap) noexcept nogil:
    """A sum with lower bits than these cannot enter the heap."""
    return Accumulator(value=score_below(heap.keys[0])).bits


cdef inline void _offer(Heap heap, int64_t key) noexcept nogil:
    """If `key` beats the heap's smallest, replace that key with it, and restore the heap's order."""
    cdef int64_t parent = 0, left, left_key, right_key
    if key <= heap.keys[0]:
        return
    while 2 * parent + 1 < heap.size:
        left = 2 * parent + 1
        left_key, right_key = heap.keys[left], heap.keys[min(left + 1, heap.size - 1)]
        if min(left_key, right_key) >= key:
            break
        heap.keys[parent] = min(left_key, right_key)
        parent = left + (right_key < left_key)
    heap.keys[parent] = key
