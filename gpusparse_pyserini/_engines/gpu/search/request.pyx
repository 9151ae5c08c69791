"""Writing a request in the format of `kernels/formats.py`, and checking its answers."""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy

from ...._query.keys_loops cimport bits_of, key_score

from ...._query.formula import kind_of
from ..kernels import formats

cdef int64_t HEADER = formats.HEADER, ENTRY = formats.ENTRY
cdef int64_t QUERY_COUNT = formats.QUERY_COUNT, TERM_COUNT = formats.TERM_COUNT, CHUNK_COUNT = formats.CHUNK_COUNT
cdef int64_t FIRST_TERM = formats.FIRST_TERM, OWN_TERMS = formats.OWN_TERMS, FIRST_ENTRY = formats.FIRST_ENTRY
cdef int64_t FLOOR = formats.FLOOR, TABLE_START = formats.TABLE_START, HASH_BITS = formats.HASH_BITS
cdef int64_t FIRST_LISTED = formats.FIRST_LISTED, LISTED_COUNT = formats.LISTED_COUNT
cdef int64_t FILTER_NUMBER = formats.FILTER_NUMBER

cdef enum:
    FEWEST_HASH_BITS = 10  # so that a usual query's terms seldom collide
    BUCKETS_PER_TERM = 8


cdef class Request:
    """A range of a batch's queries, for one shard.

    `floors` is float32 [the batch's queries], and `restrictions` is None or what `list_documents` gives.
    """

    cdef readonly int64_t kind, queries, sent_length, length, chunk_count, table_length
    cdef int64_t _first_query, _term_count, _first_listed
    cdef const int64_t[::1] _starts
    cdef const int32_t[::1] _terms, _clauses, _listed
    cdef const int32_t[:, ::1] _spans
    cdef const float[::1] _weights, _floors
    cdef bint _is_text, _is_filtered

    def __init__(self, layout, queries, part, floors, restrictions):
        self._starts, self._terms, self._weights = queries.starts, queries.terms, queries.weights
        self._floors, self._first_query, self.queries = floors, part.start, len(part)
        cdef int64_t query, at, last_query = self._first_query + self.queries
        self._term_count = self._starts[last_query] - self._starts[self._first_query]
        self.kind, self._is_text = kind_of(queries.similarity), queries.similarity is not None
        if self._is_text:
            self._clauses = queries.each_clause()
        self._first_listed = (1 + self.queries) * HEADER + (3 if self._is_text else 2) * self._term_count
        self.sent_length = self._first_listed
        self._is_filtered = restrictions is not None
        if self._is_filtered:
            self._listed, self._spans = restrictions
            self.sent_length += self._listed.shape[0]
        self.length = self.sent_length + self._term_count * ENTRY
        cdef const uint8_t[::1] chunks = layout.chunks
        for at in range(self._starts[self._first_query], self._starts[last_query]):
            self.chunk_count += chunks[self._terms[at]]
        for query in range(self._first_query, last_query):
            self.table_length += _table_length(self._hash_bits(query))

    def write(self, int32_t[::1] out):
        """Write the first `sent_length` places of an int32 array."""
        cdef int64_t i, query, earlier, table = 0, first = self._starts[self._first_query]
        cdef int64_t first_term = (1 + self.queries) * HEADER
        cdef int32_t* header
        out[QUERY_COUNT], out[TERM_COUNT], out[CHUNK_COUNT] = self.queries, self._term_count, 0
        memcpy(&out[first_term], &self._terms[first], self._term_count * sizeof(int32_t))
        memcpy(&out[first_term + self._term_count], &self._weights[first], self._term_count * sizeof(float))
        if self._is_text:
            memcpy(&out[first_term + 2 * self._term_count], &self._clauses[first], self._term_count * sizeof(int32_t))
        if self._is_filtered:
            memcpy(&out[self._first_listed], &self._listed[0], self._listed.shape[0] * sizeof(int32_t))
        for i in range(self.queries):
            query, header = self._first_query + i, &out[(1 + i) * HEADER]
            earlier = self._starts[query] - first
            header[FIRST_TERM], header[FIRST_ENTRY] = first_term + earlier, self.sent_length + earlier * ENTRY
            header[OWN_TERMS] = self._starts[query + 1] - self._starts[query]
            header[FLOOR] = bits_of(self._floors[query])
            header[TABLE_START], header[HASH_BITS] = table, self._hash_bits(query)
            header[FIRST_LISTED], header[LISTED_COUNT], header[FILTER_NUMBER] = 0, 0, -1
            if self._is_filtered:
                header[FIRST_LISTED] = self._first_listed + self._spans[i, 0]
                header[LISTED_COUNT], header[FILTER_NUMBER] = self._spans[i, 1], self._spans[i, 2]
            table += _table_length(header[HASH_BITS])

    cdef inline int32_t _hash_bits(self, int64_t query) noexcept:
        cdef int32_t bits = FEWEST_HASH_BITS
        while (self._starts[query + 1] - self._starts[query]) * BUCKETS_PER_TERM >> bits:
            bits += 1
        return bits


cdef inline int64_t _table_length(int32_t hash_bits) noexcept:
    """The int64 values of a hash table: its buckets, an eighth more for probing past their end, and its bitmap."""
    return (9 << hash_bits - 3) + 16


def inexact(const int64_t[:, ::1] keys, const double[:] missed, const float[::1] floors):
    """The queries for which a missed document could reach both the floor and the score of the last key."""
    cdef Py_ssize_t i
    return [
        i for i in range(keys.shape[0]) if missed[i] >= max(floors[i], key_score(keys[i, keys.shape[1] - 1]))
    ]
