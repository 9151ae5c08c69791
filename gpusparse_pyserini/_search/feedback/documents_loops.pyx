"""The compiled part of documents.py."""

from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

from ..._query.keys_loops cimport SCORE_SHIFT, key_score, make_key
from ..._util.loops cimport prefetch, regain_gil, release_gil_for
from .vectors_loops cimport Entries, append_vector, entries_of, keep_largest, new_arrays, sort_descending, trimmed

cdef double EXACT_LIMIT = 2.0**53  # whole numbers whose sum is below this add exactly, in any order


def eligible_entries(documents, const int32_t[::1] docs, int64_t size):
    """The vectors of `docs`, cut to their `size` largest values unless that is 0."""
    cdef const int64_t[::1] starts = documents.rows.starts
    cdef const int32_t[::1] terms = documents.rows.terms, weights = documents.rows.weights
    cdef const int32_t[::1] all_docs = documents.docs, ranks = documents.eligible_ranks
    cdef int64_t i, at, ahead, count, steps = 0, longest = 0
    cdef int64_t[::1] chosen = np.empty(docs.shape[0], np.int64)
    for i in range(docs.shape[0]):
        chosen[i] = _place(&all_docs[0], all_docs.shape[0], docs[i])
        count = starts[chosen[i] + 1] - starts[chosen[i]]
        steps, longest = steps + count, max(longest, count)
    arrays = new_arrays(docs.shape[0], min(steps, size * docs.shape[0]) if size else steps)
    cdef Entries out = entries_of(arrays)
    cdef int64_t[::1] keys = np.empty(2 * longest, np.int64)
    cdef void* thread = release_gil_for(steps)
    for i in range(docs.shape[0]):
        ahead = chosen[min(i + 1, docs.shape[0] - 1)]
        for at in range(starts[ahead], starts[ahead + 1], 16):
            prefetch(&terms[at])
            prefetch(&weights[at])
        count = 0
        for at in range(starts[chosen[i]], starts[chosen[i] + 1]):  # without a branch
            keys[count] = make_key(<float>weights[at], ranks[terms[at]])
            count += ranks[terms[at]] >= 0
        if size:
            count = keep_largest(&keys[0], count, size)
        elif _sum_of_squares(&keys[0], count) >= EXACT_LIMIT:
            _sort_by_term(&keys[0], count)
        append_vector(out, i, &keys[0], count)
    regain_gil(thread)
    return trimmed(arrays)


cdef inline int64_t _place(const int32_t* values, int64_t count, int32_t wanted) noexcept nogil:
    """Where ascending values have one that they are known to have. With no branch, it is quick in the cache."""
    cdef int64_t half, place = 0
    while count > 1:
        half = count >> 1
        place += half * (values[place + half] <= wanted)
        count -= half
    return place


cdef double _sum_of_squares(const int64_t* keys, int64_t count) noexcept nogil:
    cdef double total = 0
    cdef int64_t i
    for i in range(count):
        total += <double>key_score(keys[i]) * key_score(keys[i])
    return total


cdef void _sort_by_term(int64_t* keys, int64_t count) noexcept nogil:
    _swap_halves(keys, count)
    sort_descending(keys, count)
    _swap_halves(keys, count)


cdef inline void _swap_halves(int64_t* keys, int64_t count) noexcept nogil:
    cdef int64_t i
    for i in range(count):
        keys[i] = <uint64_t>keys[i] << SCORE_SHIFT | <uint64_t>keys[i] >> SCORE_SHIFT
