"""The compiled part of writer.py. Each `_put` function returns the place after what it wrote."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memmove

import numpy as np

from ..._index.postings cimport Postings, postings_of, weight_at
from ..._index.strings_loops cimport Strings, size_at, strings_of, text_at
from .tags cimport DOC_FREQ, DOC_LENGTH, DOC_NUMBER, DOCID, GAP, POSTING, TERM, TOTAL_FREQ, WEIGHT
from .protobuf_loops cimport MAX_VARINT_BYTES, put_varint

cdef enum:
    LONGEST_POSTING = 14
    LONGEST_NUMBERS = 48  # of a list or a document, with the message's length


def weight_sums(index, int64_t term_count):
    """Each document's int64 sum of its weights in the first `term_count` lists."""
    cdef Postings postings = postings_of(index)
    all_sums = np.zeros(index.num_docs, np.int64)
    cdef int64_t[::1] sums = all_sums
    cdef int64_t at
    with nogil:
        for at in range(postings.term_starts[term_count]):
            sums[postings.docs[at]] += weight_at(postings, at)
    return all_sums


def format_lists(index, const int32_t[::1] numbers, const int32_t[::1] terms):
    """The PostingsList messages of some terms. `numbers` has each document's number in the file."""
    cdef Postings postings = postings_of(index)
    cdef Strings names = strings_of(index.terms)
    cdef int64_t row, first, last, entry, total, previous, room = 0
    for row in range(terms.shape[0]):
        first, last = postings.term_starts[terms[row]], postings.term_starts[terms[row] + 1]
        room += LONGEST_NUMBERS + size_at(names, terms[row]) + LONGEST_POSTING * (last - first)
    messages = np.empty(room, np.uint8)
    cdef uint8_t[::1] out = messages
    cdef uint8_t* start = &out[0]
    cdef uint8_t* at
    cdef uint8_t* end
    with nogil:
        for row in range(terms.shape[0]):
            first, last = postings.term_starts[terms[row]], postings.term_starts[terms[row] + 1]
            total = previous = 0
            for entry in range(first, last):
                total += weight_at(postings, entry)
            at = _put_string(start + MAX_VARINT_BYTES, TERM, names, terms[row])
            at = _put_number(_put_number(at, DOC_FREQ, last - first), TOTAL_FREQ, total)
            for entry in range(first, last):
                end = _put_number(at + 2, GAP, numbers[postings.docs[entry]] - previous)
                end = _put_number(end, WEIGHT, weight_at(postings, entry))
                at[0], at[1] = POSTING, end - at - 2
                at, previous = end, numbers[postings.docs[entry]]
            start = _put_length(start, at)
    return messages[: start - &out[0]]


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
