"""The CPU engine: adds postings into one cache-sized tile of scores at a time, straight from the mapped index."""

import numpy as np

from ..._index.index import Index
from ..._index.segments.forward import DocumentRows
from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.keys import merge_keys
from ..._util.arrays import even_ranges
from ..._util.machine import core_count
from ..._util.threads import parallel_map
from ..base import Engine
from . import engine_loops
from .forward import LazyForwardIndex

TILE = 1 << 14
_TILES_WORTH_A_THREAD = 8
_STEPS_PER_TASK = 1 << 26  # about a tenth of a second, which is all that Ctrl-C has to wait for
_STEPS_WORTH_A_TASK, _STEPS_PER_LIST, _STEPS_PER_HIT = 1 << 20, 128, 64
_SECONDS_PER_STEP, _SECONDS_PER_HIT = 1e-9, 5e-7  # on one core; a step adds a posting or scans a document


def estimated_seconds(index: Index, terms: np.ndarray, query_count: int, k: int) -> float:
    """Roughly how long this machine's cores take for some queries, given all of their term ids."""
    steps = int(index.postings.sizes(terms).sum()) + query_count * index.num_docs
    return (steps * _SECONDS_PER_STEP + query_count * min(k, index.num_docs) * _SECONDS_PER_HIT) / core_count()


class CpuEngine(Engine):
    is_on_cpu = True

    def __init__(self, segment: Segment, docs: range, tile: int = TILE) -> None:
        self._segment, self._docs, self._tile = segment, docs, tile
        self._forward = LazyForwardIndex(segment, docs)

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        # Cores share the queries, and the documents too when there are few queries.
        spare_cores = core_count() // max(1, len(queries))
        parts = even_ranges(len(self._docs), min(spare_cores, len(self._docs) // self._tile // _TILES_WORTH_A_THREAD))
        keys = np.zeros((max(1, len(parts)), len(queries), k), np.int64)
        formula, _ = queries.formula(self._segment), self._segment.tie_ranks  # whose own threads must not start in ours

        def search_part(task: tuple[int, tuple[int, int]]) -> None:
            part, rows = task
            docs = self._docs[slice(*parts[part])]
            engine_loops.search(self._segment, queries, formula, range(*rows), docs, self._tile, keys[part])
            keys[part, slice(*rows), ::-1].sort()

        query_ranges = even_ranges(len(queries), self._task_count(queries, k))
        parallel_map(search_part, [(part, rows) for part in range(len(parts)) for rows in query_ranges])
        return merge_keys(list(keys))

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return self._forward.rows(docs)

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return self._forward.score(queries, starts, docs)

    def __str__(self) -> str:
        return "cpu"

    def close(self) -> None:
        self._forward = LazyForwardIndex(self._segment, self._docs)  # a running call keeps the old one until it ends

    def _task_count(self, queries: QueryBatch, k: int) -> int:
        """How many tasks to cut a batch into: several for each core if they are worth it, and more if they are long."""
        if len(queries) <= 1:
            return 1
        steps = int(self._segment.postings.sizes(queries.terms).sum()) + len(queries.terms) * _STEPS_PER_LIST
        steps += len(queries) * (len(self._docs) + min(k, len(self._docs)) * _STEPS_PER_HIT)
        return max(min(8 * core_count(), steps // _STEPS_WORTH_A_TASK), steps // _STEPS_PER_TASK)
