"""The compiled part of merging.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from ..._index.postings cimport Block, Cursor, Postings, next_block, open_list, postings_of, weight_at
from ..._util.loops cimport prefetch

cdef enum:
    AHEAD = 32  # how many postings ahead to prefetch their documents' new numbers

ctypedef struct Input:
    Postings postings
    const int32_t* numbers
    uint8_t* has_postings


def merge_lists(old, new, const int64_t[:, ::1] sources, int64_t room):
    """Join the lists of some terms in two Parts, and mark their `has_postings`. `room` counts postings, kept or not.

    Returns each list's size and sum of weights, and the documents and weights of all.
    """
    cdef Input[2] inputs = [_input_of(old), _input_of(new)]
    all_sums, all_postings = np.zeros((2, sources.shape[0]), np.int64), np.empty((2, room), np.int32)
    cdef int64_t[:, ::1] sums = all_sums
    cdef int32_t[:, ::1] postings = all_postings
    cdef int64_t term, part, kept, count = 0
    with nogil:
        for term in range(sources.shape[0]):
            for part in range(2):
                if sources[term, part] >= 0:
                    kept = _copy_list(
                        inputs[part], sources[term, part], &postings[0, count], &postings[1, count], &sums[1, term]
                    )
                    sums[0, term] += kept
                    count += kept
    return *all_sums, *all_postings[:, :count]


cdef Input _input_of(part) except *:
    cdef const int32_t[::1] numbers = part.numbers
    cdef uint8_t[::1] has_postings = part.has_postings
    return Input(postings_of(part.index.postings), &numbers[0], &has_postings[0])


cdef inline int64_t _copy_list(
    Input source, int64_t term, int32_t* docs, int32_t* weights, int64_t* total
) noexcept nogil:
    """Copy a term's postings in kept documents, add their weights to `total`, and return how many they are."""
    cdef int64_t i, count = 0, added = 0
    cdef int32_t doc, weight
    cdef Cursor cursor = open_list(source.postings, term)
    cdef Block block
    while next_block(source.postings, &cursor, &block):
        for i in range(block.size):
            doc = block.docs[min(i + AHEAD, block.size - 1)]
            prefetch(source.numbers + doc)
            prefetch(source.has_postings + doc)
            doc, weight = block.docs[i], weight_at(&block, i)
            if not source.has_postings[doc]:  # threads share the array, and reading it costs them less than writing
                source.has_postings[doc] = 1
            if source.numbers[doc] >= 0:
                docs[count], weights[count] = source.numbers[doc], weight
                count += 1
                added += weight
    total[0] += added
    return count
