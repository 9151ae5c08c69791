"""The GPU engine, which holds the shards of a range of documents and answers each call from all of them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from ..._index.segments.forward import DocumentRows, join_rows
from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.formula import Scoring
from ..._query.keys import key_score, merge_keys
from ..._util.errors import GpuSparseError, closed_searcher
from ..base import Engine
from .load.bounds import likely_scoring
from .load.layout import Layout
from .load.memory import SEARCH_BYTES, fitting_layouts
from .load.residency import Shards
from .runtime.buffer import OutOfGpuMemory
from .runtime.gpu import Gpu
from .runtime.staging import Staging
from .search.attempt import usual_calls
from .search.forward import read_rows, score_pairs
from .search.launcher import Launcher
from .search.retries import start_search
from .search.sizes import SLOTS_PER_THREAD, Tuning

_USABLE_SHARE = 0.95  # of the free memory, since kernels and graphs need some too


class GpuEngine(Engine):
    def __init__(
        self,
        segment: Segment,
        layouts: list[Layout],
        gpu: Gpu,
        budget: int | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        """Load the shards with these layouts, or smaller shards of their documents if they must be streamed."""
        tile = layouts[0].tile_size
        tuning = tuning or Tuning(gpu.capability, tile, tile // SLOTS_PER_THREAD)
        self._lock = threading.Lock()
        self._segment, self._gpu, self._process = segment, gpu, os.getpid()
        self._whole_bytes, self._budget = sum(layout.nbytes for layout in layouts), budget
        index_room, self._search_room = share_memory(gpu, self._whole_bytes, budget)
        layouts = fitting_layouts(segment, layouts, index_room, tuning.most_pinned, tuning.dense_lists)
        scoring, needed = likely_scoring(segment), sum(layout.nbytes for layout in layouts)
        search_calls = partial(usual_calls, tuning=tuning, kind=scoring.kind)
        with gpu:
            try:
                shards = Shards(layouts, staging := Staging(gpu, self._search_room), index_room)
                shards.fill(segment, self._search_room, scoring, search_calls)
            except OutOfGpuMemory:
                raise GpuSparseError(
                    f"{gpu} ran out of memory: the index needs {needed:,} bytes "
                    f"and {gpu.free_bytes():,} are free. Set --gpu-memory below that, and it will be streamed."
                ) from None
        stagings = [staging]
        if len(shards.resident) == len(layouts) == 1:
            self.part_size = max(tuning.part_queries, tuning.part_pairs // max(1, len(layouts[0].docs)))
            stagings.append(Staging(gpu.beside()))  # a second stream, so that the kernels of two parts overlap
        self._launchers = deque(Launcher(shards, each, tuning, self._search_room // len(stagings)) for each in stagings)
        self._shards: Shards | None = shards

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        if not len(queries):
            return np.zeros((0, k), np.int64)
        with self._searching(queries) as (shards, launcher):
            remaining = iter(shards)
            best = start_search(launcher, next(remaining), queries, k, np.zeros(len(queries), np.float32))()
            for shard in remaining:
                best = merge_keys([best, start_search(launcher, shard, queries, k, key_score(best[:, -1]))()])
            return best

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        if self.part_size is None or not len(queries):
            return super().start(queries, k)
        with self._searching(queries) as (shards, launcher):
            best = start_search(launcher, shards.resident[0], queries, k, np.zeros(len(queries), np.float32))
            self._launchers.rotate()

        def finish() -> np.ndarray:
            with self._searching(queries):
                return best()

        return finish

    def rows(self, docs: np.ndarray) -> DocumentRows:
        with self._searching() as (shards, launcher):
            return join_rows([read_rows(launcher, shard, docs) for shard in shards.resident + shards.on_host])

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        scores = np.zeros(len(docs), np.float32)
        with self._searching(queries) as (shards, launcher):
            for shard in shards.resident + shards.on_host:
                own = np.flatnonzero((docs >= shard.layout.docs.start) & (docs < shard.layout.docs.stop))
                if len(own):
                    scores[own] = score_pairs(launcher, shard, queries, own.searchsorted(starts), docs[own])
        return scores

    def leaves_room(self) -> bool:
        with self._searching():
            return self._budget is None and self._gpu.free_bytes() > self._whole_bytes * 3 // 2 + SEARCH_BYTES

    def close(self) -> None:
        if os.getpid() != self._process:  # after a fork, the memory is the parent's
            return
        with self._lock:
            self._shards = None
            self._launchers.clear()

    def __str__(self) -> str:
        return str(self._gpu)

    @contextmanager
    def _searching(self, queries: QueryBatch | None = None) -> Iterator[tuple[Shards, Launcher]]:
        """Lock the engine, and make sure that the shards are set for these queries' scoring."""
        if os.getpid() != self._process:
            raise GpuSparseError(
                "A GPU searcher cannot be used after a fork, since CUDA cannot. Start the workers with "
                "multiprocessing's spawn method, or make the searcher with device='cpu'."
            )
        with self._lock, self._gpu:
            if (shards := self._shards) is None:
                raise closed_searcher()
            if queries is not None and queries.scoring and not shards.are_set_for(queries.scoring):
                for launcher in self._launchers:  # whose attempts need the last scoring
                    launcher.staging.gpu.wait()
                if not shards.are_quantised_for(queries.scoring):
                    self._requantise(shards, queries.scoring)
                shards.set_for(queries.scoring)
            yield shards, self._launchers[0]

    def _requantise(self, shards: Shards, scoring: Scoring) -> None:
        for launcher in self._launchers:
            launcher.release_memory()
        try:
            shards.requantise(self._segment, self._search_room, scoring)
        except OutOfGpuMemory:
            raise GpuSparseError(
                f"{self._gpu} ran out of memory for a change of scoring: {self._gpu.free_bytes():,} bytes are "
                "free. Free some, or leave more room with a smaller --gpu-memory."
            ) from None


def share_memory(gpu: Gpu, index_bytes: int, budget: int | None) -> tuple[int, int]:
    """Split a GPU's free memory, or the budget if that is less, into (bytes for the index, bytes for searching)."""
    wanted = budget or max(index_bytes + SEARCH_BYTES, 8 * SEARCH_BYTES)
    with gpu:
        total = int(gpu.free_bytes(int(wanted / _USABLE_SHARE)) * _USABLE_SHARE)
    total = min(total, budget or total)
    for_search = min(SEARCH_BYTES, total // 8)
    return total - for_search, for_search
