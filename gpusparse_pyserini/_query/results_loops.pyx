"""The compiled part of results.py."""

from libc.math cimport INFINITY, floor
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

import numpy as np

from .._util.crew cimport share
from .._util.loops cimport vectorised
from .keys_loops cimport NO_HIT, key_doc, key_score

cdef enum:
    LANES = 8  # rows that are decoded side by side, which fill a vector
    STRETCH = 64
    KEYS_PER_STEP = 1 << 13

ctypedef struct Decoding:
    const int64_t* keys
    int64_t width
    const int64_t* offsets
    int32_t* docs
    float* scores

ctypedef struct Ties:
    float[LANES] previous
    int32_t[LANES] repeats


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


def decode_rows(const int64_t[:, ::1] keys, const int64_t[::1] offsets, int32_t[::1] docs, float[::1] scores):
    """From numbered keys, fill the parts of `docs` and `scores` that the offsets give."""
    cdef Decoding job = Decoding(&keys[0, 0], keys.shape[1], &offsets[0], &docs[0], &scores[0])
    share(_decode_rows, &job, keys.shape[0], LANES * max(1, KEYS_PER_STEP // (LANES * max(1, job.width))))


cdef void _decode_rows(void* decoding, int64_t row, int64_t stop) noexcept nogil:
    cdef Decoding job = (<Decoding*>decoding)[0]
    cdef int64_t rows
    while row < stop:
        rows = min(stop - row, <int64_t>LANES)
        _decode(job.keys + row * job.width, job.width, job.offsets + row, rows, job.docs, job.scores)
        row += LANES


cdef vectorised _decode(
    const int64_t* keys, int64_t width, const int64_t* offsets, int64_t rows, int32_t* docs, float* scores
) noexcept nogil:
    """Decode up to LANES rows, a STRETCH of each at a time."""
    cdef float[LANES][STRETCH] stretches
    cdef Ties ties
    cdef int64_t[LANES] sizes
    cdef int64_t row, at, first = 0, longest = 0
    memset(stretches, 0, sizeof(stretches))
    for row in range(LANES):
        ties.previous[row], ties.repeats[row] = INFINITY, 0
    for row in range(rows):
        longest = max(longest, offsets[row + 1] - offsets[row])
    while first < longest:
        for row in range(rows):
            sizes[row] = max(0, min(offsets[row + 1] - offsets[row] - first, <int64_t>STRETCH))
            for at in range(sizes[row]):
                docs[offsets[row] + first + at] = key_doc(keys[row * width + first + at])
                stretches[row][at] = _rounded(key_score(keys[row * width + first + at]))
        _separate_ties(&ties, stretches, rows)
        for row in range(rows):
            for at in range(sizes[row]):
                scores[offsets[row] + first + at] = stretches[row][at]
        first += STRETCH


cdef inline float _rounded(float score) noexcept nogil:
    """To four decimals, as Anserini does. It divides by 1e4, which is slower and gives the same for every float32."""
    return min(floor(score * 1e4 + 0.5), 9223372036854775808.0) * 1e-4  # `Math.round` stops at 2**63


cdef inline void _separate_ties(Ties* ties, float[LANES][STRETCH] stretches, int64_t rows) noexcept nogil:
    """Lower each further tied score by 1e-6, as Anserini does.

    Each step needs the one before, and ties are too hard to predict for a branch. So the rows go side by side.
    """
    cdef float[STRETCH][LANES] columns
    cdef int64_t row, at
    cdef bint is_tied
    for at in range(STRETCH):
        for row in range(LANES):
            columns[at][row] = stretches[row][at]
    for at in range(STRETCH):
        for row in range(rows):
            is_tied = ties.previous[row] - columns[at][row] <= <float>1e-4
            ties.repeats[row] = (ties.repeats[row] + 1) * is_tied
            ties.previous[row] = columns[at][row] = columns[at][row] - <float>1e-6 * <float>ties.repeats[row]
    for at in range(STRETCH):
        for row in range(LANES):
            stretches[row][at] = columns[at][row]
