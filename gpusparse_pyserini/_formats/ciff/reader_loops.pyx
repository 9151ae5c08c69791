"""The compiled part of reader.py."""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

import numpy as np

from .protobuf_loops cimport DOC_LENGTH, DOC_NUMBER, DOCID, GAP, POSTING, TERM, WEIGHT, Field, read_field


def parse_lists(const uint8_t[::1] data, const int64_t[:, ::1] bounds, int64_t doc_count):
    """Decode the PostingsList messages at the [lists, 2] `bounds` in `data`, leaving out postings of weight 0.

    Returns the bounds of each term, the length of each list, the documents, the weights, and an invalid list or -1.
    """
    lists = np.zeros((bounds.shape[0], 2), np.int64), np.zeros(bounds.shape[0], np.int64)
    kept_postings = np.empty((2, data.shape[0] // 4), np.int32)  # a posting with a weight takes at least four bytes
    cdef int64_t[:, ::1] term_bounds = lists[0]
    cdef int64_t[::1] lengths = lists[1]
    cdef int32_t[:, ::1] postings = kept_postings
    cdef int64_t row, doc, least_gap, gap, weight, kept = 0, invalid = -1
    cdef Field field
    with nogil:
        for row in range(bounds.shape[0]):
            field.stop, doc, least_gap = bounds[row, 0], 0, 0
            while field.stop < bounds[row, 1]:
                read_field(&data[0], field.stop, bounds[row, 1], &field)
                if field.tag == TERM:
                    term_bounds[row, 0], term_bounds[row, 1] = field.value, field.stop
                elif field.tag == POSTING:
                    _parse_posting(&data[0], field.value, field.stop, &gap, &weight)
                    if not (least_gap <= gap < doc_count - doc and 0 <= weight <= INT32_MAX):
                        invalid = row
                        continue
                    doc, least_gap = doc + gap, 1
                    if weight:
                        postings[0, kept], postings[1, kept] = doc, weight
                        kept += 1
                        lengths[row] += 1
    return *lists, *kept_postings[:, :kept], invalid


cdef inline int _parse_posting(
    const uint8_t* data, int64_t start, int64_t stop, int64_t* gap, int64_t* weight
) except -1 nogil:
    cdef Field field
    field.stop, gap[0], weight[0] = start, 0, 0
    while field.stop < stop:
        read_field(data, field.stop, stop, &field)
        if field.tag == GAP:
            gap[0] = field.value
        elif field.tag == WEIGHT:
            weight[0] = field.value
    return 0


def parse_documents(const uint8_t[::1] data, const int64_t[:, ::1] bounds):
    """Each DocRecord message's document number, the bounds of its docid, and its length."""
    count = bounds.shape[0]
    documents = np.zeros(count, np.int64), np.zeros((count, 2), np.int64), np.zeros(count, np.int64)
    cdef int64_t[::1] numbers = documents[0], lengths = documents[2]
    cdef int64_t[:, ::1] docid_bounds = documents[1]
    cdef int64_t row
    cdef Field field
    with nogil:
        for row in range(bounds.shape[0]):
            field.stop = bounds[row, 0]
            while field.stop < bounds[row, 1]:
                read_field(&data[0], field.stop, bounds[row, 1], &field)
                if field.tag == DOC_NUMBER:
                    numbers[row] = field.value
                elif field.tag == DOCID:
                    docid_bounds[row, 0], docid_bounds[row, 1] = field.value, field.stop
                elif field.tag == DOC_LENGTH:
                    lengths[row] = field.value
    return documents
