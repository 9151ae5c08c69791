"""What every engine does."""

from typing import Protocol

import numpy as np

from .._core.batch import QueryBatch


class Engine(Protocol):
    """Searches a range of an index's documents. Its `str` says where it runs."""

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        """Each query's best keys as an int64 [queries, k] array, descending and padded with NO_HIT. Thread-safe."""

    def close(self) -> None:
        """Release memory and workers."""
