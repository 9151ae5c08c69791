"""What the loops of feedback share. They sort an entry as a key: its value is the score, and its term the tie rank."""

from libc.stdint cimport INT64_MAX, int32_t, int64_t
from libc.string cimport memcpy

from ..._query.keys_loops cimport key_score, key_tie_rank

cdef enum:
    FEW = 32  # entries, which insertion keeps in order faster than a sort does

ctypedef struct Entries:  # the arrays of a Vectors
    int64_t* starts
    int32_t* terms
    float* values


cdef inline Entries entries_of(vectors) except *:
    """Pointers into the (starts, terms, values) of some vectors, which the caller keeps alive."""
    cdef const int64_t[::1] starts = vectors[0]
    cdef const int32_t[::1] terms = vectors[1]
    cdef const float[::1] values = vectors[2]
    return Entries(<int64_t*>&starts[0], <int32_t*>&terms[0], <float*>&values[0])


cdef tuple new_arrays(int64_t vectors, int64_t most_entries)
cdef tuple trimmed(tuple arrays)


cdef inline void append_vector(Entries out, int64_t vector, const int64_t* keys, int64_t count) noexcept nogil:
    cdef int64_t i, start = out.starts[vector]
    for i in range(count):
        out.terms[start + i], out.values[start + i] = key_tie_rank(keys[i]), key_score(keys[i])
    out.starts[vector + 1] = start + count


cdef inline int64_t keep_largest(int64_t* keys, int64_t count, int64_t size) noexcept nogil:
    """Move the `size` largest keys to the front, descending, and return their number. It needs 2 * count places."""
    cdef int64_t i, at, key
    size = min(size, count)
    if size and count > 2 * size:
        count = _drop_small(keys, count, size)
    if size > FEW:
        sort_descending(keys, count)
        return size
    for i in range(count):  # with no branch, since the keys' order would defeat its prediction
        key = keys[i]
        for at in range(min(i, size)):
            keys[at], key = max(keys[at], key), min(keys[at], key)
        keys[i] = key
    return size


cdef inline int64_t _drop_small(int64_t* keys, int64_t count, int64_t size) noexcept nogil:
    """Keep the keys that reach the least maximum of `size` runs, which the largest do, and return their number."""
    cdef int64_t i, run, most, least = INT64_MAX, kept = 0, length = count // size
    for run in range(size):
        most = keys[run * length]
        for i in range(1, length):
            most = max(most, keys[run * length + i])
        least = min(least, most)
    for i in range(count):
        keys[kept] = keys[i]
        kept += keys[i] >= least
    return kept


cdef inline void sort_descending(int64_t* keys, int64_t count) noexcept nogil:
    """A merge sort, which needs 2 * count places. `qsort` takes several times as long."""
    cdef int64_t* source = keys
    cdef int64_t* target = keys + count
    cdef int64_t start, middle, stop, left, right, at, takes_right, width = 1
    while width < count:
        start = 0
        while start < count:
            middle, stop = min(start + width, count), min(start + 2 * width, count)
            left, right = start, middle
            while left < middle and right < stop:
                target[left + right - middle] = max(source[left], source[right])
                takes_right = source[right] > source[left]
                left, right = left + 1 - takes_right, right + takes_right
            for at in range(left, middle):
                target[at + stop - middle] = source[at]
            for at in range(right, stop):
                target[at] = source[at]
            start = stop
        source, target, width = target, source, 2 * width
    if source != keys:
        memcpy(keys, source, count * sizeof(int64_t))
