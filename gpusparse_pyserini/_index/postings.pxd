"""How compiled loops read posting lists: open a cursor on a term, and take one block of postings after another.

    cdef Cursor cursor = open_list(postings, term)
    cdef Block block
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            use(block.docs[i], weight_at(&block, i))

Names that start with an underscore belong to the format, and only `_index` uses them.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from .._util.loops cimport first_at_least

cdef enum:
    MAX_BLOCK_SIZE = 1024  # low enough that the lists in tests have several blocks

ctypedef struct Postings:  # all posting lists of an index
    const int64_t* _starts
    const int32_t* _docs
    const uint8_t* _weights
    int _weight_bytes

ctypedef struct Cursor:  # the postings of one list that are left to read. A copy reads them again
    int64_t _at
    int64_t _stop

ctypedef struct Block:  # consecutive postings of one list, by ascending document
    int64_t size
    const int32_t* docs
    const uint8_t* _weights
    int _weight_bytes


cdef inline Postings postings_of(postings) except *:
    """Pointers into a `Postings` of postings.py, which the caller keeps alive."""
    cdef const int64_t[::1] starts = postings._starts
    cdef const int32_t[::1] docs = postings._docs
    cdef const uint8_t[::1] weights = postings._weights.view("u1")
    return Postings(&starts[0], &docs[0], &weights[0], postings._weights.itemsize)


cdef inline Cursor open_list(Postings postings, int64_t term) noexcept nogil:
    return Cursor(postings._starts[term], postings._starts[term + 1])


cdef inline Cursor open_at(Postings postings, int64_t term, int64_t doc) noexcept nogil:
    """A cursor on a term's postings from the document `doc` on."""
    cdef Cursor cursor = open_list(postings, term)
    if doc:
        cursor._at = first_at_least(postings._docs, cursor._at, cursor._stop, doc)
    return cursor


cdef inline Cursor open_part(Postings postings, int64_t term, int64_t skipped, int64_t size) noexcept nogil:
    """A cursor on `size` of a term's postings, after its first `skipped`."""
    cdef int64_t start = postings._starts[term] + skipped
    return Cursor(start, start + size)


cdef inline int64_t postings_left(Cursor cursor) noexcept nogil:
    return cursor._stop - cursor._at


cdef inline Cursor advance(Cursor* cursor, int64_t count) noexcept nogil:
    """Move a cursor past `count` of the postings that it has left, and return a cursor on those."""
    cursor._at += count
    return Cursor(cursor._at - count, cursor._at)


cdef inline bint next_block(Postings postings, Cursor* cursor, Block* block) noexcept nogil:
    """Put a cursor's next postings in `block`, and move the cursor past them. Returns False if none were left."""
    block.size = min(postings_left(cursor[0]), <int64_t>MAX_BLOCK_SIZE)
    block.docs = postings._docs + cursor._at
    block._weights = postings._weights + cursor._at * postings._weight_bytes
    block._weight_bytes = postings._weight_bytes
    cursor._at += block.size
    return block.size > 0


cdef inline int32_t weight_at(const Block* block, int64_t i) noexcept nogil:
    return _weight(block._weights, block._weight_bytes, i)


cdef inline int32_t _weight(const uint8_t* weights, int weight_bytes, int64_t at) noexcept nogil:
    if weight_bytes == sizeof(int32_t):
        return (<const int32_t*>weights)[at]
    return (<const uint16_t*>weights)[at]


cdef inline int32_t find_weight(Postings postings, int64_t term, int32_t doc) noexcept nogil:
    """A term's weight in one document, or 0 if it has no posting there."""
    cdef Cursor cursor = open_at(postings, term, doc)
    cdef Block block
    return weight_at(&block, 0) if next_block(postings, &cursor, &block) and block.docs[0] == doc else 0


cdef inline float posting_score(float query_weight, int32_t document_weight) noexcept nogil:
    """What a posting adds to an impact score."""
    return query_weight * <float>document_weight
