"""What every engine does, and the keys in which it answers.

A score is Lucene's: float32(sum in float64 of float32(query weight * document weight)).

A key is an int64 with the score's bits above the complement of the document's tie rank. Scores are never
negative, so the larger key is the better hit, no two documents share one, and 0 is free to mean no hit.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._core.batch import QueryBatch
from .._util.compiled import compiled
from .._util.ranges import even_ranges
from .._util.threads import parallel_map

RANK_MASK = 0xFFFFFFFF
_KEYS_PER_TASK = 1 << 17


class Engine(Protocol):
    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        """Each query's best keys, descending and padded with 0, as a [queries, k] array. Thread-safe."""

    def close(self) -> None:
        """Release memory and workers."""


def key_scores(keys: np.ndarray) -> np.ndarray:
    return (keys >> 32).astype(np.int32).view(np.float32)


def merge_keys(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Join the answers for disjoint sets of documents."""
    if len(parts) == 1:
        return parts[0]
    left, right = merge_keys(parts[::2]), merge_keys(parts[1::2])
    merged = np.empty(left.shape, np.int64)
    tasks = [slice(*rows) for rows in even_ranges(len(merged), merged.size // _KEYS_PER_TASK)]
    parallel_map(lambda rows: _merge_rows(left[rows], right[rows], merged[rows]), tasks)
    return merged


@compiled
def _merge_rows(left: np.ndarray, right: np.ndarray, merged: np.ndarray) -> None:
    for row in range(len(merged)):
        from_left = 0
        for place in range(merged.shape[1]):
            left_key, right_key = left[row, from_left], right[row, place - from_left]
            merged[row, place] = max(left_key, right_key)
            from_left += left_key > right_key
