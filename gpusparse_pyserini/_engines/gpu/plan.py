"""Turning queries into the pieces that the kernels add up, and deciding whether an answer is proved.

Tiles add 32-bit integers. For most queries that sum is exact, and Lucene's score is its float32. Any other query
is *bounded*: its weights are scaled and rounded up, so that the tile score times the query's `unit` is an upper
bound, and the best documents by that bound are then scored in Lucene's arithmetic.
"""

import numpy as np

from ..._core.batch import QueryBatch
from ..._core.keys import score_below
from ..._util.compiled import compiled
from .layout import Layout
from .packing import DIGIT_BITS

# A plan is an int64 array: a row about itself, a row for each query, the pieces, and for bounded queries their notes.
#   a piece   segment << UPPER_HALF | its number in the segment << NUMBER_SHIFT | the query weight in the tiles
#   its note  the true weight's float32 bits << UPPER_HALF | the digit's shift << 1 | whether the term ends here
UPPER_HALF, NUMBER_SHIFT = 32, 16
MAX_TILE_WEIGHT = (1 << NUMBER_SHIFT) - 1
ROW = 4
QUERY_COUNT, TO_NOTE = range(2)
FIRST_PIECE, LAST_PIECE, FLOOR, SEARCH_STEPS = range(ROW)
_SPARE = 4  # places after the last piece

EXACT = 0.0  # the unit of a query whose tile scores are exact

_MAX_SUM = (1 << 31) - 1
_EXACT_IN_FLOAT32 = 1 << 24
_ROUNDING_MARGIN = 1 + 2.0**-20  # covers Lucene's rounding of each product and of the sum


def score_units(layout: Layout, queries: QueryBatch) -> np.ndarray:
    """A float64 for each query: EXACT, or the score that one point of its tile scores stands for."""
    return _score_units(layout.max_weights, queries.starts, queries.terms, queries.weights)


class Plan:
    """The pieces to add for a range of queries. No tile score below a query's floor will become a candidate."""

    def __init__(self, layout: Layout, queries: QueryBatch, rows: range, units: np.ndarray, floors: np.ndarray) -> None:
        starts = queries.starts[rows.start : rows.stop + 1]
        piece_count = _count_pieces(layout.term_lists, layout.lists, queries.terms[starts[0] : starts[-1]])
        self._arguments = (
            (layout.term_lists, layout.lists, layout.offsets, layout.sparse_lists),
            (starts, queries.terms, queries.weights),
            units[rows.start : rows.stop],
            floors[rows.start : rows.stop],
            piece_count,
        )
        self.queries, self.is_bounded = len(rows), bool(units[rows.start] != EXACT)
        self.length = (1 + len(rows)) * ROW + piece_count * (1 + self.is_bounded) + _SPARE

    def write(self, out: np.ndarray) -> None:
        """Write the plan into the first `length` places of an int64 array."""
        _write_plan(*self._arguments, out)


@compiled
def safe_thresholds(keys: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each query's key, an int32 tile score below which every document scores less than that key."""
    thresholds = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        worth = 1.0 if units[row] == EXACT else units[row] * _ROUNDING_MARGIN
        thresholds[row] = min(np.floor(score_below(keys[row]) / worth) + 1, _MAX_SUM)
    return thresholds


@compiled
def _score_units(max_weights: np.ndarray, starts: np.ndarray, terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    units = np.full(len(starts) - 1, EXACT)
    for query in range(len(units)):
        is_exact, heaviest, largest_sum, rounding = True, 0.0, 0.0, 0
        for at in range(starts[query], starts[query + 1]):
            weight, remaining = np.float64(weights[at]), max_weights[terms[at]]
            if remaining:
                is_whole = weight >= 1 and weight == np.floor(weight)
                is_exact &= bool(is_whole and weight * remaining <= _EXACT_IN_FLOAT32)
            while remaining:
                largest_digit = min(remaining, (1 << DIGIT_BITS) - 1)
                heaviest = max(heaviest, weight)
                largest_sum += weight * largest_digit
                rounding += largest_digit
                weight, remaining = weight * (1 << DIGIT_BITS), remaining >> DIGIT_BITS
        if not is_exact or heaviest > MAX_TILE_WEIGHT or largest_sum > _MAX_SUM:
            unit = max(heaviest / (MAX_TILE_WEIGHT - 1), largest_sum / (_MAX_SUM - 1 - rounding))
            units[query] = unit if unit else 1.0
    return units


@compiled
def _count_pieces(term_lists: np.ndarray, lists: np.ndarray, terms: np.ndarray) -> int:
    count = 0
    for term in terms:
        for number in range(np.uint64(term_lists[term]), np.uint64(term_lists[term + 1])):
            count += lists[number].pieces
    return count


@compiled
def _write_plan(
    shard: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    queries: tuple[np.ndarray, np.ndarray, np.ndarray],
    units: np.ndarray,
    floors: np.ndarray,
    piece_count: int,
    plan: np.ndarray,
) -> None:
    """Fill `plan` as the comment at the top of this file describes."""
    (term_lists, lists, offsets, sparse_lists), (starts, terms, weights) = shard, queries
    plan[QUERY_COUNT], plan[TO_NOTE] = len(units), piece_count + _SPARE
    piece = (1 + len(units)) * ROW
    for query, unit in enumerate(units):
        first_piece, longest_search = piece, 0
        for at in range(np.uint64(starts[query]), np.uint64(starts[query + 1])):
            term, first_of_term = np.uint32(terms[at]), piece
            for number in range(np.uint64(term_lists[term]), np.uint64(term_lists[term + 1])):
                segment, shift, pieces = lists[number].segment, lists[number].shift, lists[number].pieces
                weight = np.float64(weights[at]) * (1 << shift)
                first = np.int64(segment) << UPPER_HALF | (int(weight) if unit == EXACT else int(weight / unit) + 1)
                for place in range(_SPARE):  # whether needed or not: most lists then take no branch
                    plan[np.uint64(piece + place)] = first + (place << NUMBER_SHIFT)
                for place in range(_SPARE, pieces):
                    plan[np.uint64(piece + place)] = first + (place << NUMBER_SHIFT)
                if unit != EXACT:
                    notes = plan[piece + plan[TO_NOTE] :]
                    notes[:pieces] = np.int64(np.float32(weights[at]).view(np.int32)) << UPPER_HALF | shift << 1
                if segment < sparse_lists:
                    longest_search = max(longest_search, offsets[segment + 1] - offsets[segment])
                piece += pieces
            if unit != EXACT and piece > first_of_term:
                plan[piece - 1 + plan[TO_NOTE]] |= 1
        header = plan[(1 + query) * ROW :]
        header[FIRST_PIECE], header[LAST_PIECE], header[FLOOR] = first_piece, piece, floors[query]
        header[SEARCH_STEPS] = 0
        while longest_search >> header[SEARCH_STEPS]:
            header[SEARCH_STEPS] += 1
