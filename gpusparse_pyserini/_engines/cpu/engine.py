"""The CPU engine: adds postings into one cache-sized tile of scores at a time, straight from the mapped index.

tile.pxd adds them, and skipping.pxd chooses those that can go unread.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._index.index import Index
from ..._index.segments.forward import DocumentRows
from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.keys import merge_keys
from ..._util.arrays import even_ranges, starts_of
from ..._util.machine import core_count
from ..._util.threads import Tasks, parallel_map
from ..base import Engine
from . import engine_loops
from .forward import LazyForwardIndex

TILE = 1 << 14
_TILES_WORTH_A_THREAD = 8
_STEPS_PER_TASK = 1 << 26  # about a tenth of a second, which is all that Ctrl-C has to wait for
_STEPS_WORTH_A_TASK, _STEPS_PER_LIST, _STEPS_PER_HIT = 1 << 19, 128, 64
_MOST_STEPS_PER_POSTING = 4  # a tile with few postings is not scanned
_SECONDS_PER_STEP, _SECONDS_PER_HIT = 1e-9, 5e-7  # on one core; a step adds a posting or scans a document


def estimated_seconds(index: Index, terms: np.ndarray, query_count: int, k: int) -> float:
    """Roughly how long this machine's cores take for some queries, given all of their term ids."""
    steps = int(index.postings.sizes(terms).sum()) + query_count * index.num_docs
    return (steps * _SECONDS_PER_STEP + query_count * min(k, index.num_docs) * _SECONDS_PER_HIT) / core_count()


class _Task(NamedTuple):
    search: Callable[[], None]
    keys: np.ndarray  # its rows


class CpuEngine(Engine):
    is_on_cpu = True

    def __init__(self, segment: Segment, docs: range, tile: int = TILE, skips: bool = True) -> None:
        self._segment, self._docs, self._tile = segment, docs, tile
        self._skips = skips and len(docs) > tile  # the first tile is always read whole
        self._forward = LazyForwardIndex(segment, docs)

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        keys, tasks = self._tasks(queries, k)

        def search_and_sort(task: _Task) -> None:
            task.search()
            task.keys[:, ::-1].sort()

        parallel_map(search_and_sort, tasks)
        return merge_keys(list(keys))

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        """Each task is one compiled call. More would make the caller's thread wait for the GIL after each."""
        (keys, tasks), searching = self._tasks(queries, k), Tasks()
        if len(tasks) == 1:  # as for the small segment of recent updates, which takes less time than waking a thread
            tasks[0].search()
        else:
            searching.add(operator.call, [task.search for task in tasks])

        def finish() -> np.ndarray:
            searching.finish()
            keys[:, :, ::-1].sort()
            return merge_keys(list(keys))

        return finish

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return self._forward.rows(docs)

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return self._forward.score(queries, starts, docs)

    def __str__(self) -> str:
        return "cpu"

    def close(self) -> None:
        self._forward = LazyForwardIndex(self._segment, self._docs)  # a running call keeps the old one until it ends

    def _tasks(self, queries: QueryBatch, k: int) -> tuple[np.ndarray, list[_Task]]:
        """Cores share the queries, and the documents too when there are few queries. Each part of those gets keys."""
        spare_cores = core_count() // max(1, len(queries))
        parts = even_ranges(len(self._docs), min(spare_cores, len(self._docs) // self._tile // _TILES_WORTH_A_THREAD))
        keys = np.zeros((max(1, len(parts)), len(queries), k), np.int64)
        search = partial(engine_loops.search, self._segment, queries, queries.formula(self._segment), self._tile)
        _ = self._segment.tie_ranks  # whose own tasks must not start inside ours
        task_rows = self._task_rows(queries, k)
        return keys, [
            _Task(partial(search, self._docs[slice(*docs)], range(*rows), own, self._skips), own[slice(*rows)])
            for docs, own in zip(parts, keys, strict=False)
            for rows in task_rows
        ]

    def _task_rows(self, queries: QueryBatch, k: int) -> list[tuple[int, int]]:
        """Cut a batch into tasks: several for each core if they are worth it, and more if they are long.

        The longest come first, so that the cores finish together.
        """
        count, postings_before = len(self._docs), np.zeros_like(queries.starts)
        steps = len(queries) * count
        if count > TILE and len(queries) > 1:
            postings_before = starts_of(self._segment.postings.sizes(queries.terms))[queries.starts]
            steps = min(steps + (postings := int(postings_before[-1])), _MOST_STEPS_PER_POSTING * postings)
        steps += len(queries) * min(k, count) * _STEPS_PER_HIT + len(queries.terms) * _STEPS_PER_LIST
        tasks = max(min(16 * core_count(), steps // _STEPS_WORTH_A_TASK), steps // _STEPS_PER_TASK)
        rows = even_ranges(len(queries), tasks)
        return sorted(rows, key=lambda bounds: postings_before[bounds[0]] - postings_before[bounds[1]])
