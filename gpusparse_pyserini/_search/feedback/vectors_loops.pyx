"""The compiled part of vectors.py."""

from libc.math cimport sqrt
from libc.string cimport memset

import numpy as np

from ..._query.keys_loops cimport make_key
from ..._util.loops cimport regain_gil, release_gil_for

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
