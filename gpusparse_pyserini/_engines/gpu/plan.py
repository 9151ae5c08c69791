"""Turning queries into the pieces that the kernels add up, and deciding whether an answer is proved.

Tiles add 32-bit integers. For most queries that sum is exact, and Lucene's score is its float32. Any other query
is *bounded*: its weights are scaled and rounded up, so that the tile score times the query's `unit` is an upper
bound, and the best documents by that bound are then scored in Lucene's arithmetic.
"""

import numpy as np

from ..._native import compiled
from ..._queries.batch import QueryBatch
from .layout import Layout
from .packing import DIGIT_BITS

# A plan is an int32 array of rows: the query count, then a row for each query, then a row for each piece.
ROW = 4
FIRST_PIECE, LAST_PIECE, FLOOR, SEARCH_STEPS = range(ROW)
SEGMENT, NUMBER_AND_WEIGHT, TRUE_WEIGHT, SHIFT_AND_END = range(ROW)

EXACT = 0.0  # the unit of a query whose tile scores are exact

_MAX_WEIGHT = (1 << 16) - 1
_MAX_SUM = (1 << 31) - 1
_EXACT_IN_FLOAT32 = 1 << 24
_ROUNDING_MARGIN = 1 + 2.0**-20  # covers Lucene's rounding of each product and of the sum


def score_units(layout: Layout, queries: QueryBatch) -> np.ndarray:
    """For each query, EXACT or what one point of its tile scores is worth."""
    return _score_units(layout.max_weights, queries.starts, queries.terms, queries.weights)


def make_plan(
    layout: Layout, queries: QueryBatch, start: int, stop: int, units: np.ndarray, floors: np.ndarray
) -> np.ndarray:
    """The plan for some of the queries. No tile score below a query's floor will become a candidate."""
    shard = (layout.term_lists, layout.lists, layout.offsets, layout.sparse_lists)
    return _make_plan(shard, (queries.starts, queries.terms, queries.weights), np.arange(start, stop), units, floors)


@compiled
def safe_thresholds(keys: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each key, a tile score below which every document scores less than the key's."""
    thresholds = np.empty(len(keys), np.int32)
    for row in range(len(keys)):
        float_below = np.int32(max((keys[row] >> 32) - 1, 0)).view(np.float32)
        worth = 1.0 if units[row] == EXACT else units[row] * _ROUNDING_MARGIN
        thresholds[row] = min(np.floor(float_below / worth) + 1, _MAX_SUM)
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
        if not is_exact or heaviest > _MAX_WEIGHT or largest_sum > _MAX_SUM:
            unit = max(heaviest / (_MAX_WEIGHT - 1), largest_sum / (_MAX_SUM - 1 - rounding))
            units[query] = unit if unit else 1.0
    return units


@compiled
def _make_plan(
    shard: tuple[np.ndarray, np.ndarray, np.ndarray, int],
    queries: tuple[np.ndarray, np.ndarray, np.ndarray],
    rows: np.ndarray,
    units: np.ndarray,
    floors: np.ndarray,
) -> np.ndarray:
    (term_lists, lists, offsets, sparse_lists), (starts, terms, weights) = shard, queries
    size = 1 + len(rows)
    for row in rows:
        for at in range(starts[row], starts[row + 1]):
            for number in range(term_lists[terms[at]], term_lists[terms[at] + 1]):
                size += lists[number].pieces
    plan = np.zeros((size, ROW), np.int32)
    plan[0, 0] = len(rows)

    piece = 1 + len(rows)
    for query, row in enumerate(rows):
        first_piece, longest_search = piece, 0
        for at in range(starts[row], starts[row + 1]):
            first_of_term = piece
            for number in range(term_lists[terms[at]], term_lists[terms[at] + 1]):
                entry = lists[number]
                weight = np.float64(weights[at]) * (1 << entry.shift)
                whole = int(weight) if units[row] == EXACT else int(weight / units[row]) + 1
                for number_in_segment in range(entry.pieces):
                    plan[piece, SEGMENT] = entry.segment
                    plan[piece, NUMBER_AND_WEIGHT] = number_in_segment << 16 | whole
                    plan[piece, TRUE_WEIGHT] = np.float32(weights[at]).view(np.int32)
                    plan[piece, SHIFT_AND_END] = entry.shift << 1
                    piece += 1
                if entry.segment < sparse_lists:
                    longest_search = max(longest_search, offsets[entry.segment + 1] - offsets[entry.segment])
            if piece > first_of_term:
                plan[piece - 1, SHIFT_AND_END] |= 1
        header = plan[1 + query]
        header[FIRST_PIECE], header[LAST_PIECE], header[FLOOR] = first_piece, piece, floors[row]
        while longest_search >> header[SEARCH_STEPS]:
            header[SEARCH_STEPS] += 1
    return plan.ravel()
