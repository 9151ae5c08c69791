"""The compiled part of cpu.py."""

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

import numpy as np

from .._core.keys_loops cimport make_key, score_below
from .._core.postings cimport Postings, posting_score, postings_of, weight_at
from .._util.loops cimport first_at_least

cdef enum:
    SCAN_BLOCK = 64

ctypedef union Sum:
    double value  # -0.0 until a posting is added: even 0.0 clears the sign, which tells a match of weight 0 from none
    int64_t bits  # ordered as the values are, but with -0.0 below 0.0

ctypedef struct Tile:
    Sum* sums
    int64_t first_doc
    int64_t size


def search(
    index,
    const int32_t[::1] terms,
    const float[::1] weights,
    const int32_t[::1] listed,
    bint is_allowed,
    int64_t first_doc,
    int64_t last_doc,
    int64_t tile_size,
    int64_t[::1] heap,
):
    """Leave in `heap`, which starts as NO_HIT, one query's best keys from `first_doc` up to `last_doc`.

    `listed` and `is_allowed` are the fields of its DocSet.
    """
    cdef Postings postings = postings_of(index)
    cdef const int32_t[::1] tie_ranks = index.tie_ranks
    cdef int64_t[::1] cursors = np.empty(terms.shape[0], np.int64)
    cdef double[::1] sums = np.empty(tile_size)
    cdef Tile tile = Tile(<Sum*>&sums[0], first_doc, 0)
    cdef const int64_t* bounds
    cdef int64_t i
    with nogil:
        for i in range(terms.shape[0]):
            bounds = postings.term_starts + terms[i]
            cursors[i] = first_at_least(postings.docs, bounds[0], bounds[1], first_doc)
        while tile.first_doc < last_doc:
            tile.size = min(tile_size, last_doc - tile.first_doc)
            _clear(tile, 0, tile.size)
            for i in range(terms.shape[0]):
                cursors[i] = _add_postings(tile, postings, cursors[i], postings.term_starts[terms[i] + 1], weights[i])
            _apply_filter(tile, &listed[0], listed.shape[0], is_allowed)
            _collect(tile, &tie_ranks[tile.first_doc], &heap[0], heap.shape[0])
            tile.first_doc += tile.size


cdef inline void _clear(Tile tile, int64_t start, int64_t stop) noexcept nogil:
    cdef int64_t slot
    for slot in range(start, stop):
        tile.sums[slot].value = -0.0


cdef int64_t _add_postings(Tile tile, Postings postings, int64_t start, int64_t stop, float weight) noexcept nogil:
    """Add the postings from `start` that fall in the tile, and return where they end."""
    cdef int64_t at
    cdef uint32_t slot  # unsigned, so one comparison checks both ends
    for at in range(start, stop):
        slot = postings.docs[at] - tile.first_doc
        if slot >= tile.size:
            return at
        tile.sums[slot].value += posting_score(weight, weight_at(postings, at))
    return stop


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


cdef void _collect(Tile tile, const int32_t* tie_ranks, int64_t* heap, int64_t k) noexcept nogil:
    """Offer the heap the key of each sum that could beat its smallest."""
    cdef int64_t start = 0, stop, slot, key, all_below
    cdef int64_t floor = Sum(value=score_below(heap[0])).bits
    while start < tile.size:
        stop, all_below = min(start + SCAN_BLOCK, tile.size), -1
        for slot in range(start, stop):  # by signs, since x86-64 cannot compare a vector of int64 without extensions
            all_below &= tile.sums[slot].bits | <int64_t>(<uint64_t>tile.sums[slot].bits - floor)
        if all_below >= 0:
            for slot in range(start, stop):
                if tile.sums[slot].bits >= floor:
                    key = make_key(tile.sums[slot].value, tie_ranks[slot])
                    if key > heap[0]:
                        _replace_smallest(heap, k, key)
            floor = Sum(value=score_below(heap[0])).bits
        start = stop


cdef inline void _replace_smallest(int64_t* heap, int64_t k, int64_t key) noexcept nogil:
    """Put `key` in the place of a min-heap's root, and restore the heap."""
    cdef int64_t parent = 0, left, child
    while 2 * parent + 1 < k:
        left = 2 * parent + 1
        child = left + (heap[min(left + 1, k - 1)] < heap[left])
        if heap[child] >= key:
            break
        heap[parent] = heap[child]
        parent = child
    heap[parent] = key
