"""The GPU engine: attempts on one shard after another, repeated for each query until its answer is proved."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

import numpy as np
import torch

from ..._core.batch import QueryBatch
from ..._core.index import Index
from ..._core.keys import NO_HIT, merge_keys
from ..._core.rows import DocumentRows
from ..._util.errors import GpuSparseError, closed_searcher
from ..base import Engine
from ..cpu import CpuEngine
from .attempt import Answers, Sizes, Tuning, first_sizes
from .launcher import Launcher, free_bytes
from .layout import Layout
from .memory import SEARCH_BYTES
from .plan import EXACT, safe_thresholds, score_units
from .residency import Shards, fitting_layouts
from .shard import Shard

_SECOND_GUESS = 0.7  # of a threshold that let too few candidates through


class GpuEngine(Engine):
    def __init__(
        self,
        index: Index,
        layouts: list[Layout],
        device: torch.device,
        budget: int | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        """Load the shards with these layouts, or smaller shards of their documents if they must be streamed."""
        self._tuning = tuning or Tuning(ptx=ptx_capability(device))
        self._lock = threading.Lock()
        self._device, self._process = device, os.getpid()
        self._on_cpu = CpuEngine(index, range(layouts[0].docs.start, layouts[-1].docs.stop))
        index_room, search_room = share_memory(device, budget)
        layouts = fitting_layouts(index, layouts, index_room, self._tuning)
        with self._on_device(), _outside_inference_mode():
            try:
                shards = Shards(layouts, device, index_room)
                shards.fill(index, search_room, self._tuning)
            except torch.OutOfMemoryError:
                raise GpuSparseError(
                    f"{device} ran out of memory: the index needs {sum(layout.nbytes for layout in layouts):,} bytes "
                    f"and {free_bytes(device):,} are free. Set --gpu-memory below that, and it will be streamed."
                ) from None
            self._loaded: tuple[Shards, Launcher] | None = shards, Launcher(shards, self._tuning, search_room)
        self._release_unused_memory()
        if len(shards.resident) == len(layouts) == 1:
            self.part_size = max(self._tuning.part_queries, self._tuning.part_pairs // max(1, len(layouts[0].docs)))

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        if not len(queries):
            return np.zeros((0, k), np.int64)
        with self._searching() as (shards, launcher):
            remaining = iter(shards)
            best = self._search_shard(launcher, next(remaining), queries, k, np.zeros(len(queries), np.int64))
            for shard in remaining:
                best = merge_keys([best, self._search_shard(launcher, shard, queries, k, best[:, -1])])
            return best

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        if self.part_size is None or not len(queries):
            return super().start(queries, k)
        with self._searching() as (shards, launcher):
            [shard] = shards.resident
            units = score_units(shard.layout, queries)
            if _are_mixed(units):
                return super().start(queries, k)
            floors = safe_thresholds(np.zeros(len(queries), np.int64), units)
            sizes = first_sizes(len(shard.layout.docs), shard.layout.tiles, k, self._tuning)
            answers = launcher.start(shard, queries, units, floors, sizes)

        def finish() -> np.ndarray:
            with self._searching():
                return _until_proved(launcher, shard, queries, units, floors, sizes, answers())

        return finish

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return self._on_cpu.rows(docs)

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return self._on_cpu.score(queries, starts, docs)

    def close(self) -> None:
        self._on_cpu.close()
        if os.getpid() != self._process:  # the memory is the parent's
            return
        with self._lock:
            self._loaded = None
        self._release_unused_memory()

    def __str__(self) -> str:
        return str(self._device)

    @contextmanager
    def _searching(self) -> Iterator[tuple[Shards, Launcher]]:
        if os.getpid() != self._process:
            raise GpuSparseError(
                "A GPU searcher cannot be used after a fork, since CUDA cannot. Start the workers with "
                "multiprocessing's spawn method, or make the searcher with device='cpu'."
            )
        with self._lock, self._on_device(), _outside_inference_mode():
            if self._loaded is None:
                raise closed_searcher()
            yield self._loaded

    def _release_unused_memory(self) -> None:
        if self._device.type == "cuda":
            torch.cuda.empty_cache()

    def _on_device(self) -> torch.cuda.device | nullcontext:
        return torch.cuda.device(self._device.index) if self._device.type == "cuda" else nullcontext()

    def _search_shard(
        self, launcher: Launcher, shard: Shard, queries: QueryBatch, k: int, to_beat: np.ndarray
    ) -> np.ndarray:
        """The shard's best keys. Those below a query's key in `to_beat` may be missing."""
        layout = shard.layout
        units = score_units(layout, queries)
        if _are_mixed(units):
            keys = np.empty((len(queries), k), np.int64)
            for rows in (np.flatnonzero(units == EXACT), np.flatnonzero(units != EXACT)):
                keys[rows] = self._search_shard(launcher, shard, queries.take(rows), k, to_beat[rows])
            return keys
        floors = safe_thresholds(to_beat, units)
        sizes = first_sizes(len(layout.docs), layout.tiles, k, self._tuning)
        answers = launcher.run(shard, queries, units, floors, sizes)
        return _until_proved(launcher, shard, queries, units, floors, sizes, answers)


def _are_mixed(units: np.ndarray) -> bool:
    """Whether some queries are exact and some bounded. The two kinds have kernels of their own."""
    return 0 < int(np.count_nonzero(units)) < len(units)


def _outside_inference_mode() -> torch.inference_mode | nullcontext:
    """A tensor that is made in inference mode cannot be written to by our other threads, or by a later call."""
    return torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext()


def _until_proved(
    launcher: Launcher,
    shard: Shard,
    queries: QueryBatch,
    units: np.ndarray,
    floors: np.ndarray,
    sizes: Sizes,
    answers: Answers,
) -> np.ndarray:
    """Take an attempt's answers, and attempt the queries again wherever a better document may have been missed.

    No document below a query's floor can be among its best. An answer is proved if no candidate was dropped and
    the attempt reached down to the floor. Any k real hits raise the floor, and only one more guess is made
    without them, so the third attempt starts from the floor, and the fourth knows how much room that takes.
    """
    keys, counts, reached = answers
    floors = np.maximum(floors, safe_thresholds(keys[:, -1], units))
    is_unproved = (counts > sizes.capacity) | (reached > floors)
    if not np.count_nonzero(is_unproved):  # quicker than `any` for a small batch
        return keys

    guesses_again = (keys[:, -1] == NO_HIT) & sizes.is_first
    thresholds = np.maximum(floors, (reached * _SECOND_GUESS * guesses_again).astype(np.int32))
    capacities = 2 ** np.ceil(np.log2(np.maximum(counts, 4 * sizes.k))).astype(np.int64)
    for capacity in np.unique(capacities[is_unproved]).tolist():
        rows = np.flatnonzero(is_unproved & (capacities == capacity))
        roomier = Sizes(sizes.k, max(sizes.k, min(capacity, len(shard.layout.docs))))
        some = (shard, queries.take(rows), units[rows])
        answers = launcher.run(*some, thresholds[rows], roomier)
        keys[rows] = _until_proved(launcher, *some, floors[rows], roomier, answers)
    return keys


def share_memory(device: torch.device, budget: int | None) -> tuple[int, int]:
    """Split a device's free memory, or the budget if that is less, into (bytes for the index, bytes for searching)."""
    limits = [] if budget is None else [budget]
    if device.type == "cuda":
        limits.append(int(free_bytes(device) * 0.95))  # kernels and torch need some too
    total = min(limits)
    for_search = min(SEARCH_BYTES, total // 8)
    return total - for_search, for_search


def ptx_capability(device: torch.device) -> int:
    """The device's compute capability, as 90 for 9.0, or 0 for Triton's interpreter on the CPU."""
    major, minor = torch.cuda.get_device_capability(device) if device.type == "cuda" else (0, 0)
    return 10 * major + minor
