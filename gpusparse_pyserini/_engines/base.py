"""What every engine does, and the keys in which it answers.

A score is Lucene's: float32(sum in float64 of float32(query weight * document weight)).

A key is an int64 with the score's bits above the complement of the document's tie rank. Scores are never
negative, so the larger key is the better hit, no two documents share one, and 0 is free to mean no hit.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from .._queries.batch import QueryBatch

RANK_MASK = 0xFFFFFFFF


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
    keys = np.concatenate(parts, axis=1)
    keys.sort(axis=1)
    return np.ascontiguousarray(keys[:, ::-1][:, : parts[0].shape[1]])
