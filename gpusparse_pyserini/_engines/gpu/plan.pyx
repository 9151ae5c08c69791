"""Turning queries into the pieces that the kernels add up, and deciding whether an answer is proved.

Tiles add 32-bit integers. For most queries that sum is exact, and Lucene's score is its float32. Any other query
is *bounded*: its weights are scaled and rounded up, so that the tile score times the query's `unit` is an upper
bound, and the best documents by that bound are then scored in Lucene's arithmetic.
"""

from libc.math cimport floor
from libc.stdint cimport INT32_MAX, int32_t, int64_t

import numpy as np

from ..._core.keys_loops cimport bits_of, score_below
from .layout_loops cimport List

from . import packing

# A plan is an int64 array: a row about itself, a row for each query, the pieces, and for bounded queries their notes.
#   a piece   segment << UPPER_HALF | its number in the segment << NUMBER_SHIFT | the query weight in the tiles
#   its note  the true weight's float32 bits << UPPER_HALF | the digit's shift << 1 | whether the term ends here
cpdef enum:
    UPPER_HALF = 32
    NUMBER_SHIFT = 16
    MAX_TILE_WEIGHT = (1 << NUMBER_SHIFT) - 1
    ROW = 4
    # In the first row:
    QUERY_COUNT = 0
    TO_NOTE = 1
    # In a query's row:
    FIRST_PIECE = 0
    LAST_PIECE = 1
    FLOOR = 2
    SEARCH_STEPS = 3

    EXACT = 0  # the unit of a query whose tile scores are exact

cdef enum:
    SPARE = 4  # places after the last piece
    EXACT_IN_FLOAT32 = 1 << 24

cdef int DIGIT_BITS = packing.DIGIT_BITS
cdef double ROUNDING_MARGIN = 1 + 2.0**-20  # covers Lucene's rounding of each product and of the sum


def score_units(layout, queries):
    """A float64 for each query: EXACT, or the score that one point of its tile scores stands for."""
    cdef const int64_t[::1] max_weights = layout.max_weights, starts = queries.starts
    cdef const int32_t[::1] terms = queries.terms
    cdef const float[::1] weights = queries.weights
    found = np.zeros(starts.shape[0] - 1)
    cdef double[::1] units = found
    cdef int64_t query, at, remaining, largest_digit, rounding
    cdef double weight, heaviest, largest_sum
    cdef bint is_exact
    for query in range(units.shape[0]):
        is_exact, heaviest, largest_sum, rounding = True, 0, 0, 0
        for at in range(starts[query], starts[query + 1]):
            weight, remaining = weights[at], max_weights[terms[at]]
            if remaining:
                is_exact &= weight >= 1 and weight == <int64_t>weight and weight * remaining <= EXACT_IN_FLOAT32
            while remaining:
                largest_digit = min(remaining, (1 << DIGIT_BITS) - 1)
                heaviest = max(heaviest, weight)
                largest_sum += weight * largest_digit
                rounding += largest_digit
                weight, remaining = weight * (1 << DIGIT_BITS), remaining >> DIGIT_BITS
        if not is_exact or heaviest > MAX_TILE_WEIGHT or largest_sum > INT32_MAX:
            units[query] = max(heaviest / (MAX_TILE_WEIGHT - 1), largest_sum / (INT32_MAX - 1 - rounding)) or 1
    return found


def safe_thresholds(const int64_t[:] keys, const double[::1] units):
    """For each query's key, an int32 tile score below which every document scores less than that key."""
    found = np.empty(keys.shape[0], np.int32)
    cdef int32_t[::1] thresholds = found
    cdef Py_ssize_t row
    cdef double worth
    for row in range(keys.shape[0]):
        worth = 1 if units[row] == EXACT else units[row] * ROUNDING_MARGIN
        thresholds[row] = <int32_t>min(floor(score_below(keys[row]) / worth) + 1, <double>INT32_MAX)
    return found


cdef class Plan:
    """The pieces to add for a range of queries. No tile score below a query's floor will become a candidate."""

    cdef readonly int64_t queries, length
    cdef readonly bint is_bounded
    cdef int64_t _first_query, _piece_count, _sparse_lists
    cdef const List[::1] _lists
    cdef const int64_t[::1] _term_lists, _starts
    cdef const int32_t[::1] _offsets, _terms, _floors
    cdef const float[::1] _weights
    cdef const double[::1] _units

    def __init__(self, layout, queries, rows, units, floors):
        self._term_lists, self._lists = layout.term_lists, layout.lists
        self._offsets, self._sparse_lists = layout.offsets, layout.sparse_lists
        self._starts, self._terms, self._weights = queries.starts, queries.terms, queries.weights
        self._units, self._floors = units, floors
        self._first_query, self.queries = rows.start, len(rows)
        cdef int64_t at, number
        for at in range(self._starts[self._first_query], self._starts[self._first_query + self.queries]):
            for number in range(self._term_lists[self._terms[at]], self._term_lists[self._terms[at] + 1]):
                self._piece_count += self._lists[number].pieces
        self.is_bounded = self._units[self._first_query] != EXACT
        self.length = (1 + self.queries) * ROW + self._piece_count * (1 + self.is_bounded) + SPARE

    def write(self, int64_t[::1] out):
        """Write the plan into the first `length` places of an int64 array."""
        cdef int64_t row, piece = (1 + self.queries) * ROW
        out[<int>QUERY_COUNT], out[<int>TO_NOTE] = self.queries, self._piece_count + SPARE
        for row in range(self.queries):
            piece = self._write_query(self._first_query + row, &out[0], &out[(1 + row) * ROW], piece)

    cdef int64_t _write_query(self, int64_t query, int64_t* plan, int64_t* header, int64_t piece) noexcept:
        """Write a query's row at `header` and its pieces from `plan[piece]`, and return where they end."""
        cdef int64_t* notes = plan + plan[<int>TO_NOTE]
        cdef int64_t at, number, place, first, first_of_term, vectors, longest_search = 0
        cdef double weight, unit = self._units[query]
        cdef const List* entry
        header[<int>FIRST_PIECE] = piece
        for at in range(self._starts[query], self._starts[query + 1]):
            first_of_term = piece
            for number in range(self._term_lists[self._terms[at]], self._term_lists[self._terms[at] + 1]):
                entry = &self._lists[number]
                weight = <double>self._weights[at] * (1 << entry.shift)
                first = <int64_t>weight if unit == EXACT else <int64_t>(weight / unit) + 1
                first |= <int64_t>entry.segment << UPPER_HALF
                for place in range(<int>SPARE):  # whether needed or not: most lists then take no branch
                    plan[piece + place] = first + (place << NUMBER_SHIFT)
                for place in range(<int>SPARE, entry.pieces):
                    plan[piece + place] = first + (place << NUMBER_SHIFT)
                if unit != EXACT:
                    for place in range(entry.pieces):
                        notes[piece + place] = <int64_t>bits_of(self._weights[at]) << UPPER_HALF | entry.shift << 1
                if entry.segment < self._sparse_lists:
                    vectors = self._offsets[entry.segment + 1] - self._offsets[entry.segment]
                    longest_search = max(longest_search, vectors)
                piece += entry.pieces
            if unit != EXACT and piece > first_of_term:
                notes[piece - 1] |= 1
        header[<int>LAST_PIECE], header[<int>FLOOR], header[<int>SEARCH_STEPS] = piece, self._floors[query], 0
        while longest_search >> header[<int>SEARCH_STEPS]:
            header[<int>SEARCH_STEPS] += 1
        return piece
