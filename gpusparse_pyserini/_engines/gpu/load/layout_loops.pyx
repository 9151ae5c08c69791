"""The passes over a shard's postings that the host makes to size its layout."""

from libc.stdint cimport INT32_MAX, int16_t, int64_t, uint64_t
from libc.stdlib cimport qsort

import numpy as np

from ...._index.postings cimport Block, Cursor, Postings, next_block, open_part, postings_of

from ..kernels import formats

cdef int32_t LANES = formats.LANES, COLUMNS = formats.COLUMNS

cdef enum:
    RECIPROCAL_BITS = 40  # enough to divide a document of 24 bits by up to 2**16 tiles exactly


cdef class SublistCounter:
    """Finds the sizes of the sublists of a shard's lists. Each thread needs its own."""

    cdef object _reader  # keeps `_postings` valid
    cdef Postings _postings
    cdef int32_t _first_doc, _tiles
    cdef int32_t[::1] _counts  # of the current list's postings, by tile; all 0 between lists
    cdef int32_t[::1] _used  # the tiles that have any

    def __init__(self, postings, int32_t first_doc, int32_t tiles):
        self._reader, self._postings, self._first_doc, self._tiles = postings, postings_of(postings), first_doc, tiles
        self._counts, self._used = np.zeros((2, tiles + 1), np.int32)

    def count_packets(self, List[::1] lists, int64_t sparse_lists, int32_t[::1] sizes):
        """Set each list's `chunks`, and add the packets of each of its sublists to their position in `sizes`."""
        cdef int64_t number, at
        cdef int32_t tile, packets, longest
        with nogil:
            for number in range(lists.shape[0]):
                longest = 0
                for at in range(self._count(lists[number])):
                    tile = self._used[at]
                    packets = self._take_packets(tile)
                    sizes[lists[number].sublist + (0 if lists[number].sublist < sparse_lists else tile)] += packets
                    longest = max(longest, packets)
                lists[number].chunks = (longest + LANES - 1) // LANES

    def write_tiles(self, const List[::1] lists, int16_t[::1] packet_tiles):
        """Write the tile of each packet of these lists, which lie end to end."""
        cdef int64_t number, at, used, written = 0
        with nogil:
            for number in range(lists.shape[0]):
                used = self._count(lists[number])
                qsort(&self._used[0], used, sizeof(int32_t), _ascending)
                for at in range(used):
                    for _ in range(self._take_packets(self._used[at])):
                        packet_tiles[written] = self._used[at]
                        written += 1

    cdef int64_t _count(self, List entry) noexcept nogil:
        """Fill `_counts` and `_used` for a list, and return how many tiles it uses."""
        cdef Postings postings = self._postings
        cdef int32_t* counts = &self._counts[0]
        cdef uint64_t doc, tile, first_doc = self._first_doc, tiles = self._tiles
        cdef uint64_t reciprocal = (1ULL << RECIPROCAL_BITS) // tiles + 1
        cdef int64_t i, used = 0
        cdef bint is_short = entry.size < self._tiles  # millions of these cannot each scan all tiles
        cdef Cursor cursor = open_part(postings, entry.term, entry.skipped, entry.size)
        cdef Block block
        while next_block(postings, &cursor, &block):
            for i in range(block.size):
                doc = block.docs[i] - first_doc
                tile = doc - (doc * reciprocal >> RECIPROCAL_BITS) * tiles
                if is_short:
                    self._used[used] = tile
                    used += counts[tile] == 0
                counts[tile] += 1
        if not is_short:
            for tile in range(tiles):
                self._used[used] = tile
                used += counts[tile] != 0
        return used

    cdef inline int32_t _take_packets(self, int32_t tile) noexcept nogil:
        cdef int32_t count = self._counts[tile]
        self._counts[tile] = 0
        return (count + COLUMNS - 1) // COLUMNS


cdef int _ascending(const void* left, const void* right) noexcept nogil:
    return (<const int32_t*>left)[0] - (<const int32_t*>right)[0]


def accumulate(int32_t[::1] sizes):
    """Replace sizes with their running total. Raises OverflowError if that does not fit."""
    cdef int64_t at, total = 0
    with nogil:
        for at in range(sizes.shape[0]):
            total += sizes[at]
            sizes[at] = <int32_t>total
    if total > INT32_MAX:
        raise OverflowError("a shard has too many postings for 32-bit offsets")
