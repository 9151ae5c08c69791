"""The compiled part of merging.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from .._core.postings cimport Postings, postings_of, weight_at

ctypedef struct Output:
    int32_t* docs
    int32_t* weights
    uint8_t* is_filled
    int64_t count
    int64_t total


def merge_lists(old, new, const int64_t[:, ::1] sources, int64_t room, uint8_t[::1] is_filled):
    """Join the lists of some terms in two Parts. `room` is the number of their postings, kept or not.

    Returns each list's length and sum of weights, and the documents and weights of all. Each document that has a
    posting is marked in `is_filled`.
    """
    cdef Postings old_postings = postings_of(old.index), new_postings = postings_of(new.index)
    cdef const int32_t[::1] old_numbers = old.numbers, new_numbers = new.numbers
    all_sums, all_postings = np.empty((2, sources.shape[0]), np.int64), np.empty((2, room), np.int32)
    cdef int64_t[:, ::1] sums = all_sums
    cdef int32_t[:, ::1] postings = all_postings
    cdef Output out = Output(&postings[0, 0], &postings[1, 0], &is_filled[0], 0, 0)
    cdef int64_t term, first
    with nogil:
        for term in range(sources.shape[0]):
            first, out.total = out.count, 0
            _copy_list(old_postings, sources[term, 0], &old_numbers[0], &out)
            _copy_list(new_postings, sources[term, 1], &new_numbers[0], &out)
            sums[0, term], sums[1, term] = out.count - first, out.total
    return *all_sums, *all_postings[:, : out.count]


cdef inline void _copy_list(Postings postings, int64_t term, const int32_t* numbers, Output* out) noexcept nogil:
    cdef int64_t at
    cdef int32_t doc, weight
    if term < 0:
        return
    for at in range(postings.term_starts[term], postings.term_starts[term + 1]):
        doc, weight = numbers[postings.docs[at]], weight_at(postings, at)
        if doc >= 0:
            out.docs[out.count], out.weights[out.count] = doc, weight
            out.count += 1
            out.total += weight
            if not out.is_filled[doc]:  # threads share the array, and reading it costs them less than writing
                out.is_filled[doc] = 1
