"""How compiled loops read a segment's posting lists: open a cursor on a term, and take one block after another.

    cdef Cursor cursor = open_list(postings, term)
    cdef Block block
    new_block(&block)
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            use(block.docs[i], block.weights[i])

Names that start with an underscore belong to the format, and only `_index` uses them.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t

from ..._util.loops cimport first_at_least, prefetch

cdef extern from "gpusparse_pyserini/_index/segments/blocks.h":
    void _unpack "unpack"(const uint8_t* data, int width, int count, bint sums, int total, int32_t* out) noexcept nogil

cdef enum:
    BLOCK_SIZE = 128

ctypedef struct Postings:
    const int64_t* _starts  # by term, in postings
    const int64_t* _first_blocks  # by term
    const int64_t* _offsets  # by block, in `_bytes`
    const int32_t* _last_docs  # by block
    const uint8_t* _widths  # two for each block
    const uint8_t* _bytes

ctypedef struct Cursor:  # the postings of one list that are left to read
    int64_t _block
    int32_t _left  # postings, from the start of that block
    int32_t _before  # the last document of the block before, or -1
    int32_t doc  # no posting is left before this document. INT32_MAX if none is left at all

ctypedef struct Block:  # consecutive postings of one list, by ascending document
    int64_t size
    const int32_t* docs
    const int32_t* weights
    bint _has_weights
    int64_t _number  # of the block that is unpacked, which need not be unpacked again
    int32_t[BLOCK_SIZE] _docs
    int32_t[BLOCK_SIZE] _weights


cdef inline Postings postings_of(postings) except *:
    """Pointers into a `Postings` of postings.py, which the caller keeps alive."""
    cdef const int64_t[::1] starts = postings._starts, first_blocks = postings._first_blocks
    cdef const int64_t[::1] offsets = postings._offsets
    cdef const int32_t[::1] last_docs = postings._blocks.last_docs
    cdef const uint8_t[::1] widths = postings._blocks.widths, data = postings._blocks.data
    return Postings(&starts[0], &first_blocks[0], &offsets[0], &last_docs[0], &widths[0], &data[0])


cdef inline void new_block(Block* block, bint has_weights=True) noexcept nogil:
    """Prepare a block for the lists of one segment."""
    block._has_weights, block._number = has_weights, -1


cdef inline int64_t list_size(Postings postings, int64_t term) noexcept nogil:
    return postings._starts[term + 1] - postings._starts[term]


cdef inline Cursor open_list(Postings postings, int64_t term) noexcept nogil:
    return open_at(postings, term, 0)


cdef inline Cursor open_at(Postings postings, int64_t term, int64_t doc) noexcept nogil:
    """A cursor on a term's postings from the document `doc` on."""
    cdef int64_t first = postings._first_blocks[term], block = first
    if doc:
        block = first_at_least(postings._last_docs, first, postings._first_blocks[term + 1], doc)
    cdef int64_t left = list_size(postings, term) - (block - first) * BLOCK_SIZE
    return Cursor(block, left, postings._last_docs[block - 1] if block > first else -1, doc if left > 0 else INT32_MAX)


cdef inline bint next_block(Postings postings, Cursor* cursor, Block* block, int64_t stop=INT32_MAX) noexcept nogil:
    """Put a cursor's next postings before the document `stop` in `block`, and move the cursor past them.

    Returns False if there were none.
    """
    if cursor.doc >= stop:
        return False
    cdef int64_t start = 0, size = min(cursor._left, <int32_t>BLOCK_SIZE), end = size
    if block._number != cursor._block:
        _unpack_block(postings, cursor[0], block)
    if cursor.doc > cursor._before + 1:
        start = _count_below(block._docs, size, cursor.doc)
    if postings._last_docs[cursor._block] < stop:
        cursor._before = postings._last_docs[cursor._block]
        cursor._block += 1
        cursor._left -= size
        cursor.doc = cursor._before + 1 if cursor._left else INT32_MAX
    else:
        end = _count_below(block._docs, size, stop)
        cursor.doc = block._docs[end]
    block.docs, block.weights, block.size = block._docs + start, block._weights + start, end - start
    return end > start


cdef inline void _unpack_block(Postings postings, Cursor cursor, Block* block) noexcept nogil:
    cdef const uint8_t* data = postings._bytes + postings._offsets[cursor._block]
    cdef const uint8_t* widths = postings._widths + 2 * cursor._block
    cdef int size = min(cursor._left, <int32_t>BLOCK_SIZE)
    block._number = cursor._block
    _unpack(data, widths[0], size, True, cursor._before, block._docs)
    if block._has_weights:
        _unpack(data + _bytes_for(size, widths[0]), widths[1], size, False, 0, block._weights)


cdef inline void prefetch_records(Postings postings, Cursor cursor) noexcept nogil:
    """For a loop over many cursors. Call this well before `prefetch_block`, and that well before `next_block`."""
    prefetch(postings._offsets + cursor._block)
    prefetch(postings._last_docs + cursor._block)
    prefetch(postings._widths + 2 * cursor._block)


cdef inline void prefetch_block(Postings postings, Cursor cursor) noexcept nogil:
    cdef int line
    for line in range(5):
        prefetch(postings._bytes + postings._offsets[cursor._block] + 64 * line)


cdef inline int64_t _count_below(const int32_t* docs, int64_t size, int32_t doc) noexcept nogil:
    """Comparing all, in vectors, is quicker than a binary search."""
    cdef int32_t i, count = 0
    for i in range(size):
        count += docs[i] < doc
    return count


cdef inline int64_t _bytes_for(int64_t count, int64_t width) noexcept nogil:
    return (count * width + 7) >> 3


cdef inline int32_t find_weight(Postings postings, int64_t term, int32_t doc) noexcept nogil:
    """A term's weight in one document, or 0 if it has no posting there."""
    cdef Cursor cursor = open_at(postings, term, doc)
    cdef Block block
    new_block(&block)
    return block.weights[0] if next_block(postings, &cursor, &block, doc + 1) else 0


cdef inline bint is_set(const uint8_t* bits, int64_t doc) noexcept nogil:
    """Read a bit of what `bits_for`, in `_util/arrays.py`, makes."""
    return bits[doc >> 3] >> (doc & 7) & 1


cdef inline float posting_score(float query_weight, int32_t document_weight) noexcept nogil:
    """What a posting adds to an impact score."""
    return query_weight * <float>document_weight
