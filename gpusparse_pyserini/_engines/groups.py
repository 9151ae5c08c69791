"""Several engines that act as one."""

from collections.abc import Sequence

import numpy as np

from .._core.batch import QueryBatch
from .._core.keys import merge_keys
from .._util.ranges import even_ranges
from .._util.threads import side_by_side
from .base import Engine


class _Group(Engine):
    def __init__(self, engines: Sequence[Engine]) -> None:
        self._engines = engines

    def __str__(self) -> str:
        return ",".join(dict.fromkeys(map(str, self._engines)))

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
