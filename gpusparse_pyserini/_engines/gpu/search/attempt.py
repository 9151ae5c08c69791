"""One pass of the kernels over a shard: plan, estimate thresholds, collect candidates, refine them, and select."""

from typing import Any, NamedTuple

import numpy as np

from ...._util.arrays import ceil_div, next_power_of_two, round_up
from ..kernels.formats import (
    COUNT,
    FEATURES,
    GROUP,
    GROUP_BITS,
    LANES,
    MAX_GROUP_SIZE,
    RANKED_KEYS,
    REPORT,
    ROW_LANE_BITS,
    START,
    STATE,
    STOP,
)
from ..load.shard import Shard
from ..runtime.buffer import NO_MEMORY, Buffer
from ..runtime.calls import Constant, KernelCall
from .request import Request
from .sizes import Sizes, Tuning, first_sizes

_REGISTERS = {256: 48, 512: 40}  # for each of a tile's threads, so that a multiprocessor holds five programs or three
_QUERIES_PER_PROGRAM = 16  # at most
_PORTABLE_PROGRAMS = 512  # each has a tile in global memory
_USUAL_K, _USUAL_QUERIES = 1000, 512  # the search command's default, and a part of its topics
_LONE_K = 10  # the default of `search`
_FEWEST_KEYS = 256  # that a query is expected to choose from
_NUMBERED_KEYS = 256  # by one program
_ALIGNMENT = 512  # bytes, of each array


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
    """The arrays and kernel calls that answer whatever is copied into `request`. Making one launches nothing.

    The arrays lie in the first `nbytes` of `memory`. `filter_bits` is the table of a request's long filters.
    """

    def __init__(
        self,
        memory: Buffer,
        shard: Shard,
        tuning: Tuning,
        limits: RequestLimits,
        sizes: Sizes,
        kind: int,
        filter_bits: Buffer | None = None,
    ) -> None:
        self._shard, self._tuning, self._queries, self._sizes = shard, tuning, limits.queries, sizes
        self._kind, self._filter_bits, self._memory, self.nbytes = kind, filter_bits, memory, 0
        self.calls: list[KernelCall] = []
        self.request = self._new(np.int32, limits.length)
        self._states = self._new(np.float64, limits.queries, STATE)
        self._tables = self._new(np.int64, limits.table_length)
        self._chunks = (self._new(np.int32, 3 * limits.chunks + 1), limits.chunks)
        self._single_groups = self._new(np.int32, limits.queries, GROUP)

        # What goes back to the host is one array, so that a small batch needs one copy.
        report_length, width = limits.queries * REPORT // 2, sizes.k or sizes.capacity
        self.output = self._new(np.int64, report_length + limits.queries * width)
        self.report, self.best = (
            self.output[:report_length],
            self.output.at(8 * report_length, np.int64, limits.queries, width),
        )
        self._missed, values = self.report.view(np.float64), self.report.view(np.int32)
        self._counts, self._starts, self._stops = values[COUNT:], values[START:], values[STOP:]

        lists = (shard.parts["terms"], shard.layout.sparse_lists)
        plans = (self._states, self._tables, *self._chunks, self._single_groups)
        self._add(
            "planning.plan_queries",
            (limits.queries, 1),
            *lists,
            self.request,
            *plans,
            self._counts,
            self._missed,
            Constant(128),
        )
        self._keys = self._new(np.int64, limits.queries, sizes.capacity) if sizes.k else self.best
        if not sizes.is_listed:
            self._collect_candidates()
        counts = self._refine_shortlists() if sizes.shortlisted else self._refine(None, self._counts)
        if sizes.needs_merging(tuning):
            self._merge(counts)
        elif sizes.k:
            self._select(counts)
        if sizes.k and shard.layout.is_whole:
            grid, keys = (ceil_div(sizes.k, _NUMBERED_KEYS), limits.queries), (self.request, self.best, sizes.k)
            self._add("selection.number_keys", grid, *keys, shard.parts["tie_order"], Constant(_NUMBERED_KEYS))

    def _collect_candidates(self) -> None:
        sizes, grid, layout = self._sizes, (self._queries, 1), self._shard.layout
        sample_size, groups = sizes.sampled_tiles * self._tuning.threads, (self._single_groups, self.request)
        samples = self._new(np.int32, self._queries, max(1, sample_size))
        if sizes.sampled_tiles:
            self._accumulate(sizes.sampled_tiles, groups, samples, sample=True)
        sample, block = (
            (self.request, self._states, samples, sample_size, sizes.sample_rank),
            Constant(self._tuning.sample_size),
        )
        self._add("thresholds.choose_thresholds", grid, *sample, self._single_groups, self._counts, self._missed, block)
        if sizes.group_size > 1:
            features = self._new(np.float16, self._queries, FEATURES)
            members = self._new(np.int32, 1 + self._queries, MAX_GROUP_SIZE)
            # A small k would make rows seem free, and bounds so loose that the candidates overflow.
            row_costs = max(sizes.k, self._tuning.block_keys // 8) * self._tuning.row_cost_for(layout)
            costs = (sizes.low_rank, sizes.group_size, len(layout.docs), layout.tiles, row_costs)
            self._add("thresholds.choose_group_sizes", grid, *sample, *costs, features, members, block)
            groups = self._form_groups(features, members)
        self._accumulate(layout.tiles, groups, self._keys, sample=False)

    def _form_groups(self, features: Buffer, members: Buffer) -> tuple[Buffer, Buffer]:
        """The groups' records, and an array that starts with their count."""
        queries = self._queries
        block, most = (32, _USUAL_QUERIES) if queries <= _USUAL_QUERIES else (64, 1 << GROUP_BITS)
        pairs = (ceil_div(queries, block), ceil_div(queries, block))
        gains = (self._new(np.int32, queries, queries), queries)
        suitors = self._new(np.int32, queries)
        for size in range(1, self._sizes.group_size // 2 + 1):
            joined = self._new(np.int32, *members.shape)
            self._add(
                "grouping.compare_groups",
                pairs,
                members,
                self._states,
                features,
                size,
                *gains,
                suitors,
                Constant(block),
                num_stages=2,
            )
            self._add("grouping.match_groups", (queries, 1), members, *gains, suitors, Constant(most))
            self._add("grouping.join_groups", (1, 1), members, suitors, size, joined, num_warps=16)
            members = joined
        groups = self._new(np.int32, *self._single_groups.shape)
        plans = (self._states, self._tables, *self._chunks, self._single_groups, members, groups)
        self._add("planning.plan_groups", (queries, 1), self.request, *plans, self._missed, self._shard.layout.tiles)
        return groups, members

    def _accumulate(self, tiles: int, groups: tuple[Buffer, Buffer], out: Buffer, sample: bool) -> None:
        tuning, queries = self._tuning, self._queries
        fewest = 1 if sample else self._sizes.group_size // 2 or 1  # a program with no group would only take time
        if tuning.ptx:
            programs = ceil_div(queries, max(fewest, min(queries * tiles // tuning.programs, _QUERIES_PER_PROGRAM)))
        else:
            programs = min(queries, max(1, _PORTABLE_PROGRAMS // tiles))
        scratch = None if tuning.ptx else self._new(np.int32, programs * tiles, tuning.tile)
        plans = (self.request, *self._chunks, self._filter_bits, *groups)
        shape = map(Constant, (tuning.tile, tuning.threads, sample, tuning.ptx))
        arguments = (*self._shard.postings, *plans, self._counts, out, out.shape[1], scratch, *shape)
        options = {"num_warps": tuning.threads // LANES, "num_stages": 1}
        if tuning.ptx and tuning.threads in _REGISTERS:
            options["maxnreg"] = _REGISTERS[tuning.threads]
        tile_bytes = tuning.ptx and 4 * tuning.tile
        self.calls.append(
            KernelCall("tiles.bound_tiles", (programs, tiles), arguments, options, tile_bytes, not sample)
        )

    def _refine_shortlists(self) -> Buffer:
        """Refine the best candidates, and then the others that could beat them. Returns each query's count of keys."""
        sizes, most = self._sizes, self._tuning.block_keys
        block = most // 2 if 3 * sizes.shortlisted <= most else most
        candidates, self._keys = self._keys, self._new(np.int64, *self._keys.shape)
        lists = (candidates, sizes.capacity, self._counts, self._keys, self._starts, self._stops, self._missed)
        for rank, is_first in ((sizes.shortlisted, 1), (sizes.k, 0)):
            arguments = (self.request, self._states, *lists, rank, is_first, Constant(block))
            self._add("refining.shortlist", (self._queries, 1), *arguments, num_warps=8)
            if is_first and not self._shard.layout.holds_rows:
                spans = (self.request, self._keys, sizes.capacity, self._starts, self._stops)
                self._add("refining.sort_by_document", (self._queries, 1), *spans, Constant(block), num_warps=8)
            self._refine(self._starts, self._stops)
        return self._stops

    def _refine(self, starts: Buffer | None, stops: Buffer) -> Buffer:
        tuning, width = self._tuning, self._keys.shape[1]
        threads = tuning.refining_threads
        all_programs = tuning.programs if self._shard.layout.holds_rows else tuning.bus_programs
        programs = min(ceil_div(width, threads >> ROW_LANE_BITS), ceil_div(all_programs, self._queries))
        lists = (self._keys, width, starts, stops, self._missed)
        scoring = (*self._shard.rows, self._shard.parts["deleted"], *self._shard.formula(self._kind))
        arguments = (*scoring, self.request, self._states, self._tables, *lists)
        self._add(
            "refining.refine",
            (programs, self._queries),
            *arguments,
            *map(Constant, (self._sizes.is_listed, threads, tuning.ptx)),
            num_stages=1,
        )
        return stops

    def _select(self, counts: Buffer) -> None:
        queries, k, tuning = self._queries, self._sizes.k, self._tuning
        keys = (self.request, self._keys, self._keys.shape[1], counts)
        if queries * max(k, _FEWEST_KEYS) ** 2 <= tuning.counted_pairs and keys[2] <= tuning.usual_capacity:
            programs = min(ceil_div(keys[2], RANKED_KEYS), ceil_div(tuning.programs, 4 * queries))
            self._add("selection.rank_keys", (programs, queries), *keys, self.best, k)
        else:
            kept = self._new(np.int64, queries, k)
            self._add(
                "selection.keep_best",
                (queries, 1),
                *keys,
                kept,
                k,
                Constant(tuning.block_keys),
                num_warps=8,
                maxnreg=80,
            )
            self._add(
                "selection.sort_keys",
                (queries, 1),
                self.request,
                kept,
                self.best,
                k,
                Constant(next_power_of_two(k)),
                num_warps=8,
            )

    def _merge(self, counts: Buffer) -> None:
        """Select by a merge sort in which each run keeps only its best k."""
        queries, k, (keys, width) = self._queries, self._sizes.k, (self._keys, self._keys.shape[1])
        span, block = self._tuning.block_keys // 4, self._tuning.block_keys // 8
        grid = (ceil_div(width, span), queries)
        self._add("selection.sort_runs", grid, self.request, keys, width, counts, self.best, k, Constant(span))
        spare = self._new(np.int64, queries, width)
        while keys is not self.best:
            merged = self.best if 2 * span >= width else spare
            grid = (ceil_div(width, span) * ceil_div(min(span, k), block), queries)
            runs = (self.request, keys, width, counts, span)
            self._add("selection.merge_runs", grid, *runs, merged, merged.shape[1], k, Constant(block))
            keys, spare, span = merged, keys, 2 * span

    def _add(self, kernel: str, grid: tuple[int, int], *arguments: Any, **options: Any) -> None:
        self.calls.append(KernelCall(kernel, grid, arguments, options))

    def _new(self, dtype: type, *shape: int) -> Buffer:
        array = self._memory.at(self.nbytes, dtype, *shape)
        self.nbytes += round_up(array.nbytes, _ALIGNMENT)
        return array


def sizes_for(shard: Shard, tuning: Tuning, queries: int, k: int, excluded: int = 0) -> Sizes:
    """The sizes for a first attempt of `queries` queries on the tiles of a shard."""
    docs = len(shard.layout.docs)
    return first_sizes(docs, k, excluded, tuning.group_size_for(queries, docs), not shard.layout.holds_rows, tuning)


def usual_calls(shard: Shard, tuning: Tuning, kind: int) -> list[KernelCall]:
    """A call of each kernel with which a shard is usually searched, for a batch and for one query, to load them."""

    def calls(queries: int, k: int) -> list[KernelCall]:
        sizes = sizes_for(shard, tuning, queries, max(1, min(k, len(shard.layout.docs))))
        return Attempt(NO_MEMORY, shard, tuning, RequestLimits(queries, 1, 1, 1), sizes, kind).calls

    return calls(_USUAL_QUERIES, _USUAL_K) + calls(1, _LONE_K)
