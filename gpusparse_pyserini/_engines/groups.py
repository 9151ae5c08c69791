"""Several engines that act as one."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from .._native import even_ranges
from .._queries.batch import QueryBatch
from .base import Engine, merge_keys

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Group:
    def __init__(self, engines: Sequence[Engine]) -> None:
        self._engines = engines

    def close(self) -> None:
        for engine in self._engines:
            engine.close()


class SplitDocuments(_Group):
    """Each engine has its own range of documents, and sees every query."""

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        return merge_keys(side_by_side(lambda engine: engine.search(queries, k), self._engines))


class SplitQueries(_Group):
    """Each engine has every document, and sees some of the queries."""

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        shares = list(zip(self._engines, even_ranges(len(queries), len(self._engines)) or [(0, 0)], strict=False))
        return np.concatenate(side_by_side(lambda share: share[0].search(queries.slice(*share[1]), k), shares))


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `parallel_map`, on threads of its own, for work that waits on a device or calls `parallel_map`."""
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(min(len(items), 32)) as threads:
        return list(threads.map(work, items))
