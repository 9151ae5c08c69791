"""How compiled loops read a segment's posting lists: open a cursor on a term, and take one block after another.

    cdef Cursor cursor = open_list(postings, term)
    cdef Block block
    new_block(&block)
    while next_block(postings, &cursor, &block):
        for i in range(block.size):
            use(block.docs[i], block.weights[i])

Names that start with an underscore belong to the format, and only `_index` uses them.
"""

from libc.stdint cimport INT32_MAX, int32_t, int64_t, uint8_t, uint16_t

from ..._util.loops cimport first_at_least, prefetch

cdef extern from "gpusparse_pyserini/_index/segments/blocks.h":
    void _unpack "unpack"(const uint8_t* data, int width, int count, bint sums, int total, int32_t* out) noexcept nogil
    int32_t _number_at "number_at"(const uint8_t* data, int width, int place) noexcept nogil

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
    bint _wants_weights
    bint _has_weights
    int64_t _number  # of the block that is unpacked, which need not be unpacked again
    int32_t[BLOCK_SIZE] _docs
    int32_t[BLOCK_SIZE] _weights

ctypedef struct Peak:  # of a block, from which its scores can be bounded
    int32_t largest_weight
    uint8_t smallest_norm

ctypedef struct Peaks:
    const void* _weights
    bint _is_narrow  # whether those are uint16, and not int32
    const uint8_t* _norms
    bint _has_norms


cdef inline Postings postings_of(postings) except *:
    """Pointers into a `Postings` of postings.py, which the caller keeps alive."""
    cdef const int64_t[::1] starts = postings._starts, first_blocks = postings._first_blocks
    cdef const int64_t[::1] offsets = postings._offsets
    cdef const int32_t[::1] last_docs = postings._blocks.last_docs
    cdef const uint8_t[::1] widths = postings._blocks.widths, data = postings._blocks.data
    return Postings(&starts[0], &first_blocks[0], &offsets[0], &last_docs[0], &widths[0], &data[0])


cdef inline Peaks peaks_of(segment) except *:
    """Pointers into a Segment, which the caller keeps alive."""
    largest = segment.postings._blocks.largest_weights
    cdef const uint8_t[::1] weights = largest.view("u1"), norms = segment.arrays["block_smallest_norms"]
    return Peaks(&weights[0], largest.itemsize == sizeof(uint16_t), &norms[0], norms.shape[0] > 0)


cdef inline Peak peak_at(Peaks peaks, Cursor cursor) noexcept nogil:
    """Of the block that a cursor is in."""
    cdef int64_t at = cursor._block
    cdef int32_t weight = (<uint16_t*>peaks._weights)[at] if peaks._is_narrow else (<int32_t*>peaks._weights)[at]
    return Peak(weight, peaks._norms[at] if peaks._has_norms else 0)


cdef inline void new_block(Block* block, bint wants_weights=True) noexcept nogil:
    """Prepare a block for the lists of one segment."""
    block._wants_weights, block._number = wants_weights, -1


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
    cdef int64_t start = 0, end = min(cursor._left, <int32_t>BLOCK_SIZE)
    _unpack_block(postings, cursor[0], block)
    if cursor.doc > cursor._before + 1:
        start = _count_below(block, cursor.doc)
    if postings._last_docs[cursor._block] < stop:
        skip_block(postings, cursor)
    else:
        end = _count_below(block, stop)
        cursor.doc = block._docs[end]
    block.docs, block.weights, block.size = block._docs + start, block._weights + start, end - start
    return end > start


cdef inline void skip_block(Postings postings, Cursor* cursor, int64_t stop=INT32_MAX) noexcept nogil:
    """Move a cursor that has postings left to the end of its block, or to the document `stop` if that is sooner."""
    if postings._last_docs[cursor._block] >= stop:
        cursor.doc = stop
        return
    cursor._before = postings._last_docs[cursor._block]
    cursor._block += 1
    cursor._left -= min(cursor._left, <int32_t>BLOCK_SIZE)
    cursor.doc = cursor._before + 1 if cursor._left else INT32_MAX


cdef inline void skip_to(Postings postings, Cursor* cursor, int64_t doc) noexcept nogil:
    while cursor.doc < doc:
        skip_block(postings, cursor, doc)


cdef inline int64_t postings_left(Cursor cursor) noexcept nogil:
    """From the start of its block."""
    return cursor._left


cdef inline int32_t weight_at(Postings postings, Cursor cursor, Block* block) noexcept nogil:
    """The weight in the document that a cursor is at, or 0 if the list has no posting there."""
    _unpack_docs(postings, cursor, block)
    cdef int64_t place = _count_below(block, cursor.doc)
    if block._docs[place] != cursor.doc:
        return 0
    return _number_at(_weights_of(postings, cursor), postings._widths[2 * cursor._block + 1], place)


cdef inline void _unpack_block(Postings postings, Cursor cursor, Block* block) noexcept nogil:
    cdef int size = min(cursor._left, <int32_t>BLOCK_SIZE)
    _unpack_docs(postings, cursor, block)
    if block._wants_weights and not block._has_weights:
        _unpack(_weights_of(postings, cursor), postings._widths[2 * cursor._block + 1], size, False, 0, block._weights)
        block._has_weights = True


cdef inline void _unpack_docs(Postings postings, Cursor cursor, Block* block) noexcept nogil:
    if block._number == cursor._block:
        return
    cdef const uint8_t* data = postings._bytes + postings._offsets[cursor._block]
    cdef int place, size = min(cursor._left, <int32_t>BLOCK_SIZE)
    _unpack(data, postings._widths[2 * cursor._block], size, True, cursor._before, block._docs)
    for place in range(size, BLOCK_SIZE):
        block._docs[place] = INT32_MAX
    block._number, block._has_weights = cursor._block, False


cdef inline const uint8_t* _weights_of(Postings postings, Cursor cursor) noexcept nogil:
    cdef int64_t gap_bytes = _bytes_for(min(cursor._left, <int32_t>BLOCK_SIZE), postings._widths[2 * cursor._block])
    return postings._bytes + postings._offsets[cursor._block] + gap_bytes


cdef inline void prefetch_records(Postings postings, Cursor cursor) noexcept nogil:
    """For a loop over many cursors. Call this well before `prefetch_block`, and that well before `next_block`."""
    prefetch(postings._offsets + cursor._block)
    prefetch(postings._last_docs + cursor._block)
    prefetch(postings._widths + 2 * cursor._block)


cdef inline void prefetch_block(Postings postings, Cursor cursor) noexcept nogil:
    cdef int line
    for line in range(5):
        prefetch(postings._bytes + postings._offsets[cursor._block] + 64 * line)


cdef inline int64_t _count_below(Block* block, int32_t doc) noexcept nogil:
    """For a document up to the block's last. It has no branch, since none could be predicted."""
    cdef const int32_t* docs = block._docs
    cdef int32_t i, first = 32 * ((docs[31] < doc) + (docs[63] < doc) + (docs[95] < doc)), count = 0
    docs += first
    for i in range(32):
        count += docs[i] < doc
    return first + count


cdef inline int64_t _bytes_for(int64_t count, int64_t width) noexcept nogil:
    return (count * width + 7) >> 3


cdef inline int32_t find_weight(Postings postings, int64_t term, int32_t doc) noexcept nogil:
    """A term's weight in one document, or 0 if it has no posting there."""
    cdef Cursor cursor = open_at(postings, term, doc)
    cdef Block block
    new_block(&block)
    return weight_at(postings, cursor, &block) if cursor.doc == doc else 0


cdef inline bint is_set(const uint8_t* bits, int64_t doc) noexcept nogil:
    """Read a bit of what `bits_for`, in `_util/arrays.py`, makes."""
    return bits[doc >> 3] >> (doc & 7) & 1


cdef inline float posting_score(float query_weight, int32_t document_weight) noexcept nogil:
    """What a posting adds to an impact score."""
    return query_weight * <float>document_weight
