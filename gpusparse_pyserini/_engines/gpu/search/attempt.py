"""One pass of the kernels over a shard: plan, estimate thresholds, collect candidates, refine them, and select."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from ...._util.arrays import ceil_div, next_power_of_two
from ..kernels.formats import LANES
from ..kernels.grouping import FEATURES, MOST_GROUPS, compare_groups, join_groups, match_groups
from ..kernels.planning import plan_groups, plan_queries
from ..kernels.records import COUNT, GROUP, MAX_GROUP_SIZE, REPORT, START, STATE, STOP
from ..kernels.refining import ROW_LANES, refine, shortlist
from ..kernels.selection import RANKED_KEYS, keep_best, rank_keys, sort_keys
from ..kernels.thresholds import choose_group_sizes, choose_thresholds
from ..kernels.tiles import bound_tiles
from ..load.shard import Shard
from ..runtime.toolchain import KernelCall
from .request import Request
from .sizes import Sizes, Tuning, first_sizes

_REGISTERS = {256: 48, 512: 40}  # for each of a tile's threads, so that a multiprocessor holds five programs or three
_QUERIES_PER_PROGRAM = 16  # at most
_PORTABLE_PROGRAMS = 512  # each has a tile in global memory
_USUAL_K, _USUAL_QUERIES = 1000, 512  # the search command's default, and a part of its topics
_SORTED_QUERIES = 64  # enough for `_select` to choose sorting at the usual k
_FEWEST_KEYS = 256  # that a query is expected to choose from

Allocate = Callable[[str, torch.dtype, tuple[int, ...]], torch.Tensor]  # from a purpose, a type and a shape


class RequestLimits(NamedTuple):
    """The largest request that an attempt has arrays for."""

    queries: int
    length: int
    chunks: int
    table_length: int

    @classmethod
    def of(cls, request: Request) -> "RequestLimits":
        return cls(request.queries, request.length, 2 * request.chunk_count, request.table_length)  # groups need more


class Attempt:
    """The arrays and kernel calls that answer whatever is copied into `request`. Making one launches nothing."""

    def __init__(
        self,
        shard: Shard,
        tuning: Tuning,
        limits: RequestLimits,
        sizes: Sizes,
        kind: int,
        filter_bits: torch.Tensor | None = None,
        allocate: Allocate | None = None,
    ) -> None:
        self._shard, self._tuning, self._queries, self._sizes = shard, tuning, limits.queries, sizes
        self._kind, self._filter_bits, self._allocate, self._is_cuda = kind, filter_bits, allocate, shard.buffer.is_cuda
        self.calls: list[KernelCall] = []
        self.request = self._new("request", torch.int32, limits.length)
        self._states = self._new("states", torch.float64, limits.queries, STATE.value)
        self._tables = self._new("tables", torch.int64, limits.table_length)
        self._chunks = (self._new("chunks", torch.int32, 3 * limits.chunks + 1), limits.chunks)
        self._single_groups = self._new("single groups", torch.int32, limits.queries, GROUP.value)

        # What goes back to the host is one array, so that a small batch needs one copy.
        report_length, width = limits.queries * REPORT.value // 2, sizes.k or sizes.capacity
        self.output = self._new("output", torch.int64, report_length + limits.queries * width)
        self.report, self.best = self.output[:report_length], self.output[report_length:].view(limits.queries, width)
        self._missed, values = self.report.view(torch.float64), self.report.view(torch.int32)
        self._counts, self._starts, self._stops = values[COUNT:], values[START:], values[STOP:]

        lists = (shard.parts["terms"], shard.layout.sparse_lists)
        plans = (self._states, self._tables, *self._chunks, self._single_groups)
        self._add(plan_queries, (limits.queries, 1), *lists, self.request, *plans, self._counts, self._missed, 128)
        self._keys = self._new("candidates", torch.int64, limits.queries, sizes.capacity) if sizes.k else self.best
        if not sizes.is_listed:
            self._collect_candidates()
        counts = self._refine_shortlists() if sizes.shortlisted else self._refine(None, self._counts)
        if sizes.k and not sizes.needs_torch(tuning):
            self._select(counts)
        self._allocate = None  # the allocator may keep this attempt, and a cycle would hold GPU memory after `close`

    def run(self) -> None:
        """Enqueue the calls, one after another."""
        needs_torch = self._sizes.needs_torch(self._tuning)
        if needs_torch:
            self._keys.zero_()
        for call in self.calls:
            call.launch()
        if needs_torch:
            self.best.copy_(self._keys.topk(self._sizes.k).values)

    def _collect_candidates(self) -> None:
        sizes, grid, layout = self._sizes, (self._queries, 1), self._shard.layout
        sample_size, groups = sizes.sampled_tiles * self._tuning.threads, (self._single_groups, self.request)
        samples = self._new("samples", torch.int32, self._queries, max(1, sample_size))
        if sizes.sampled_tiles:
            self._accumulate(sizes.sampled_tiles, groups, samples, sample=True)
        sample, block = (self.request, self._states, samples, sample_size, sizes.sample_rank), self._tuning.sample_size
        self._add(choose_thresholds, grid, *sample, self._single_groups, self._counts, self._missed, block)
        if sizes.group_size > 1:
            features = self._new("features", torch.float16, self._queries, FEATURES.value)
            members = self._new("members", torch.int32, 1 + self._queries, MAX_GROUP_SIZE.value)
            # A small k would make rows seem free, and bounds so loose that the candidates overflow.
            row_costs = max(sizes.k, self._tuning.block_keys // 8) * self._tuning.row_cost_for(layout)
            costs = (sizes.low_rank, sizes.group_size, len(layout.docs), layout.tiles, row_costs)
            self._add(choose_group_sizes, grid, *sample, *costs, features, members, block)
            groups = self._form_groups(features, members)
        self._accumulate(layout.tiles, groups, self._keys, sample=False)

    def _form_groups(self, features: torch.Tensor, members: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The groups' records, and an array that starts with their count."""
        queries = self._queries
        block, most = (32, _USUAL_QUERIES) if queries <= _USUAL_QUERIES else (64, MOST_GROUPS.value)
        pairs = (ceil_div(queries, block), ceil_div(queries, block))
        gains = (self._new("gains", torch.int32, queries, queries), queries)
        suitors = self._new("suitors", torch.int32, queries)
        for size in range(1, self._sizes.group_size // 2 + 1):
            joined = self._new(f"members of {2 * size}", torch.int32, *members.shape)
            self._add(
                compare_groups, pairs, members, self._states, features, size, *gains, suitors, block, num_stages=2
            )
            self._add(match_groups, (queries, 1), members, *gains, suitors, most)
            self._add(join_groups, (1, 1), members, suitors, size, joined, num_warps=16)
            members = joined
        groups = self._new("groups", torch.int32, *self._single_groups.shape)
        plans = (self._states, self._tables, *self._chunks, self._single_groups, members, groups)
        self._add(plan_groups, (queries, 1), self.request, *plans, self._missed, self._shard.layout.tiles)
        return groups, members

    def _accumulate(
        self, tiles: int, groups: tuple[torch.Tensor, torch.Tensor], out: torch.Tensor, sample: bool
    ) -> None:
        tuning, queries = self._tuning, self._queries
        fewest = 1 if sample else self._sizes.group_size // 2 or 1  # a program with no group would only take time
        if tuning.ptx:
            programs = ceil_div(queries, max(fewest, min(queries * tiles // tuning.programs, _QUERIES_PER_PROGRAM)))
        else:
            programs = min(queries, max(1, _PORTABLE_PROGRAMS // tiles))
        scratch = None if tuning.ptx else self._new("tiles", torch.int32, programs * tiles, tuning.tile)
        plans = (self.request, *self._chunks, self._filter_bits, *groups)
        shape = (tuning.tile, tuning.threads, sample, tuning.ptx)
        arguments = (*self._shard.postings, *plans, self._counts, out, out.shape[1], scratch, *shape)
        options = {"num_warps": tuning.threads // LANES, "num_stages": 1}
        if tuning.ptx and tuning.threads in _REGISTERS:
            options["maxnreg"] = _REGISTERS[tuning.threads]
        self.calls.append(
            KernelCall(bound_tiles, (programs, tiles), arguments, options, tuning.ptx and 4 * tuning.tile)
        )

    def _refine_shortlists(self) -> torch.Tensor:
        """Refine the best candidates, and then the others that could beat them. Returns each query's count of keys."""
        sizes, most = self._sizes, self._tuning.block_keys
        block = most // 2 if 3 * sizes.shortlisted <= most else most
        candidates, self._keys = self._keys, self._new("shortlists", torch.int64, *self._keys.shape)
        lists = (candidates, sizes.capacity, self._counts, self._keys, self._starts, self._stops, self._missed)
        for rank, is_first in ((sizes.shortlisted, 1), (sizes.k, 0)):
            arguments = (self.request, self._states, *lists, rank, is_first, block)
            self._add(shortlist, (self._queries, 1), *arguments, num_warps=8)
            self._refine(self._starts, self._stops)
        return self._stops

    def _refine(self, starts: torch.Tensor | None, stops: torch.Tensor) -> torch.Tensor:
        tuning, width = self._tuning, self._keys.shape[1]
        threads = 128 if self._is_cuda or tuning.ptx else 2048  # the interpreter is slow with many programs
        programs = min(ceil_div(width, threads // ROW_LANES.value), ceil_div(tuning.programs, self._queries))
        lists = (self._keys, width, starts, stops, self._missed)
        scoring = (*self._shard.rows, *self._shard.formula(self._kind))
        arguments = (*scoring, self.request, self._states, self._tables, *lists)
        self._add(
            refine, (programs, self._queries), *arguments, self._sizes.is_listed, threads, tuning.ptx, num_stages=1
        )
        return stops

    def _select(self, counts: torch.Tensor) -> None:
        queries, k, tuning = self._queries, self._sizes.k, self._tuning
        keys = (self.request, self._keys, self._keys.shape[1], counts)
        if queries * max(k, _FEWEST_KEYS) ** 2 <= tuning.counted_pairs and keys[2] <= tuning.usual_capacity:
            programs = min(ceil_div(keys[2], RANKED_KEYS.value), ceil_div(tuning.programs, 4 * queries))
            self._add(rank_keys, (programs, queries), *keys, self.best, k)
        else:
            kept = self._new("kept", torch.int64, queries, k)
            self._add(keep_best, (queries, 1), *keys, kept, k, tuning.block_keys, num_warps=8, maxnreg=80)
            self._add(sort_keys, (queries, 1), self.request, kept, self.best, k, next_power_of_two(k), num_warps=8)

    def _add(self, kernel: Any, grid: tuple[int, int], *arguments: Any, **options: Any) -> None:
        self.calls.append(KernelCall(kernel, grid, arguments, options))

    def _new(self, purpose: str, dtype: torch.dtype, *shape: int) -> torch.Tensor:
        if self._allocate:
            return self._allocate(purpose, dtype, shape)
        return torch.empty(shape, dtype=dtype, device=self._shard.buffer.device)


def sizes_for(shard: Shard, tuning: Tuning, queries: int, k: int, excluded: int = 0) -> Sizes:
    """The sizes for a first attempt of `queries` queries on the tiles of a shard."""
    docs = len(shard.layout.docs)
    return first_sizes(docs, k, excluded, tuning.group_size_for(queries, docs), not shard.layout.holds_rows, tuning)


def usual_calls(shard: Shard, tuning: Tuning, kind: int) -> list[KernelCall]:
    """A call of each kernel of a usual search of a shard, for compiling them."""
    sizes = sizes_for(shard, tuning, _USUAL_QUERIES, max(1, min(_USUAL_K, len(shard.layout.docs))))

    def allocate(purpose: str, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
        needed = shape if purpose == "output" else (1,)  # only that one is cut into views
        return torch.empty(needed, dtype=dtype, device=shard.buffer.device).expand(shape)

    return Attempt(shard, tuning, RequestLimits(_SORTED_QUERIES, 1, 1, 1), sizes, kind, allocate=allocate).calls
