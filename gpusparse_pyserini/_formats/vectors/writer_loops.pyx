"""The compiled part of writer.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from ..._index.strings_loops cimport Strings, size_at, strings_of, text_at
from ..printing cimport put_integer, put_text

cdef enum:
    LONGEST_NUMBER = 12  # with its colon and comma


def format_vectors(rows, quoted_terms):
    """Each of some DocumentRows as the bytes of a JSON object, and the int64 sum of its weights.

    `quoted_terms` is a StringTable of JSON strings. Terms past its end are left out.
    """
    cdef Strings names = strings_of(quoted_terms)
    cdef const int64_t[::1] starts = rows.starts
    cdef const int32_t[::1] terms = rows.terms, weights = rows.weights
    cdef int64_t row, entry, room, count = starts.shape[0] - 1
    vectors, all_sums = [], np.zeros(count, np.int64)
    cdef int64_t[::1] sums = all_sums
    cdef uint8_t[::1] out = np.empty(0, np.uint8)
    cdef char* first
    cdef char* at
    for row in range(count):
        room = 2
        for entry in range(starts[row], starts[row + 1]):
            if terms[entry] < names.count:
                room += size_at(names, terms[entry]) + LONGEST_NUMBER
        if room > out.shape[0]:
            out = np.empty(2 * room, np.uint8)
        first = <char*>&out[0]
        at = put_text(first, "", 0, c"{")
        for entry in range(starts[row], starts[row + 1]):
            if terms[entry] < names.count:
                at = put_text(at, text_at(names, terms[entry]), size_at(names, terms[entry]), c":")
                at = put_integer(at, weights[entry], 1, c",")
                sums[row] += weights[entry]
        at = put_text(at - (at > first + 1), "", 0, c"}")  # over the last comma
        vectors.append(first[: at - first])
    return vectors, all_sums
