"""The compiled part of writer.py. Each `_put` function returns the place after what it wrote."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memmove

import numpy as np

from ..._index.postings cimport Block, Cursor, Postings, next_block, open_list, postings_left, postings_of, weight_at
from ..._index.strings_loops cimport Strings, size_at, strings_of, text_at
from .protobuf_loops cimport (
    DOC_FREQ, DOC_LENGTH, DOC_NUMBER, DOCID, GAP, MAX_VARINT_BYTES, POSTING, TERM, TOTAL_FREQ, WEIGHT, put_varint
)

cdef enum:
    LONGEST_POSTING = 14  # in bytes
    LONGEST_NUMBERS = 48  # in bytes: the numbers of a list or a document, and the message's length


def weight_sums(index, int64_t term_count):
    """Each document's int64 sum of its weights in the first `term_count` lists."""
    cdef Postings postings = postings_of(index.postings)
    all_sums = np.zeros(index.num_docs, np.int64)
    cdef int64_t[::1] sums = all_sums
    cdef int64_t term, i
    cdef Cursor cursor
    cdef Block block
    with nogil:
        for term in range(term_count):
            cursor = open_list(postings, term)
            while next_block(postings, &cursor, &block):
                for i in range(block.size):
                    sums[block.docs[i]] += weight_at(&block, i)
    return all_sums


def format_lists(index, const int32_t[::1] numbers, const int32_t[::1] terms):
    """The PostingsList messages of some terms. `numbers` has each document's number in the file."""
    cdef Postings postings = postings_of(index.postings)
    cdef Strings names = strings_of(index.terms)
    cdef int64_t row, room = 0
    cdef Cursor cursor
    for row in range(terms.shape[0]):
        cursor = open_list(postings, terms[row])
        room += LONGEST_NUMBERS + size_at(names, terms[row]) + LONGEST_POSTING * postings_left(cursor)
    messages = np.empty(room, np.uint8)
    cdef uint8_t[::1] out = messages
    cdef uint8_t* start = &out[0]
    cdef uint8_t* at
    with nogil:
        for row in range(terms.shape[0]):
            cursor = open_list(postings, terms[row])
            at = _put_string(start + MAX_VARINT_BYTES, TERM, names, terms[row])
            at = _put_number(at, DOC_FREQ, postings_left(cursor))
            at = _put_number(at, TOTAL_FREQ, _total_weight(postings, cursor))
            start = _put_length(start, _put_postings(at, postings, cursor, &numbers[0]))
    return messages[: start - &out[0]]


cdef inline int64_t _total_weight(Postings postings, Cursor cursor) noexcept nogil:
    cdef int64_t i, total = 0
    cdef Block block
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            total += weight_at(&block, i)
    return total


cdef inline uint8_t* _put_postings(
    uint8_t* at, Postings postings, Cursor cursor, const int32_t* numbers
) noexcept nogil:
    cdef int64_t i, number, previous = 0
    cdef uint8_t* end
    cdef Block block
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            number = numbers[block.docs[i]]
            end = _put_number(_put_number(at + 2, GAP, number - previous), WEIGHT, weight_at(&block, i))
            at[0], at[1] = POSTING, end - at - 2
            at, previous = end, number
    return at


def format_documents(int64_t first, docid_table, const int64_t[::1] lengths):
    """The DocRecord messages of the documents from the number `first` on."""
    cdef Strings docids = strings_of(docid_table)
    messages = np.empty(docids.starts[docids.count] + LONGEST_NUMBERS * docids.count, np.uint8)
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
