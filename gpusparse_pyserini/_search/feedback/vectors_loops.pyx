"""The compiled part of vectors.py. An entry is sorted as a key, with its value as score and its term as tie rank."""

from libc.math cimport sqrt
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

import numpy as np

from ..._query.keys_loops cimport SCORE_SHIFT, key_score, key_tie_rank, make_key
from ..._util.loops cimport prefetch, regain_gil, release_gil_for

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


cdef enum:  # `align` sorts keys of a term, a part and a place in that part's vector
    PART_BITS = 2
    PLACE_BITS = 30
    MOST_PARTS = 1 << PART_BITS


cdef tuple new_arrays(int64_t vectors, int64_t most_entries):
    """Room for the (starts, terms, values) of some vectors."""
    return np.zeros(vectors + 1, np.int64), np.empty(most_entries, np.int32), np.empty(most_entries, np.float32)


cdef tuple trimmed(tuple arrays):
    """`new_arrays` that have been filled, without the room that is left."""
    starts, terms, values = arrays
    cdef int64_t count = starts[len(starts) - 1]
    return starts, terms[:count], values[:count]


def norms(vectors, int power):
    cdef Entries given = entries_of(vectors)
    result = np.empty(len(vectors.starts) - 1)
    cdef double[::1] out = result
    cdef int64_t vector, at
    cdef double total
    for vector in range(out.shape[0]):
        total = 0
        for at in range(given.starts[vector], given.starts[vector + 1]):
            total += given.values[at] if power == 1 else <double>given.values[at] * given.values[at]
        out[vector] = total if power == 1 else sqrt(total)
    return result


def top(vectors, int64_t size):
    cdef Entries given = entries_of(vectors)
    cdef int64_t vector, at, first, count, vector_count = len(vectors.starts) - 1
    cdef int64_t steps = given.starts[vector_count]
    arrays = new_arrays(vector_count, min(steps, size * vector_count))
    cdef Entries out = entries_of(arrays)
    cdef int64_t[::1] keys = np.empty(2 * _longest(given, vector_count), np.int64)
    cdef void* thread = release_gil_for(steps)
    for vector in range(vector_count):
        first, count = given.starts[vector], given.starts[vector + 1] - given.starts[vector]
        for at in range(count):
            keys[at] = make_key(given.values[first + at], given.terms[first + at])
        append_vector(out, vector, &keys[0], keep_largest(&keys[0], count, size))
    regain_gil(thread)
    return trimmed(arrays)


def add_up(vectors):
    """From vectors that repeat terms, ones that have each term's total, added in order."""
    cdef Entries given = entries_of(vectors)
    cdef int64_t vector, at, slot, mask, end = 0, vector_count = len(vectors.starts) - 1
    cdef int64_t steps = given.starts[vector_count]
    arrays = new_arrays(vector_count, steps)
    cdef Entries out = entries_of(arrays)
    cdef int64_t[::1] places = np.empty(_slot_count(_longest(given, vector_count)), np.int64)  # a hash table
    cdef void* thread = release_gil_for(steps)
    for vector in range(vector_count):
        mask = _slot_count(given.starts[vector + 1] - given.starts[vector]) - 1
        memset(&places[0], -1, (mask + 1) * sizeof(int64_t))
        for at in range(given.starts[vector], given.starts[vector + 1]):
            slot = given.terms[at] * 0x9E3779B97F4A7C15ULL >> 32 & mask
            while places[slot] >= 0 and out.terms[places[slot]] != given.terms[at]:
                slot = slot + 1 & mask
            if places[slot] < 0:
                places[slot], out.terms[end], out.values[end] = end, given.terms[at], 0
                end += 1
            out.values[places[slot]] += given.values[at]
        out.starts[vector + 1] = end
    regain_gil(thread)
    return trimmed(arrays)


cdef inline int64_t _slot_count(int64_t entries) noexcept nogil:
    cdef int64_t count = 1
    while count < 4 * entries:
        count *= 2
    return count


cdef int64_t _longest(Entries given, int64_t vector_count) noexcept:
    cdef int64_t vector, longest = 0
    for vector in range(vector_count):
        longest = max(longest, given.starts[vector + 1] - given.starts[vector])
    return longest


def align(parts):
    """The starts and ascending terms of the union of some batches of vectors, and their [parts, entries] values."""
    cdef int64_t part, vector, at, count, term, end = 0, longest = 0, part_count = len(parts)
    cdef int64_t vector_count = len(parts[0].starts) - 1, most = 0
    cdef Entries[MOST_PARTS] given
    if part_count > MOST_PARTS:
        raise ValueError(f"At most {MOST_PARTS} batches can be aligned.")
    for part in range(part_count):
        given[part] = entries_of(parts[part])
        longest += _longest(given[part], vector_count)
        most += given[part].starts[vector_count]
    arrays = np.zeros(vector_count + 1, np.int64), np.empty(most, np.int32), np.zeros((part_count, most), np.float32)
    cdef int64_t[::1] starts = arrays[0], keys = np.empty(2 * longest, np.int64)
    cdef int32_t[::1] terms = arrays[1]
    cdef float[:, ::1] values = arrays[2]
    cdef void* thread = release_gil_for(8 * most)  # sorting takes several steps for each entry
    for vector in range(vector_count):
        count = 0
        for part in range(part_count):
            for at in range(given[part].starts[vector], given[part].starts[vector + 1]):
                keys[count] = (<int64_t>given[part].terms[at] << PART_BITS | part) << PLACE_BITS
                keys[count] |= at - given[part].starts[vector]
                count += 1
        sort_descending(&keys[0], count)
        for at in reversed(range(count)):
            term, part = keys[at] >> PLACE_BITS + PART_BITS, keys[at] >> PLACE_BITS & MOST_PARTS - 1
            end += end == starts[vector] or terms[end - 1] != term
            terms[end - 1] = term
            values[part, end - 1] = given[part].values[given[part].starts[vector] + (keys[at] & (1 << PLACE_BITS) - 1)]
        starts[vector + 1] = end
    regain_gil(thread)
    return arrays[0], arrays[1][:end], arrays[2][:, :end]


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
