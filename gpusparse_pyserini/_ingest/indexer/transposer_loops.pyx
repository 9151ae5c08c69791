"""The compiled part of transposer.py."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from ..._util.loops cimport prefetch

cdef enum:
    AHEAD = 16  # how many postings ahead to prefetch, for each of two dependent addresses


def count_terms(const int32_t[::1] terms, int64_t term_count):
    """`np.bincount`, which would first copy the terms to twice their size."""
    all_counts = np.zeros(term_count, np.int64)
    cdef int64_t[::1] counts = all_counts
    cdef int64_t at
    with nogil:
        for at in range(terms.shape[0]):
            counts[terms[at]] += 1
    return all_counts


def sort_by_term(const int32_t[::1] terms, const int32_t[::1] docs, const int32_t[::1] weights, int64_t[::1] cursors):
    """The int32 [postings, 2] documents and weights in term order. `cursors` starts as each term's offset."""
    ordered = np.empty((terms.shape[0], 2), np.int32)
    cdef int32_t[:, ::1] pairs = ordered
    cdef int64_t at, place, last = terms.shape[0] - 1
    with nogil:
        for at in range(terms.shape[0]):
            prefetch(&cursors[terms[min(at + 2 * AHEAD, last)]])
            prefetch(&pairs[cursors[terms[min(at + AHEAD, last)]], 0])
            place = cursors[terms[at]]
            pairs[place, 0], pairs[place, 1], cursors[terms[at]] = docs[at], weights[at], place + 1
    return ordered


def append_lists(const int32_t[:, ::1] pairs, const int32_t[::1] lengths, int64_t[::1] cursors, int32_t[:, ::1] out):
    """Copy the lists in `pairs`, which have these `lengths`, to each term's cursor in `out`."""
    cdef int64_t term, source = 0
    with nogil:
        for term in range(lengths.shape[0]):
            memcpy(&out[cursors[term], 0], &pairs[source, 0], 2 * sizeof(int32_t) * lengths[term])
            source += lengths[term]
            cursors[term] += lengths[term]
