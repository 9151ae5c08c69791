"""The request: a batch of queries as the int32 array that the kernels of one attempt read.

The host sends a header about it, a header for each query, the queries' terms and weights, the documents that their
filters list, and the clauses. `plan_queries` adds the entries after these, and the fields that are marked as planned.
"""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy

from ...._query.keys_loops cimport bits_of, key_score

from ...._query.formula import kind_of

cpdef enum:
    HEADER = 11
    # In the first header:
    QUERY_COUNT = 0
    TERM_COUNT = 1  # of all queries, which is how far each weight lies after its term
    PIECE_COUNT = 2  # planned
    FIRST_CLAUSE = 3  # the place of `TextScoring.clauses`, in ascending order
    CLAUSE_COUNT = 4
    # In a query's header:
    FIRST_TERM = 0  # its place in the request
    OWN_TERMS = 1
    FIRST_ENTRY = 2
    ENTRY_COUNT = 3  # planned
    SEARCH_STEPS = 4  # planned: of a binary search in its longest sparse list
    FLOOR = 5  # the float32 bits of a score below which no document need be found
    TABLE_START = 6  # of its table in lookup.py
    HASH_BITS = 7
    FIRST_LISTED = 8  # the place in the request of the documents that its filter lists
    LISTED_COUNT = 9
    FILTER_ROW = 10  # among the filters' bits, or -1

    # An entry is one of a query's terms that the shard has, with the term's row of `Layout.terms`.
    ENTRY = 7
    TERM = 0
    WEIGHT = 1  # its float32 bits
    SEGMENT = 2
    PIECES = 3
    PEAK = 4  # its float32 bits
    LENGTH = 5
    RANK = 6

cdef enum:
    FEWEST_HASH_BITS = 10  # so that a usual query's terms seldom collide
    SLOTS_PER_TERM = 8


cdef class Request:
    """A range of a batch's queries, for one shard. `floors` is float32 [the batch's queries]."""

    cdef readonly int64_t kind, queries, sent_length, length, piece_count, table_length
    cdef int64_t _first_query, _term_count
    cdef const int64_t[::1] _starts
    cdef const int32_t[::1] _terms, _listed
    cdef const int32_t[:, ::1] _spans
    cdef const float[::1] _weights, _floors
    cdef bint _is_filtered
    cdef list _clauses

    def __init__(self, layout, queries, rows, floors, restrictions):
        self._starts, self._terms, self._weights = queries.starts, queries.terms, queries.weights
        self._floors, self._first_query, self.queries = floors, rows.start, len(rows)
        cdef int64_t query, at, last_query = self._first_query + self.queries
        self._term_count = self._starts[last_query] - self._starts[self._first_query]
        self.sent_length = (1 + self.queries) * HEADER + 2 * self._term_count
        self._is_filtered = restrictions is not None
        if self._is_filtered:
            self._listed, self._spans = restrictions.listed, restrictions.spans
            self.sent_length += self._listed.shape[0]
        self.kind = kind_of(queries.similarity)
        self._clauses = sorted(queries.scoring.clauses) if queries.scoring else []
        self.sent_length += len(self._clauses)
        self.length = self.sent_length + self._term_count * ENTRY
        cdef const int32_t[:, ::1] lists = layout.terms
        for at in range(self._starts[self._first_query], self._starts[last_query]):
            self.piece_count += lists[self._terms[at], PIECES - SEGMENT]
        for query in range(self._first_query, last_query):
            self.table_length += _table_length(self._hash_bits(query))

    def write(self, int32_t[::1] out):
        """Write the first `sent_length` places of an int32 array."""
        cdef int64_t row, query, earlier, table = 0, first = self._starts[self._first_query]
        cdef int64_t first_term = (1 + self.queries) * HEADER, first_listed = first_term + 2 * self._term_count
        cdef int32_t* header
        out[<int>QUERY_COUNT], out[<int>TERM_COUNT], out[<int>PIECE_COUNT] = self.queries, self._term_count, 0
        memcpy(&out[first_term], &self._terms[first], self._term_count * sizeof(int32_t))
        memcpy(&out[first_term + self._term_count], &self._weights[first], self._term_count * sizeof(float))
        if self._is_filtered:
            memcpy(&out[first_listed], &self._listed[0], self._listed.shape[0] * sizeof(int32_t))
        out[<int>FIRST_CLAUSE], out[<int>CLAUSE_COUNT] = self.sent_length - len(self._clauses), len(self._clauses)
        for row in range(len(self._clauses)):
            out[out[<int>FIRST_CLAUSE] + row] = self._clauses[row]
        for row in range(self.queries):
            query, header = self._first_query + row, &out[(1 + row) * HEADER]
            earlier = self._starts[query] - first
            header[<int>FIRST_TERM], header[<int>FIRST_ENTRY] = first_term + earlier, self.sent_length + earlier * ENTRY
            header[<int>OWN_TERMS] = self._starts[query + 1] - self._starts[query]
            header[<int>FLOOR] = bits_of(self._floors[query])
            header[<int>TABLE_START], header[<int>HASH_BITS] = table, self._hash_bits(query)
            header[<int>FIRST_LISTED], header[<int>LISTED_COUNT], header[<int>FILTER_ROW] = 0, 0, -1
            if self._is_filtered:
                header[<int>FIRST_LISTED] = first_listed + self._spans[row, 0]
                header[<int>LISTED_COUNT], header[<int>FILTER_ROW] = self._spans[row, 1], self._spans[row, 2]
            table += _table_length(header[<int>HASH_BITS])

    cdef inline int32_t _hash_bits(self, int64_t query) noexcept:
        cdef int32_t bits = FEWEST_HASH_BITS
        while (self._starts[query + 1] - self._starts[query]) * SLOTS_PER_TERM >> bits:
            bits += 1
        return bits


cdef inline int64_t _table_length(int32_t hash_bits) noexcept:
    """The slots, an eighth more for terms that are pushed past their end, and the marks."""
    return (9 << hash_bits - 3) + 16


def unproved(const int64_t[:, ::1] keys, const double[:] missed, const float[::1] floors):
    """The queries that may have missed a document which is not below both their floor and the last of their keys."""
    cdef Py_ssize_t row
    return [
        row for row in range(keys.shape[0]) if missed[row] >= max(floors[row], key_score(keys[row, keys.shape[1] - 1]))
    ]
