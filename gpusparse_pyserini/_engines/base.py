"""What every engine does."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from .._index.segments.forward import DocumentRows
from .._query.batch import QueryBatch


class Engine(ABC):
    """Searches a range of one segment's documents, by the segment's own numbers. `str(engine)` says where it runs.

    `SplitSegments` is the one engine that searches a whole index, by the index's numbers.
    """

    part_size: int | None = None  # the queries that `start` should get at a time, or None if it saves no time
    is_on_cpu = False  # if so, it works in a forked child, and threads gain nothing by sharing a batch

    @abstractmethod
    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        """Each query's best keys as an int64 [queries, k] array, best first and padded with NO_HIT. Thread-safe.

        They are ranking keys, though an engine that has a whole segment may number them. `SplitSegments` always does.
        """

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        """Return a function that finishes `search`. The caller may do other work, or start more, before calling it."""
        return partial(self.search, queries, k)

    @abstractmethod
    def rows(self, docs: np.ndarray) -> DocumentRows:
        """The rows of those `docs` that are in this engine's range. `docs` is int32, ascending and distinct."""

    @abstractmethod
    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        """The float32 [pairs] impact scores, where query q is paired with `docs[starts[q] : starts[q + 1]]`.

        `starts` is int64, and `docs` int32 in any order. A document outside this engine's range scores 0.
        """

    def leaves_room(self) -> bool:
        """Whether an engine for a segment of about this one's size could be opened while this one is."""
        return True

    @abstractmethod
    def close(self) -> None:
        """Release memory and workers."""
