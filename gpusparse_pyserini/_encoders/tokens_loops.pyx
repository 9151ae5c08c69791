"""The compiled part of tokens.py."""

from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.string cimport memcmp

cdef enum:
    BLOCK = 256


def count_runs(bytes encoded):
    """`Counter(text.split())` of a text in UTF-8, with one step for all the copies of a word that stand in a row."""
    cdef const char* text = encoded
    cdef Py_ssize_t size = len(encoded), start = 0, stop, period, repeats
    cdef dict counts = {}
    while start < size:
        stop = start
        while stop < size and text[stop] != c" ":
            stop += 1
        period = stop + 1 - start
        repeats = 1 + _common_length(text + start, text + start + period, size - start - period) // period
        for token in PyUnicode_DecodeUTF8(text + start, stop - start, "surrogatepass").split():  # on other whitespace
            counts[token] = counts.get(token, 0) + repeats
        start += repeats * period
    return counts


cdef inline Py_ssize_t _common_length(const char* left, const char* right, Py_ssize_t most) noexcept:
    cdef Py_ssize_t length = 0
    while length + BLOCK <= most and not memcmp(left + length, right + length, BLOCK):
        length += BLOCK
    while length < most and left[length] == right[length]:
        length += 1
    return length
