"""Several engines that act as one."""

from collections.abc import Callable, Sequence

import numpy as np

from ..._index.segments.forward import DocumentRows, join_rows
from ..._query.batch import QueryBatch
from ..._query.keys import merge_keys
from ..._util.arrays import even_ranges
from ..._util.threads import side_by_side
from ..base import Engine


class Group(Engine):
    def __init__(self, engines: Sequence[Engine]) -> None:
        self.engines = engines
        self.is_on_cpu = all(engine.is_on_cpu for engine in engines)

    def __str__(self) -> str:
        return ",".join(dict.fromkeys(map(str, self.engines)))

    def leaves_room(self) -> bool:
        return all(engine.leaves_room() for engine in self.engines)

    def close(self) -> None:
        for engine in self.engines:
            engine.close()


class SplitDocuments(Group):
    """Each engine has its own range of documents, and sees every query."""

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        return merge_keys(side_by_side(lambda engine: engine.search(queries, k), self.engines))

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return join_rows(side_by_side(lambda engine: engine.rows(docs), self.engines))

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return np.sum(side_by_side(lambda engine: engine.score(queries, starts, docs), self.engines), axis=0)


class SplitQueries(Group):
    """Each engine has every document, and sees some of the queries."""

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        return np.concatenate(self._shared(len(queries), lambda engine, a, b: engine.search(queries.slice(a, b), k)))

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return self.engines[0].rows(docs)  # too little work to share

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        def score_share(engine: Engine, start: int, stop: int) -> np.ndarray:
            own_starts = starts[start : stop + 1] - starts[start]
            return engine.score(queries.slice(start, stop), own_starts, docs[starts[start] : starts[stop]])

        return np.concatenate(self._shared(len(queries), score_share))

    def _shared(self, count: int, work: Callable[[Engine, int, int], np.ndarray]) -> list[np.ndarray]:
        """Call `work(engine, start, stop)` for each engine's share of `count` queries."""
        shares = list(zip(self.engines, even_ranges(count, len(self.engines)) or [(0, 0)], strict=False))
        return side_by_side(lambda share: work(share[0], *share[1]), shares)
