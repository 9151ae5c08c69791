"""The compiled part of part.py and lists.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

from .segments.postings cimport (
    BLOCK_SIZE, Block, Cursor, Postings, find_weight, is_set, list_size, new_block, next_block, open_list, postings_of
)


def count_losses(
    reader, const int32_t[::1] terms, const int32_t[::1] log, const uint8_t[::1] deleted, int64_t[:, ::1] counts, bounds
):
    """Bring a (start, stop) range of the terms' `_Losses._counts` up to date with the log."""
    cdef Postings postings = postings_of(reader)
    cdef int64_t row, i, pending, docs, tokens, weight, start = bounds[0], stop = bounds[1]
    cdef Cursor cursor
    cdef Block block
    new_block(&block)
    with nogil:
        for row in range(start, stop):
            pending, docs, tokens = log.shape[0] - counts[row, 0], counts[row, 1], counts[row, 2]
            if 0 <= pending * BLOCK_SIZE <= list_size(postings, terms[row]):  # a search unpacks one block
                for i in range(counts[row, 0], log.shape[0]):
                    weight = find_weight(postings, terms[row], log[i])
                    docs, tokens = docs + (weight > 0), tokens + weight
            else:
                docs, tokens, cursor = 0, 0, open_list(postings, terms[row])
                while next_block(postings, &cursor, &block):
                    for i in range(block.size):
                        if is_set(&deleted[0], block.docs[i]):
                            docs, tokens = docs + 1, tokens + block.weights[i]
            counts[row, 0], counts[row, 1], counts[row, 2] = log.shape[0], docs, tokens


ctypedef struct Input:
    Postings postings
    const uint8_t* deleted  # or NULL
    int32_t first_doc


def read_lists(parts, const int32_t[:, ::1] own_terms, int64_t room):
    """The arrays of PostingLists for the terms with these [parts, terms] numbers. `room` counts deleted ones too."""
    cdef uint8_t[::1] memory = np.empty(len(parts) * sizeof(Input), np.uint8)
    cdef Input* inputs = <Input*>&memory[0]
    cdef const uint8_t[::1] deleted
    cdef int64_t number, term, i, count = 0
    for number, part in enumerate(parts):
        deleted = part.deleted_bits
        inputs[number] = Input(postings_of(part.segment.postings), NULL, part.docs.start)
        if len(part.deleted):
            inputs[number].deleted = &deleted[0]
    lists = np.zeros(own_terms.shape[1] + 1, np.int64), np.empty(room, np.int32), np.empty(room, np.int32)
    cdef int64_t[::1] starts = lists[0]
    cdef int32_t[::1] docs = lists[1], weights = lists[2]
    cdef Input source
    cdef Cursor cursor
    cdef Block block
    with nogil:
        for term in range(own_terms.shape[1]):
            for number in range(own_terms.shape[0]):
                if own_terms[number, term] >= 0:
                    source = inputs[number]
                    cursor = open_list(source.postings, own_terms[number, term])
                    new_block(&block)
                    while next_block(source.postings, &cursor, &block):
                        for i in range(block.size):
                            docs[count], weights[count] = source.first_doc + block.docs[i], block.weights[i]
                            count += not (source.deleted and is_set(source.deleted, block.docs[i]))
            starts[term + 1] = count
    return lists[0], lists[1][:count], lists[2][:count]
