"""A tile: the sums of some neighbouring documents, which fit in a core's cache."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from ..._index.segments.postings cimport BLOCK_SIZE, Block
from ..._query.formula cimport Scorer, score_block
from ..._util.loops cimport first_at_least

cdef enum:
    SLOTS_PER_VISIT = 3  # how many slots can be scanned and cleared in the time of revisiting one posting's slot

ctypedef union Accumulator:
    double value  # -0.0 until a posting is added. Adding even 0.0 clears the sign, so a match that scores 0 shows
    int64_t bits  # ordered as the values are, but with -0.0 below 0.0

ctypedef struct Tile:
    Accumulator* sums
    int64_t first_doc
    int64_t size
    int32_t* visited  # the document of each posting that was added, for as long as `is_sparse`
    int64_t added

ctypedef struct Filter:
    const int32_t* docs
    int64_t count
    bint is_allowed
    const uint8_t* bits  # NULL, or those of a DocBits, which are tested only for the sums that are collected


cdef inline bint is_sparse(Tile tile) noexcept nogil:
    return tile.added * SLOTS_PER_VISIT < tile.size


cdef inline void clear(Tile tile, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t slot
    for slot in range(start, stop):
        tile.sums[slot].value = -0.0


cdef inline void add_block(Tile* tile, Scorer scorer, const Block* block) noexcept nogil:
    cdef Accumulator* by_doc = tile.sums - tile.first_doc
    cdef const int32_t* docs = block.docs
    cdef int64_t i, size = block.size
    cdef double[BLOCK_SIZE] scores
    score_block(scorer, block, scores)
    for i in range(size):
        by_doc[docs[i]].value += scores[i]
    _note_visits(tile, docs, size)


cdef inline void _note_visits(Tile* tile, const int32_t* docs, int64_t count) noexcept nogil:
    tile.added += count
    if is_sparse(tile[0]):
        memcpy(tile.visited + tile.added - count, docs, count * sizeof(int32_t))


cdef inline void move_clause(Tile* clause, Tile* tile) noexcept nogil:
    """Round the sums of a clause, add them to the tile, and clear them. Adding -0.0 changes nothing."""
    cdef int64_t i, slot
    for i in range(clause.added if is_sparse(clause[0]) else clause.size):
        slot = clause.visited[i] - clause.first_doc if is_sparse(clause[0]) else i
        tile.sums[slot].value += <float>clause.sums[slot].value
        clear(clause[0], slot, slot + 1)
    _note_visits(tile, clause.visited, clause.added)
    clause.added = 0


cdef inline void apply_filter(Tile tile, Filter filter) noexcept nogil:
    """Clear the sums that the filter's list rules out."""
    cdef int64_t at, slot, after_allowed = 0
    cdef int64_t first = first_at_least(filter.docs, 0, filter.count, tile.first_doc)
    for at in range(first, first_at_least(filter.docs, first, filter.count, tile.first_doc + tile.size)):
        slot = filter.docs[at] - tile.first_doc
        if filter.is_allowed:
            clear(tile, after_allowed, slot)
            after_allowed = slot + 1
        else:
            clear(tile, slot, slot + 1)
    if filter.is_allowed:
        clear(tile, after_allowed, tile.size)
