"""The request: a batch of queries as the int32 array that the kernels of one attempt read.

It has a header about itself, a header for each query, the queries' entries, and the documents that their filters list.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ..._core.keys_loops cimport bits_of, key_score

cpdef enum:
    HEADER = 10
    # In the first header:
    QUERY_COUNT = 0
    PIECE_COUNT = 1  # of the queries on their own. Those of groups follow, and raise it
    # In a query's header:
    FIRST_ENTRY = 0  # its place in the request
    ENTRY_COUNT = 1
    FIRST_PIECE = 2
    SEARCH_STEPS = 3  # of a binary search in its longest sparse list
    FLOOR = 4  # the float32 bits of a score below which no document need be found
    TABLE_START = 5  # of its table in lookup.py
    HASH_BITS = 6
    FIRST_LISTED = 7  # the place in the request of the documents that its filter lists
    LISTED_COUNT = 8
    FILTER_ROW = 9  # among the filters' bits, or -1

    # An entry is one of a query's terms that the shard has, with the term's row of `Layout.terms`.
    ENTRY = 7
    TERM = 0
    WEIGHT = 1  # its float32 bits
    SEGMENT = 2
    PIECES = 3
    MAX_WEIGHT = 4
    LENGTH = 5
    RANK = 6

cdef enum:
    FEWEST_HASH_BITS = 10  # so that a usual query's terms seldom collide
    SLOTS_PER_TERM = 8


cdef class Request:
    """A range of a batch's queries, for one shard. `floors` is float32 [the batch's queries]."""

    cdef readonly int64_t queries, length, piece_count, table_length
    cdef int64_t _first_query, _sparse_lists
    cdef const int32_t[:, ::1] _lists, _spans
    cdef const int64_t[::1] _starts
    cdef const int32_t[::1] _terms, _listed
    cdef const float[::1] _weights, _floors
    cdef bint _is_filtered

    def __init__(self, layout, queries, rows, floors, restrictions):
        self._lists, self._sparse_lists = layout.terms, layout.sparse_lists
        self._starts, self._terms, self._weights = queries.starts, queries.terms, queries.weights
        self._floors, self._first_query, self.queries = floors, rows.start, len(rows)
        self.length = (1 + self.queries) * HEADER
        self._is_filtered = restrictions is not None
        if self._is_filtered:
            self._listed, self._spans = restrictions.listed, restrictions.spans
            self.length += self._listed.shape[0]
        cdef int64_t query, at
        for query in range(self._first_query, self._first_query + self.queries):
            for at in range(self._starts[query], self._starts[query + 1]):
                self.piece_count += self._lists[self._terms[at], PIECES - SEGMENT]
            self.length += (self._starts[query + 1] - self._starts[query]) * ENTRY
            self.table_length += _table_length(self._hash_bits(query))

    def write(self, int32_t[::1] out):
        """Write the request into the first `length` places of an int32 array."""
        cdef int64_t row, query, first_listed = (1 + self.queries) * HEADER, entry = first_listed, piece = 0, table = 0
        cdef int32_t* header
        out[<int>QUERY_COUNT], out[<int>PIECE_COUNT] = self.queries, self.piece_count
        if self._is_filtered:
            memcpy(&out[first_listed], &self._listed[0], self._listed.shape[0] * sizeof(int32_t))
            entry += self._listed.shape[0]
        for row in range(self.queries):
            query, header = self._first_query + row, &out[(1 + row) * HEADER]
            header[<int>FIRST_ENTRY], header[<int>FIRST_PIECE], header[<int>TABLE_START] = entry, piece, table
            header[<int>FLOOR], header[<int>HASH_BITS] = bits_of(self._floors[query]), self._hash_bits(query)
            header[<int>FIRST_LISTED], header[<int>LISTED_COUNT], header[<int>FILTER_ROW] = 0, 0, -1
            if self._is_filtered:
                header[<int>FIRST_LISTED] = first_listed + self._spans[row, 0]
                header[<int>LISTED_COUNT], header[<int>FILTER_ROW] = self._spans[row, 1], self._spans[row, 2]
            piece += self._write_entries(query, header, &out[entry])
            entry += header[<int>ENTRY_COUNT] * ENTRY
            table += _table_length(header[<int>HASH_BITS])

    cdef int64_t _write_entries(self, int64_t query, int32_t* header, int32_t* entry) noexcept:
        """Write a query's entries, note them in its header, and return the number of their pieces."""
        cdef int64_t at, count = 0, pieces = 0
        cdef int32_t longest_search = 0
        for at in range(self._starts[query], self._starts[query + 1]):
            entry[<int>TERM], entry[<int>WEIGHT] = self._terms[at], bits_of(self._weights[at])
            memcpy(entry + <int>SEGMENT, &self._lists[self._terms[at], 0], (ENTRY - SEGMENT) * sizeof(int32_t))
            if entry[<int>LENGTH]:
                if entry[<int>SEGMENT] < self._sparse_lists:
                    longest_search = max(longest_search, entry[<int>LENGTH])
                count, pieces, entry = count + 1, pieces + entry[<int>PIECES], entry + <int>ENTRY
        header[<int>ENTRY_COUNT], header[<int>SEARCH_STEPS] = count, _bit_length(longest_search)
        return pieces

    cdef inline int32_t _hash_bits(self, int64_t query) noexcept:
        return max(<int32_t>FEWEST_HASH_BITS, _bit_length((self._starts[query + 1] - self._starts[query]) * SLOTS_PER_TERM))


cdef inline int64_t _table_length(int32_t hash_bits) noexcept:
    """The slots, an eighth more for terms that are pushed past their end, and the marks."""
    return (9 << hash_bits - 3) + 16


cdef inline int32_t _bit_length(int64_t value) noexcept:
    cdef int32_t bits = 0
    while value >> bits:
        bits += 1
    return bits


def unproved(const int64_t[:, ::1] keys, const double[::1] missed, const float[::1] floors):
    """The queries that may have missed a document which is not below both their floor and the last of their keys."""
    cdef Py_ssize_t row
    return [
        row for row in range(keys.shape[0]) if missed[row] >= max(floors[row], key_score(keys[row, keys.shape[1] - 1]))
    ]
