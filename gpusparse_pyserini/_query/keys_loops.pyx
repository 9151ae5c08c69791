"""The compiled part of keys.py."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from .._index.strings_loops cimport Strings, compare_bytes, size_at, strings_of_all, table_with, text_at
from .._util.crew cimport share
from .._util.loops cimport prefetch, regain_gil, release_gil_for

cdef enum:
    AHEAD = 32  # hits whose documents are on their way from memory
    KEYS_PER_STEP = 1 << 13

ctypedef struct Numbering:
    int64_t* keys
    const int32_t* tie_order


def merge_rows(const int64_t[:, :] left, const int64_t[:, :] right, int64_t[:, ::1] merged):
    """Fill each row of `merged` with the largest keys of the same rows of `left` and `right`, which descend."""
    cdef Py_ssize_t row, place, from_left
    cdef int64_t left_key, right_key
    with nogil:
        for row in range(merged.shape[0]):
            from_left = 0
            for place in range(merged.shape[1]):
                left_key, right_key = left[row, from_left], right[row, place - from_left]
                merged[row, place] = max(left_key, right_key)
                from_left += left_key > right_key


def are_ranking(const int64_t[:, :] keys):
    """Whether there is a hit, and its key is not numbered."""
    cdef Py_ssize_t row
    for row in range(keys.shape[0] if keys.shape[1] else 0):
        if keys[row, 0] != NO_HIT:
            return <int32_t>keys[row, 0] < 0
    return False


def number_keys(int64_t[:, ::1] keys, const int32_t[::1] tie_order):
    cdef Numbering job = Numbering(&keys[0, 0], &tie_order[0])
    share(_number, &job, keys.shape[0] * keys.shape[1], KEYS_PER_STEP)


cdef void _number(void* numbering, int64_t start, int64_t stop) noexcept nogil:
    cdef Numbering job = (<Numbering*>numbering)[0]
    cdef int64_t at
    for at in range(start, stop):
        prefetch(job.tie_order + key_tie_rank(job.keys[min(at + AHEAD, stop - 1)]))
        if job.keys[at] != NO_HIT:
            job.keys[at] = job.keys[at] >> SCORE_SHIFT << SCORE_SHIFT | job.tie_order[key_tie_rank(job.keys[at])] + 1


def join_rows(int64_t[:, ::1] best, const int64_t[:, :] keys, docid_tables, int32_t first_doc, rows):
    """`join_segments` for a (start, stop) range of rows."""
    room = strings_of_all(docid_tables)
    cdef const Strings* docids = <Strings*><char*>room
    cdef int64_t[::1] earlier = np.empty(best.shape[1], np.int64)
    cdef int64_t row, place, taken, start = rows[0], stop = rows[1]
    cdef void* thread = release_gil_for((stop - start) * best.shape[1])
    for row in range(start, stop):
        if keys[row, 0] == NO_HIT or key_score(keys[row, 0]) < key_score(best[row, best.shape[1] - 1]):
            continue
        memcpy(&earlier[0], &best[row, 0], best.shape[1] * sizeof(int64_t))
        taken = 0
        for place in range(best.shape[1]):
            best[row, place] = earlier[place - taken]
            if taken < keys.shape[1] and keys[row, taken] != NO_HIT:
                if _beats(keys[row, taken] + first_doc, best[row, place], docids):
                    best[row, place] = keys[row, taken] + first_doc
                    taken += 1
    regain_gil(thread)


cdef inline bint _beats(int64_t key, int64_t earlier, const Strings* docids) noexcept nogil:
    """Whether a hit ranks before one of an earlier segment, or before NO_HIT."""
    if earlier == NO_HIT or key >> SCORE_SHIFT != earlier >> SCORE_SHIFT:
        return key > earlier
    cdef int64_t row = key_doc(key), other_row = key_doc(earlier)
    cdef Strings own = table_with(docids, &row)[0], other = table_with(docids, &other_row)[0]
    return compare_bytes(text_at(own, row), size_at(own, row), text_at(other, other_row), size_at(other, other_row)) < 0
