"""The compiled part of writer.py. Each `_put` function returns the place after what it wrote."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memmove

import numpy as np

from ..._index.strings_loops cimport Strings, size_at, strings_of, text_at
from .protobuf_loops cimport (
    DOC_FREQ, DOC_LENGTH, DOC_NUMBER, DOCID, GAP, MAX_VARINT_BYTES, POSTING, TERM, TOTAL_FREQ, WEIGHT, put_varint
)

cdef enum:
    LONGEST_POSTING = 14  # in bytes
    LONGEST_NUMBERS = 48  # in bytes: the numbers of a list or a document, and the message's length


def format_lists(term_table, lists, const int32_t[::1] numbers):
    """The PostingsList messages of some terms and their PostingLists. `numbers` has each document's in the file."""
    cdef Strings names = strings_of(term_table)
    cdef const int64_t[::1] starts = lists.starts
    cdef const int32_t[::1] docs = lists.docs, weights = lists.weights
    messages = np.empty(LONGEST_NUMBERS * names.count + len(term_table.text) + LONGEST_POSTING * len(docs), np.uint8)
    cdef uint8_t[::1] out = messages
    cdef uint8_t* start = &out[0]
    cdef uint8_t* at
    cdef uint8_t* end
    cdef int64_t row, i, total, previous
    with nogil:
        for row in range(names.count):
            total = previous = 0
            for i in range(starts[row], starts[row + 1]):
                total += weights[i]
            at = _put_string(start + MAX_VARINT_BYTES, TERM, names, row)
            at = _put_number(_put_number(at, DOC_FREQ, starts[row + 1] - starts[row]), TOTAL_FREQ, total)
            for i in range(starts[row], starts[row + 1]):
                end = _put_number(_put_number(at + 2, GAP, numbers[docs[i]] - previous), WEIGHT, weights[i])
                at[0], at[1] = POSTING, end - at - 2
                at, previous = end, numbers[docs[i]]
            start = _put_length(start, at)
    return messages[: start - &out[0]]


def format_documents(int64_t first, docid_table, const int64_t[::1] lengths):
    """The DocRecord messages of the documents from the number `first` on."""
    cdef Strings docids = strings_of(docid_table)
    messages = np.empty(len(docid_table.text) + LONGEST_NUMBERS * docids.count, np.uint8)
    cdef uint8_t[::1] out = messages
    cdef uint8_t* start = &out[0]
    cdef uint8_t* at
    cdef int64_t row
    for row in range(docids.count):
        at = _put_string(_put_number(start + MAX_VARINT_BYTES, DOC_NUMBER, first + row), DOCID, docids, row)
        start = _put_length(start, _put_number(at, DOC_LENGTH, lengths[row]))
    return messages[: start - &out[0]]


cdef inline uint8_t* _put_length(uint8_t* start, uint8_t* end) noexcept nogil:
    """Put a message's length at `start`, and move the message up to it from `start + MAX_VARINT_BYTES`."""
    cdef int64_t size = end - start - MAX_VARINT_BYTES
    cdef uint8_t* at = put_varint(start, size)
    memmove(at, start + MAX_VARINT_BYTES, size)
    return at + size


cdef inline uint8_t* _put_number(uint8_t* at, uint8_t tag, int64_t value) noexcept nogil:
    at[0] = tag
    return put_varint(at + 1, value)


cdef inline uint8_t* _put_string(uint8_t* at, uint8_t tag, Strings strings, int64_t row) noexcept nogil:
    at = _put_number(at, tag, size_at(strings, row))
    memcpy(at, text_at(strings, row), size_at(strings, row))
    return at + size_at(strings, row)
