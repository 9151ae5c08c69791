"""The compiled part of documents.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from ..._core.postings cimport Postings, postings_of
from ..._util.loops cimport first_at_least

cpdef enum:
    SCAN_STEPS_PER_SEARCH = 128  # postings that a scan reads in the time of one binary search


def find_postings(index, const int32_t[::1] terms, const int32_t[::1] docs, const uint8_t[::1] is_wanted):
    """How many postings of the wanted documents each term has, and where they are in the index.

    `docs` lists those documents, and `is_wanted` has a bit for each document.
    """
    cdef Postings postings = postings_of(index)
    all_counts, positions = np.empty(terms.shape[0], np.int64), np.empty(0, np.int64)
    cdef int64_t[::1] counts = all_counts, found = positions
    cdef int64_t i, start, stop, total = 0
    with nogil:
        for i in range(terms.shape[0]):
            if total + docs.shape[0] >= found.shape[0]:
                with gil:
                    positions = np.concatenate([positions, np.empty(len(positions) + docs.shape[0] + 4096, np.int64)])
                    found = positions
            start, stop = postings.term_starts[terms[i]], postings.term_starts[terms[i] + 1]
            if stop - start > docs.shape[0] * SCAN_STEPS_PER_SEARCH:
                counts[i] = _search_list(postings.docs, start, stop, &docs[0], docs.shape[0], &found[total])
            else:
                counts[i] = _scan_list(postings.docs, start, stop, &is_wanted[0], &found[total])
            total += counts[i]
    return all_counts, positions[:total]


cdef int64_t _scan_list(
    const int32_t* all_docs, int64_t start, int64_t stop, const uint8_t* is_wanted, int64_t* found
) noexcept nogil:
    """Write to `found` the positions of a list's postings whose document has its bit set, and return the count.

    `found` needs one spare place, since it is written without a branch.
    """
    cdef int64_t at, count = 0
    for at in range(start, stop):
        found[count] = at
        count += is_wanted[all_docs[at] >> 3] >> (all_docs[at] & 7) & 1
    return count


cdef int64_t _search_list(
    const int32_t* all_docs, int64_t start, int64_t stop, const int32_t* docs, int64_t doc_count, int64_t* found
) noexcept nogil:
    """What `_scan_list` does, by a binary search for each of `docs`."""
    cdef int64_t i, at, count = 0
    for i in range(doc_count):
        at = first_at_least(all_docs, start, stop, docs[i])
        if at < stop and all_docs[at] == docs[i]:
            found[count] = at
            count += 1
    return count


def by_document(const int32_t[::1] slots, const int32_t[::1] terms, const float[::1] weights, starts):
    """The postings' terms and weights, sorted stably by their `slots`. `starts` has each slot's offset."""
    ordered = np.empty(terms.shape[0], np.int32), np.empty(terms.shape[0], np.float32)
    cdef int64_t[::1] ends = starts.copy()
    cdef int32_t[::1] ordered_terms = ordered[0]
    cdef float[::1] ordered_weights = ordered[1]
    cdef int64_t at
    with nogil:
        for at in range(slots.shape[0]):
            ordered_terms[ends[slots[at]]], ordered_weights[ends[slots[at]]] = terms[at], weights[at]
            ends[slots[at]] += 1
    return ordered
