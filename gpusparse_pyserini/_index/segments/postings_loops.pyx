"""The compiled part of postings.py. Each `reader` is a Postings, and each `bounds` a (start, stop) range."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

import numpy as np

from ..._util.loops cimport vectorised
from .postings cimport (
    BLOCK_SIZE, Block, Cursor, Postings, _bytes_for, _unpack_block, list_size, new_block, next_block, open_at,
    open_list, postings_of
)

cdef extern from *:
    int leading_zeros "__builtin_clzll"(uint64_t bits) noexcept nogil

cdef enum:
    WIDEST = 31  # bits

ctypedef fused Length:
    uint8_t
    uint16_t
    uint32_t

ctypedef struct Check:
    const void* largest_weights
    int weight_bytes
    int64_t doc_count
    uint32_t key
    uint32_t hashes
    bint is_sound

ctypedef struct Walk:  # a point in a PackedStretch
    int64_t number  # of a list's part
    int64_t passed  # that part's postings before it
    int64_t place  # the stretch's postings before it
    int64_t blocks  # and their blocks
    int64_t size  # and the bytes of those

ctypedef struct Record:  # as postings.py describes it
    int32_t first_byte
    int32_t doc_before
    int32_t shape
    int32_t first_place
    int32_t wanted


def pack(const int64_t[::1] sizes, const int32_t[:] docs, const int32_t[:] weights, int64_t block_count):
    """The arrays of Blocks, and each list's sum of weights."""
    arrays = (
        np.empty(8 * docs.shape[0] + 8, np.uint8),
        np.empty(2 * block_count, np.uint8),
        np.empty(block_count, np.int32),
        np.empty(block_count, np.int32),
        np.zeros(sizes.shape[0], np.int64),
    )
    cdef uint8_t[::1] data = arrays[0], widths = arrays[1]
    cdef int32_t[::1] last_docs = arrays[2], largest_weights = arrays[3]
    cdef int64_t[::1] sums = arrays[4]
    cdef uint32_t[BLOCK_SIZE] gaps, values
    cdef int64_t term, i, count, before, gap, weight, stop, total, largest, at = 0, block = 0, signs = 0
    cdef uint8_t* end = &data[0]
    with nogil:
        for term in range(sizes.shape[0]):
            before, stop = -1, at + sizes[term]
            while at < stop:
                count, total, largest = min(stop - at, <int64_t>BLOCK_SIZE), 0, 0
                for i in range(count):
                    gap, weight = docs[at + i] - before - 1, weights[at + i]
                    gaps[i], values[i], before = gap, weight - 1, docs[at + i]
                    signs |= gap | weight - 1
                    total, largest = total + weight, max(largest, weight)
                end = _pack_numbers(gaps, count, &widths[2 * block], end)
                end = _pack_numbers(values, count, &widths[2 * block + 1], end)
                last_docs[block], largest_weights[block] = before, largest
                sums[term] += total
                at, block = at + count, block + 1
    if signs < 0:
        raise ValueError("a list's documents do not ascend, or a weight is below 1")
    return arrays[0][: end - &data[0]], *arrays[1:]


cdef inline uint8_t* _pack_numbers(const uint32_t* numbers, int64_t count, uint8_t* width, uint8_t* out) noexcept nogil:
    """Write some numbers at the least width that holds them, and return their end. It writes 8 bytes at a time."""
    cdef uint32_t any_bits = 0
    cdef uint64_t waiting = 0
    cdef int64_t i, bits, used = 0
    for i in range(count):
        any_bits |= numbers[i]
    width[0] = bits = 64 - leading_zeros(any_bits) if any_bits else 0
    for i in range(count):
        waiting |= <uint64_t>numbers[i] << used
        used += bits
        memcpy(out, &waiting, sizeof(waiting))
        out += used >> 3
        waiting >>= used & ~7
        used &= 7
    return out + (used > 0)


def block_offsets(const int64_t[::1] starts, const uint8_t[::1] widths):
    """The int64 [blocks + 1] offsets of the blocks' bytes."""
    offsets = np.empty(widths.shape[0] // 2 + 1, np.int64)
    cdef int64_t[::1] out = offsets
    cdef int64_t term, left, count, block = 0, total = 0
    with nogil:
        for term in range(starts.shape[0] - 1):
            left = starts[term + 1] - starts[term]
            while left > 0 and block < out.shape[0] - 1:
                out[block], count = total, min(left, <int64_t>BLOCK_SIZE)
                total += _bytes_for(count, widths[2 * block]) + _bytes_for(count, widths[2 * block + 1])
                left, block = left - count, block + 1
        out[block] = total
    return offsets


def check_blocks(reader, uint32_t key, bounds):
    """The sum of the hashes of some terms' documents, or -1 if a block does not have its last document or weight."""
    cdef Postings postings = postings_of(reader)
    cdef const uint8_t[::1] weights = reader._blocks.largest_weights.view(np.uint8)
    cdef Check check = Check(&weights[0], reader._blocks.largest_weights.itemsize, reader.doc_count, key, 0, True)
    cdef int64_t term, first_term = bounds[0], stop_term = bounds[1]
    with nogil:
        for term in range(first_term, stop_term):
            _check_list(postings, term, &check)
    return <int64_t>check.hashes if check.is_sound else -1


cdef vectorised _check_list(Postings postings, int64_t term, Check* check) noexcept nogil:
    """A gap is at most 2**31, so the first document that overflows is negative."""
    cdef int64_t i, expected
    cdef uint32_t largest, hashes = 0, key = check.key
    cdef int32_t signs = 0
    cdef Cursor cursor = open_list(postings, term)
    cdef Block block
    new_block(&block)
    while cursor._left and check.is_sound:
        if max(postings._widths[2 * cursor._block], postings._widths[2 * cursor._block + 1]) > WIDEST:
            check.is_sound = False
            return
        _unpack_block(postings, cursor, &block)
        block.size, largest = min(cursor._left, <int32_t>BLOCK_SIZE), 0
        for i in range(block.size):
            largest, signs = max(largest, <uint32_t>block._weights[i]), signs | block._docs[i]
            hashes += _hash(block._docs[i], key)
        if check.weight_bytes == sizeof(int32_t):
            expected = (<const int32_t*>check.largest_weights)[cursor._block]
        else:
            expected = (<const uint16_t*>check.largest_weights)[cursor._block]
        cursor._before = block._docs[block.size - 1]
        check.is_sound = signs >= 0 and largest == expected
        check.is_sound &= cursor._before == postings._last_docs[cursor._block] and cursor._before < check.doc_count
        cursor._block += 1
        cursor._left -= block.size
    check.hashes += hashes


def hash_rows(const Length[::1] lengths, uint32_t key):
    """The sum of `check_blocks`, modulo 2**32, if the documents have these numbers of postings."""
    cdef uint32_t total = 0
    cdef int64_t doc
    with nogil:
        for doc in range(lengths.shape[0]):
            total += lengths[doc] * _hash(doc, key)
    return total


cdef inline uint32_t _hash(uint32_t doc, uint32_t key) noexcept nogil:
    cdef uint32_t mixed = (doc ^ key) * 0x2C1B3C6DU
    mixed = (mixed ^ mixed >> 15) * (key | 1U)
    return mixed ^ mixed >> 13


def find_parts(reader, docs, parts, bounds):
    """Fill the ListParts of a range of documents, for some terms."""
    cdef Postings postings = postings_of(reader)
    cdef int32_t[::1] skipped = parts.skipped, sizes = parts.sizes
    cdef int64_t term, first_term = bounds[0], stop_term = bounds[1], first_doc = docs.start, stop_doc = docs.stop
    with nogil:
        for term in range(first_term, stop_term):
            skipped[term] = _postings_before(postings, term, first_doc) if first_doc else 0
            sizes[term] = _postings_before(postings, term, stop_doc) - skipped[term]


cdef int64_t _postings_before(Postings postings, int64_t term, int64_t doc) noexcept nogil:
    cdef Cursor cursor = open_at(postings, term, doc)
    cdef int64_t in_earlier_blocks = list_size(postings, term) - max(cursor._left, 0)
    cdef Block block
    new_block(&block, False)
    return in_earlier_blocks + (block.docs - block._docs if next_block(postings, &cursor, &block) else 0)


def find_smallest_norms(reader, const uint8_t[::1] norms, uint8_t[::1] smallest, bounds):
    cdef Postings postings = postings_of(reader)
    cdef int64_t term, i, first_term = bounds[0], stop_term = bounds[1]
    cdef uint8_t norm
    cdef Cursor cursor
    cdef Block block
    new_block(&block, False)
    with nogil:
        for term in range(first_term, stop_term):
            cursor = open_list(postings, term)
            while next_block(postings, &cursor, &block):
                norm = 255
                for i in range(block.size):
                    norm = min(norm, norms[block.docs[i]])
                smallest[block._number] = norm


def cut_tasks(reader, const int32_t[:] terms, const int32_t[:] skipped, const int32_t[:] sizes, int64_t most, stretch):
    """The int64 [tasks + 1] Walks at which the tasks of a PackedStretch start, and at which the last ends."""
    cdef Postings postings = postings_of(reader)
    cdef Walk walk = Walk(0, stretch.start, 0, 0, 0)
    cdef int64_t cost, count = len(stretch)
    while walk.passed >= sizes[walk.number]:
        walk.number, walk.passed = walk.number + 1, walk.passed - sizes[walk.number]
    tasks = []
    while True:
        tasks.append((walk.number, walk.passed, walk.place, walk.blocks, walk.size))
        if walk.place == count:
            return np.array(tasks, np.int64)
        cost = walk.blocks * sizeof(Record) + walk.size + most
        while walk.place < count and walk.blocks * <int64_t>sizeof(Record) + walk.size < cost:
            _step(postings, terms[walk.number], skipped[walk.number], sizes[walk.number], most, count, &walk)


def copy_packed(
    reader,
    const int32_t[:] terms,
    const int32_t[:] skipped,
    const int32_t[:] sizes,
    int64_t most,
    const int64_t[:, ::1] tasks,
    int32_t[:, ::1] records,
    uint8_t[::1] data,
    bounds,
):
    """`PackedStretch.copy` for a (start, stop) range of these tasks."""
    cdef Postings postings = postings_of(reader)
    cdef const Walk* walks = <const Walk*>&tasks[0, 0]
    cdef Walk before, walk = walks[<int64_t>bounds[0]]
    cdef int64_t term, number, block, passed, place, count, shift, stop = walks[<int64_t>bounds[1]].place
    with nogil:
        while walk.place < stop:
            before, term, passed = walk, terms[walk.number], skipped[walk.number] + walk.passed
            block = _step(postings, term, skipped[walk.number], sizes[walk.number], most, stop, &walk)
            memcpy(&data[before.size - walks.size], postings._bytes + postings._offsets[block], walk.size - before.size)
            shift = before.size - walks.size - postings._offsets[block]
            place, passed = before.place - passed % BLOCK_SIZE, passed - passed % BLOCK_SIZE
            for number in range(before.blocks - walks.blocks, walk.blocks - walks.blocks):
                count = min(list_size(postings, term) - passed, <int64_t>BLOCK_SIZE)
                (<Record*>&records[0, 0])[number] = Record(
                    postings._offsets[block] + shift,
                    postings._last_docs[block - 1] if passed else -1,
                    postings._widths[2 * block] | postings._widths[2 * block + 1] << 8 | count << 16,
                    place,
                    max(before.place - place, 0) | min(walk.place - place, count) << 8,
                )
                passed, place, block = passed + BLOCK_SIZE, place + BLOCK_SIZE, block + 1


cdef inline int64_t _step(
    Postings postings, int64_t term, int64_t skipped, int64_t size, int64_t most, int64_t stop, Walk* walk
) noexcept nogil:
    """Move past up to `most` postings of the current part, before the place `stop`. Returns their first block."""
    cdef int64_t count = min(size - walk.passed, most, stop - walk.place), start = skipped + walk.passed
    cdef int64_t first = postings._first_blocks[term] + start // BLOCK_SIZE
    cdef int64_t last = postings._first_blocks[term] + (start + count + BLOCK_SIZE - 1) // BLOCK_SIZE
    walk.passed, walk.place = walk.passed + count, walk.place + count
    walk.blocks, walk.size = walk.blocks + last - first, walk.size + postings._offsets[last] - postings._offsets[first]
    if walk.passed == size:
        walk.number, walk.passed = walk.number + 1, 0
    return first
