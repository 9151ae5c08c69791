"""The kernels' settings, and the sizes of an attempt that follow from them."""

import math
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from ...._util.arrays import ceil_div, next_power_of_two
from ...._util.machine import memory_bytes
from ..load.layout import DENSE_LISTS, Layout

SLOTS_PER_THREAD = 32
MOST_QUERIES = 2048  # in one attempt

_MOST_BLOCKS = 32  # of keys, beyond which a merge sort selects sooner than one program
_LOOSE_ROOM = 3  # times the usual capacity, for a group, whose looser bounds are planned to fill half of that at most


@dataclass(frozen=True, eq=False)
class Tuning:
    """The kernels' settings. Tests shrink them, to reach every edge with few documents."""

    ptx: int  # the compute capability, or 0 for no inline PTX
    tile: int
    threads: int  # that share a tile
    dense_lists: int = DENSE_LISTS
    refining_threads: int = 128  # in each program of `refine`
    programs: int = 8192  # enough to load the GPU evenly; with more work than that, each takes several queries
    bus_programs: int = 128  # of `refine`: enough to fill the bus, where rows are in host memory
    sample_size: int = 4096  # accumulators, one from each thread of the sampled tiles
    deviations: float = 4.5  # how far an estimated threshold errs toward too many candidates
    block_keys: int = 4096  # that one program selects from at a time
    counted_pairs: int = 1 << 23  # of keys in a batch, beyond which sorting orders them sooner than counting
    shared_pairs: int = 1 << 28  # the fewest pairs of a query and a document for which groups of two pay
    row_cost: int = 3000  # the time that refining a candidate takes, in postings
    pinned_row_cost: int = 200_000  # the same, where rows are in host memory
    most_excluded: int = 1024  # documents that a query looks up in a list; a longer one becomes bits
    most_filters: int = 1024  # whose bits a stream keeps for a shard
    most_pinned: int = field(default_factory=lambda: memory_bytes() // 2)  # bytes of rows in host memory
    part_queries: int = 250  # in a part of a batch, which is searched while the host prepares the next
    part_pairs: int = 1 << 30  # or more, to have this many pairs of a query and a document: a millisecond's work

    @property
    def most_ordered(self) -> int:
        """The largest k that one program selects."""
        return self.block_keys * 6 // 10

    @property
    def usual_capacity(self) -> int:
        """The least room for a query's candidates, which is enough for the ties that short queries often have."""
        return 2 * self.block_keys

    def row_cost_for(self, layout: Layout) -> int:
        return self.row_cost if layout.holds_rows else self.pinned_row_cost

    def group_size_for(self, queries: int, docs: int) -> int:
        """The most queries in a group. Forming groups takes a fixed time, and twice that for groups of four."""
        pairs = queries * docs
        return 1 if queries == 1 or pairs < self.shared_pairs else 2 if pairs < 4 * self.shared_pairs else 4


class Sizes(NamedTuple):
    """What one attempt does, and the sizes of its arrays."""

    k: int  # or 0, to leave the keys of listed documents as they are
    capacity: int  # candidates for each query
    is_listed: bool = False  # whether a query's candidates are the documents that it lists, and no tile is read
    is_first: bool = False
    sampled_tiles: int = 0  # or 0, if each query's floor is its threshold
    sample_rank: int = 1  # the rank in the sample that gives the threshold
    group_size: int = 1  # the most queries in a group
    low_rank: int = 1  # the rank in the sample down to which a group's loose bounds may let documents through
    shortlisted: int = 0  # candidates that are refined first, to rule others out; or 0, to refine all at once

    def needs_merging(self, tuning: Tuning) -> bool:
        """Whether a query has too many keys for one program to select from."""
        return self.k > tuning.most_ordered or (self.k > 0 and self.capacity > _MOST_BLOCKS * tuning.block_keys)

    def bytes_per_query(self, tuning: Tuning) -> int:
        """The GPU memory for one query's arrays of keys, its sample, and a table and plan of usual sizes."""
        key_arrays = 1 + bool(self.shortlisted) + self.needs_merging(tuning)
        return 8 * self.capacity * key_arrays + 4 * self.sampled_tiles * tuning.threads + 16 * self.k + 24_000


@lru_cache(256)
def first_sizes(docs: int, k: int, excluded: int, group_size: int, rows_on_host: bool, tuning: Tuning) -> Sizes:
    """The sizes for a first attempt on a shard of `docs` documents, where each query excludes `excluded` at most.

    The threshold that they give nearly always lets through enough candidates, and no more than the capacity.
    Any tiles are a fair sample of the documents, so the number of the best among them follows Poisson's law.
    """
    tiles, depth = max(1, ceil_div(docs, tuning.tile)), k + excluded
    sampled = min(ceil_div(tiles, 8), tuning.sample_size // tuning.threads)
    expected, sample_size = depth * sampled / tiles, sampled * tuning.threads
    rank = max(1, int(expected + tuning.deviations * (math.sqrt(expected) + 0.9)))
    if rank > 0.8 * sample_size:  # too many of the best would share a thread, which reports only one
        sizes = Sizes(k, max(docs, k), is_first=True)
    else:
        likely = -math.log1p(-rank / sample_size) * sample_size
        needed = int((likely + tuning.deviations * (math.sqrt(likely) + 1.5)) * tiles / sampled * 1.25)
        sizes = Sizes(k, max(min(max(needed, tuning.usual_capacity), docs), k), False, True, sampled, rank)
    if depth > tuning.most_ordered or sizes.needs_merging(tuning):
        return sizes
    if group_size > 1 and sizes.sampled_tiles:
        capacity = max(min(_LOOSE_ROOM * sizes.capacity, docs, _MOST_BLOCKS * tuning.block_keys), k)
        low_rank = int(min(capacity / 2 * sampled / tiles, 0.7 * sample_size))
        sizes = sizes._replace(capacity=capacity, group_size=group_size, low_rank=max(rank, low_rank))
    if sizes.group_size > 1 or rows_on_host or sizes.capacity > tuning.usual_capacity:
        spare = depth // 4 + tuning.block_keys // 64
        sizes = sizes._replace(shortlisted=depth + (spare // 6 if rows_on_host else spare))
    return sizes


def listed_sizes(k: int, most_listed: int) -> Sizes:
    """The sizes for queries that each list at most `most_listed` documents as their candidates."""
    return Sizes(k, max(next_power_of_two(max(most_listed, 64)), k), is_listed=True, is_first=True)
