"""The passes over a shard's postings that the host makes to size its layout."""

from libc.stdint cimport INT32_MAX, int16_t, int64_t
from libc.stdlib cimport qsort

import numpy as np

from ...._index.segments.postings cimport (
    BLOCK_SIZE, Block, Cursor, Postings, new_block, next_block, open_at, postings_of
)
from ...._util.loops cimport vectorised

from ..kernels import formats

cdef int32_t LANES = formats.LANES, COLUMNS = formats.COLUMNS

ctypedef struct Tally:
    int32_t* counts
    int32_t* used
    int64_t used_count
    int32_t tiles


cdef class SublistCounter:
    """Finds the sizes of the sublists of a shard's lists. Each thread needs its own."""

    cdef object _reader  # keeps `_postings` valid
    cdef Postings _postings
    cdef int32_t _first_doc, _stop_doc, _tiles
    cdef int32_t[::1] _counts  # of the current list's postings, by tile; all 0 between lists
    cdef int32_t[::1] _used  # the tiles that have any

    def __init__(self, postings, docs, int32_t tiles):
        self._reader, self._postings = postings, postings_of(postings)
        self._first_doc, self._stop_doc, self._tiles = docs.start, docs.stop, tiles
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
        cdef Cursor cursor = open_at(self._postings, entry.term, self._first_doc)
        cdef Tally tally = Tally(&self._counts[0], &self._used[0], 0, self._tiles)
        _count_tiles(self._postings, cursor, self._first_doc, self._stop_doc, entry.size < self._tiles, &tally)
        return tally.used_count

    cdef inline int32_t _take_packets(self, int32_t tile) noexcept nogil:
        cdef int32_t count = self._counts[tile]
        self._counts[tile] = 0
        return (count + COLUMNS - 1) // COLUMNS


cdef vectorised _count_tiles(
    Postings postings, Cursor cursor, int32_t first_doc, int32_t stop_doc, bint is_short, Tally* tally
) noexcept nogil:
    """A list that `is_short` notes its tiles as it goes, since millions of those cannot each scan all tiles."""
    cdef int32_t[BLOCK_SIZE] own_tiles
    cdef int32_t doc, tile, tiles = tally.tiles
    cdef int32_t* counts = tally.counts
    cdef double reciprocal = 1.0 / tiles
    cdef int64_t i, used = 0
    cdef Block block
    new_block(&block, False)
    while next_block(postings, &cursor, &block, stop_doc):
        for i in range(block.size):  # in vectors, which cannot divide integers
            doc = block.docs[i] - first_doc
            own_tiles[i] = doc - <int32_t>((doc + 0.5) * reciprocal) * tiles
        for i in range(block.size):
            if is_short:
                tally.used[used] = own_tiles[i]
                used += counts[own_tiles[i]] == 0
            counts[own_tiles[i]] += 1
    for tile in range(0 if is_short else tiles):
        tally.used[used] = tile
        used += counts[tile] != 0
    tally.used_count = used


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
