"""What every engine does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from .._core.batch import QueryBatch


class Engine(ABC):
    """Searches a range of an index's documents. Its `str` says where it runs."""

    part_size: int | None = None  # if `start` really starts the work: the fewest queries for which that pays

    @abstractmethod
    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        """Each query's best keys as an int64 [queries, k] array, descending and padded with NO_HIT. Thread-safe."""

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        """Return a function that finishes `search`. The caller may do other work, or start more, before calling it."""
        return partial(self.search, queries, k)

    @abstractmethod
    def close(self) -> None:
        """Release memory and workers."""
