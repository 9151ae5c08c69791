"""One pass of the kernels over a shard: sample, guess thresholds, collect candidates, and choose among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from ..._util.ranges import ceil_div, next_power_of_two, round_up
from .driver import Launch
from .filters import Allowed
from .layout import DENSE_LISTS, TILE
from .packing import LANES
from .scoring import rescore, score_tiles
from .selection import choose_thresholds, keep_all, keep_best, order_keys, sort_keys
from .shard import Shard
from .toolchain import KernelCall

_SAMPLED_TILES = 16
_BLOCK_CANDIDATES = 8192  # the most that one program selects from
_MAX_ORDERED_KEYS = 2400  # beyond this, torch orders them
_REGISTERS = 48  # for each thread, so that a multiprocessor holds five programs
_PORTABLE_PROGRAMS = 512  # each has a tile in global memory
_USUAL_K, _USUAL_QUERIES = 1000, 64  # the search command's default, and enough to be ordered by sorting


@dataclass(frozen=True)
class Tuning:
    """The kernels' settings. Tests shrink them, to reach every edge with few documents."""

    ptx: int  # the compute capability, or 0 for no inline PTX
    tile: int = TILE
    threads: int = 256
    loads: int = 4  # in flight for each thread; a power of two
    queries_per_program: int = 8
    programs: int = 16384  # enough to load the GPU evenly; with more work than that, each takes several queries
    graph_queries: int = 512  # the largest batch that is recorded as a CUDA graph
    counted_pairs: int = 1 << 25  # of keys in a batch, beyond which sorting orders them sooner than counting
    part_queries: int = 170  # the fewest in a part of a batch that is searched while the host prepares the next
    part_pairs: int = 1 << 30  # and the fewest pairs of a query and a document: about a millisecond's work
    dense_lists: int = DENSE_LISTS
    block_candidates: int = _BLOCK_CANDIDATES
    deviations: float = 4.5  # how far a guessed threshold errs toward too many candidates


class Sizes(NamedTuple):
    """The sizes of one attempt's arrays."""

    k: int
    capacity: int  # candidates for each query
    sampled_tiles: int = 0  # none, if each query's floor is its threshold
    sample_rank: int = 1
    is_first: bool = False  # only then are a bounded query's candidates cut down before they are rescored

    @property
    def bytes_per_query(self) -> int:
        """The GPU memory for one query's candidates, their keys and documents, its sample, and its best k."""
        return 20 * self.capacity + 1024 * self.sampled_tiles + 40 * self.k


@lru_cache(256)
def first_sizes(docs: int, tiles: int, k: int, tuning: Tuning) -> Sizes:
    """The sizes for a first attempt on a shard of `docs` documents in `tiles` tiles.

    The threshold that they give nearly always lets through more than k candidates, and no more than the capacity.
    Any tiles are a fair sample of the documents, so the number of the best k among them follows Poisson's law.
    """
    sampled = min(ceil_div(tiles, 8), _SAMPLED_TILES)
    expected = _rescored(k) * sampled / tiles
    rank = max(1, int(expected + tuning.deviations * (math.sqrt(expected) + 0.9)))
    filled = rank / (sampled * tuning.threads)
    if filled > 0.8:  # too many of the best would share a thread, which reports only one
        return Sizes(k, max(docs, k), is_first=True)
    likely = -math.log1p(-filled) * sampled * tuning.threads
    capacity = int((likely + tuning.deviations * (math.sqrt(likely) + 1.5)) * tiles / sampled)
    return Sizes(k, max(min(capacity, docs), k), sampled, rank, is_first=True)


def _rescored(k: int) -> int:
    """How many documents to rescore, so that the k-th score is likely to clear the bound of all the others."""
    return k + k // 32 + 8


class Answers(NamedTuple):
    keys: np.ndarray  # int64 [queries, k]
    counts: np.ndarray  # int32 [queries]: the candidates, including those that found no room
    reached: np.ndarray  # int32 [queries]: the tile score from which every document was a candidate


Allocate = Callable[[str, torch.dtype, tuple[int, ...]], torch.Tensor]  # from a purpose, a type and a shape


class Attempt:
    """Enqueues the kernels for a plan that is on the device, without waiting for them."""

    def __init__(
        self,
        shard: Shard,
        tuning: Tuning,
        plan: torch.Tensor,
        queries: int,
        sizes: Sizes,
        allocate: Allocate | None = None,
    ) -> None:
        self._shard, self._tuning, self._plan, self._queries, self._sizes = shard, tuning, plan, queries, sizes
        self._allocate = allocate
        self.launches: list[Launch] = []  # what `run` enqueued, for a CUDA graph to repeat
        self.report = self._new("report", torch.int32, 2, round_up(queries, 4))  # both rows aligned alike
        self._counts, self._thresholds = self.report

    def run(self, bounded: bool, allowed: Allowed | None) -> torch.Tensor:
        """Return the [queries, k] keys. The `counts` and `reached` of `Answers` will be in the rows of `report`."""
        sizes, threads = self._sizes, self._tuning.threads
        samples = self._new("samples", torch.int32, self._queries, max(1, sizes.sampled_tiles) * threads)
        if sizes.sampled_tiles:
            self._score(sizes.sampled_tiles, allowed, samples, sample=True)
        sample = (samples, sizes.sampled_tiles * threads, sizes.sample_rank)
        arguments = (self._plan, *sample, self._thresholds, self._counts, _SAMPLED_TILES * threads)
        self._launch(choose_thresholds, (self._queries, 1), *arguments)
        candidates = self._new("candidates", torch.int64, self._queries, sizes.capacity)
        self._score(self._shard.layout.tiles, allowed, candidates, sample=False)
        return self._choose(candidates, bounded)

    def _score(self, tiles: int, allowed: Allowed | None, out: torch.Tensor, sample: bool) -> None:
        tuning, layout = self._tuning, self._shard.layout
        if tuning.ptx:
            per_program = max(1, min(self._queries * tiles // tuning.programs, tuning.queries_per_program))
        else:
            per_program = ceil_div(self._queries, max(1, _PORTABLE_PROGRAMS // tiles))
        programs = ceil_div(self._queries, per_program)
        scratch = None if tuning.ptx else self._new("tiles", torch.int32, programs * tiles, layout.tile_size)
        self._launch(
            score_tiles,
            (programs, tiles),
            *self._shard.postings,
            self._plan,
            *(allowed or (None, None)),
            self._thresholds,
            self._counts,
            out,
            out.shape[1],
            per_program,
            scratch,
            layout.tile_size,
            tuning.threads,
            tuning.loads,
            sample,
            tuning.ptx,
            num_warps=tuning.threads // LANES,
            num_stages=1,
            **({"maxnreg": _REGISTERS} if tuning.ptx else {}),
        )

    def _choose(self, candidates: torch.Tensor, bounded: bool) -> torch.Tensor:
        plan, queries, (k, capacity, _, _, is_first) = self._plan, self._queries, self._sizes
        found = (candidates, capacity, self._counts, self._shard.parts["tie_ranks"])
        cuts = chooses_in_one_program(self._sizes, self._tuning) and (is_first or not bounded)
        width = (min(_rescored(k), capacity) if bounded else k) if cuts else capacity
        keys = self._new("keys", torch.int64, queries, width)
        docs = self._new("docs", torch.int32, queries, width) if bounded else None
        if cuts:
            block = max(next_power_of_two(capacity), min(2048, self._tuning.block_candidates))
            arguments = (plan, *found, self._thresholds, keys, docs, width, block, bounded)
            self._launch(keep_best, (queries, 1), *arguments, num_warps=16)
        else:
            self._launch(keep_all, (ceil_div(capacity, 1024), queries), *found, keys, docs, 1024, bounded)
        if bounded:
            block = 8 if plan.is_cuda else 256  # the interpreter is slow with many programs
            grid = (ceil_div(width, block), queries)
            self._launch(rescore, grid, *self._shard.postings, plan, docs, keys, width, block, num_stages=1)
        if not cuts:
            return keys.topk(k).values
        best = self._new("best", torch.int64, queries, k)
        if queries * width**2 <= self._tuning.counted_pairs:
            self._launch(order_keys, (ceil_div(width, 64), queries), plan, keys, width, best, k, 64)
        else:
            self._launch(sort_keys, (queries, 1), plan, keys, width, best, k, next_power_of_two(width), num_warps=4)
        return best

    def _launch(self, kernel: Any, grid: tuple[int, int], *arguments: Any, **options: Any) -> None:
        self._run(KernelCall(kernel, grid, arguments, options))

    def _run(self, call: KernelCall) -> None:
        self.launches.append(Launch(call.launch(), call.grid, call.arguments))

    def _new(self, purpose: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        if self._allocate:
            return self._allocate(purpose, dtype, shape)
        return torch.empty(shape, dtype=dtype, device=self._plan.device)


class Rehearsal(Attempt):
    """Collects in `calls` the kernels of a usual search of a shard, for compiling them. It launches none."""

    def __init__(self, shard: Shard, tuning: Tuning) -> None:
        def allocate(purpose: str, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
            return torch.empty(1, dtype=dtype, device=shard.buffer.device).expand(shape)

        self.calls: list[KernelCall] = []
        docs = len(shard.layout.docs)
        sizes = first_sizes(docs, shard.layout.tiles, max(1, min(_USUAL_K, docs)), tuning)
        super().__init__(shard, tuning, allocate("plan", torch.int64, (1,)), _USUAL_QUERIES, sizes, allocate)
        self.run(bounded=False, allowed=None)

    def _run(self, call: KernelCall) -> None:
        self.calls.append(call)


def chooses_in_one_program(sizes: Sizes, tuning: Tuning) -> bool:
    """Whether our own kernels select and order the best k. Otherwise `torch.topk` does."""
    return sizes.capacity <= tuning.block_candidates and sizes.k <= _MAX_ORDERED_KEYS
