"""The compiled part of writer.py."""

from libc.math cimport fabs, rint, signbit
from libc.stdint cimport int64_t, uint8_t

import numpy as np

from ..._index.strings_loops cimport Strings, size_at, strings_of, text_at
from ..printing cimport put_integer, put_text

cdef enum:
    LONGEST_NUMBERS = 48  # a rank and a score, with all of a line's separators


def format_lines(qids_table, lines, bytes tag, bint is_trec):
    """The bytes of a TREC or MS MARCO run, from a StringTable of qids and their RunLines."""
    cdef Strings qids = strings_of(qids_table), docids = strings_of(lines.docids)
    cdef const int64_t[::1] offsets = lines.offsets
    cdef const float[::1] scores = lines.scores
    cdef const char* tag_text = tag
    cdef int64_t query, hit, tag_size = len(tag), room = len(lines.docids.text)
    for query in range(qids.count):
        room += (size_at(qids, query) + tag_size + LONGEST_NUMBERS) * (offsets[query + 1] - offsets[query])
    text = np.empty(room, np.uint8)
    cdef uint8_t[::1] out = text
    cdef char* at = <char*>&out[0]
    cdef char separator = c" " if is_trec else c"\t"
    with nogil:
        for query in range(qids.count):
            for hit in range(offsets[query], offsets[query + 1]):
                at = put_text(at, text_at(qids, query), size_at(qids, query), separator)
                if is_trec:
                    at = put_text(at, "Q0", 2, separator)
                at = put_text(at, text_at(docids, hit), size_at(docids, hit), separator)
                at = put_integer(at, hit - offsets[query] + 1, 1, separator if is_trec else c"\n")
                if is_trec:
                    at = put_text(_put_score(at, scores[hit]), tag_text, tag_size, c"\n")
    return text[: at - <char*>&out[0]]


cdef inline char* _put_score(char* at, float score) noexcept nogil:
    """Write f"{score:.6f} ". A float32 times 1e6 is exact in float64, so it is rounded only once."""
    if signbit(score):
        at = put_text(at, "", 0, c"-")
    cdef int64_t whole = <int64_t>fabs(score)
    cdef int64_t millionths = <int64_t>rint((fabs(score) - whole) * 1e6)
    at = put_integer(at, whole + millionths // 1_000_000, 1, c".")
    return put_integer(at, millionths % 1_000_000, 6, c" ")
