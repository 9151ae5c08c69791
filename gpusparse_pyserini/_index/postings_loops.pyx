"""The compiled part of postings.py."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t
from libc.string cimport memcpy

from .._util.loops cimport first_at_least
from .postings cimport Cursor, Postings, open_at, open_part, postings_left, postings_of


def find_parts(reader, docs, parts, bounds):
    """Fill the ListParts of a range of documents, for a (start, stop) range of terms."""
    cdef Postings postings = postings_of(reader)
    cdef int32_t[::1] skipped = parts.skipped, sizes = parts.sizes, largest = parts.largest_weights
    cdef int64_t term, first_term = bounds[0], stop_term = bounds[1], first_doc = docs.start, stop_doc = docs.stop
    cdef Cursor part
    with nogil:
        for term in range(first_term, stop_term):
            part = open_at(postings, term, first_doc)
            part._stop = first_at_least(postings._docs, part._at, part._stop, stop_doc)
            skipped[term], sizes[term] = part._at - postings._starts[term], postings_left(part)
            largest[term] = _largest_weight(postings, part)


cdef inline int32_t _largest_weight(Postings postings, Cursor cursor) noexcept nogil:
    cdef int64_t at
    cdef int32_t wide = 0
    cdef uint16_t narrow = 0  # a vector register holds twice as many of these
    if postings._weight_bytes == sizeof(int32_t):
        for at in range(cursor._at, cursor._stop):
            wide = max(wide, (<const int32_t*>postings._weights)[at])
        return wide
    for at in range(cursor._at, cursor._stop):
        narrow = max(narrow, (<const uint16_t*>postings._weights)[at])
    return narrow


def copy_parts(
    reader,
    const int32_t[:] terms,
    const int32_t[:] skipped,
    const int32_t[:] sizes,
    int64_t start,
    int32_t[::1] docs,
    uint8_t[::1] weight_bytes,
):
    cdef Postings postings = postings_of(reader)
    cdef int64_t count, i = 0, done = 0, width = postings._weight_bytes
    cdef Cursor part
    with nogil:
        while done < docs.shape[0]:
            count = min(sizes[i] - start, docs.shape[0] - done)
            part = open_part(postings, terms[i], skipped[i] + start, count)
            memcpy(&docs[done], postings._docs + part._at, count * sizeof(int32_t))
            memcpy(&weight_bytes[done * width], postings._weights + part._at * width, count * width)
            i, start, done = i + 1, 0, done + count
