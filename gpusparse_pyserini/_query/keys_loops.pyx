"""The compiled part of keys.py and results.py."""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MAX, int32_t, int64_t
from libc.string cimport memcpy

import numpy as np

from .._index.strings_loops cimport Strings, compare_bytes, size_at, strings_of_all, table_with, text_at
from .._util.loops cimport prefetch, regain_gil, release_gil_for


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


def join_rows(
    int64_t[:, ::1] best,
    const int64_t[:, :] keys,
    docid_tables,
    const int32_t[::1] first_order,
    const int32_t[::1] tie_order,
    int32_t first_doc,
    rows,
):
    """`join_segments` for a (start, stop) range of rows. Each order is a segment's `tie_order`."""
    room = strings_of_all(docid_tables)
    cdef const Strings* docids = <Strings*><char*>room
    cdef int64_t[::1] earlier = np.empty(best.shape[1], np.int64)
    cdef int64_t row, place, taken, key, start = rows[0], stop = rows[1]
    with nogil:
        for row in range(start, stop):
            if keys[row, 0] == NO_HIT or key_score(keys[row, 0]) < key_score(best[row, best.shape[1] - 1]):
                continue
            memcpy(&earlier[0], &best[row, 0], best.shape[1] * sizeof(int64_t))
            taken = 0
            for place in range(best.shape[1]):
                best[row, place] = earlier[place - taken]
                if taken < keys.shape[1] and keys[row, taken] != NO_HIT:
                    key = make_key(key_score(keys[row, taken]), first_doc + tie_order[key_tie_rank(keys[row, taken])])
                    if _beats(key, best[row, place], docids, &first_order[0]):
                        best[row, place] = key
                        taken += 1


cdef inline bint _beats(int64_t key, int64_t earlier, const Strings* docids, const int32_t* first_order) noexcept nogil:
    """Whether a hit ranks before one of an earlier segment, or before NO_HIT."""
    if earlier == NO_HIT or key >> SCORE_SHIFT != earlier >> SCORE_SHIFT:
        return key > earlier
    cdef int64_t row = key_tie_rank(key), other_row = _doc_of(earlier, first_order, docids.count)
    cdef Strings own = table_with(docids, &row)[0], other = table_with(docids, &other_row)[0]
    return compare_bytes(text_at(own, row), size_at(own, row), text_at(other, other_row), size_at(other, other_row)) < 0


cdef inline int32_t _doc_of(int64_t key, const int32_t* first_order, int64_t first_docs) noexcept nogil:
    return first_order[key_tie_rank(key)] if key_tie_rank(key) < first_docs else key_tie_rank(key)


cdef enum:
    AHEAD = 32  # hits whose documents are on their way from memory

cdef double LONG_LIMIT = 2.0**63


def hit_offsets(const int64_t[:, :] keys, int64_t first):
    """The [queries + 1] offsets of each row's hits, which come before its padding, from `first`; and the last."""
    offsets = np.empty(keys.shape[0] + 1, np.int64)
    cdef int64_t[::1] out = offsets
    cdef Py_ssize_t row, low, high, middle
    out[0] = first
    for row in range(keys.shape[0]):
        low, high = 0, keys.shape[1]
        if high and keys[row, high - 1] != NO_HIT:
            low = high
        while low < high:
            middle = (low + high) // 2
            if keys[row, middle] != NO_HIT:
                low = middle + 1
            else:
                high = middle
        out[row + 1] = out[row] + low
    return offsets, out[keys.shape[0]]


def decode_rows(
    const int64_t[:, ::1] keys,
    const int64_t[::1] offsets,
    const int32_t[::1] tie_order,
    int32_t[::1] docs,
    float[::1] scores,
    rows,
):
    """Fill the parts of `docs` and `scores` that belong to a (start, stop) range of rows."""
    cdef Py_ssize_t row, start, first_row = rows[0], last_row = rows[1]
    cdef void* thread = release_gil_for(offsets[last_row] - offsets[first_row])
    for row in range(first_row, last_row):
        start = offsets[row]
        _decode_row(
            &keys[row, 0], offsets[row + 1] - start, &tie_order[0], tie_order.shape[0], &docs[start], &scores[start]
        )
    regain_gil(thread)


cdef void _decode_row(
    const int64_t* keys, Py_ssize_t count, const int32_t* tie_order, int64_t first_docs, int32_t* docs, float* scores
) noexcept nogil:
    """Scores get Anserini's adjustment: round to four decimals, then lower each further tied score by 1e-6."""
    cdef Py_ssize_t at, repeats = 0
    cdef float score, previous = INFINITY
    for at in range(min(count, <Py_ssize_t>AHEAD)):
        prefetch(tie_order + key_tie_rank(keys[at]))
    for at in range(count):
        prefetch(tie_order + key_tie_rank(keys[min(at + AHEAD, count - 1)]))
        docs[at] = _doc_of(keys[at], tie_order, first_docs)  # in one loop with the arithmetic, which hides the wait
        score = key_score(keys[at])
        if not (score < INT32_MAX and score == <int32_t>score):  # as nearly all are whole, and division is slow
            score = _java_round(score * 1e4) / 1e4
        scores[at] = score
    for at in range(count):  # apart, since ties are hard to predict, and a wrong guess would wait for the division
        score = scores[at]
        if previous - score > <float>1e-4:
            repeats = 0
        else:
            repeats += 1
            score -= <float>1e-6 * <float>repeats
        scores[at] = previous = score


cdef inline double _java_round(double value) noexcept nogil:
    """`Math.round` of a value that is not negative."""
    return <double><int64_t>(value + 0.5) if value < LONG_LIMIT else LONG_LIMIT
