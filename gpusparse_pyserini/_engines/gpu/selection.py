"""The kernels that select: a threshold from a sample, the best of the candidates, and their order."""

import triton
import triton.language as tl

from .constants import FLOOR, ROW, UPPER_HALF
from .device_keys import bits_of, pack_key, score_bits_of


@triton.jit
def _lower_bound_of_best(values: tl.tensor, wanted: tl.tensor) -> tl.tensor:
    """The positive value that at least `wanted` of `values` reach and the fewest others do, by bisection."""
    low = tl.full([], 1, values.dtype)
    high, reaching = tl.max(values), tl.sum((values >= low).to(tl.int32))
    while (reaching > wanted) & (low < high):
        middle = high - (high - low) // 2
        count = tl.sum((values >= middle).to(tl.int32))
        low, reaching = tl.where(count >= wanted, middle, low), tl.where(count >= wanted, count, reaching)
        high = tl.where(count >= wanted, high, middle - 1)
    return low


@triton.jit(do_not_specialize=["sample_size", "rank"])
def choose_thresholds(
    plan: tl.tensor,
    samples: tl.tensor,
    sample_size: tl.tensor,
    rank: tl.tensor,
    thresholds: tl.tensor,
    counts: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Set `thresholds[query]` to the `rank`-th best of its sample, or to its floor, and clear `counts[query]`.

    `samples` is int32 [queries, sample_size]. The grid is [queries].
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(plan):
        return
    sample = tl.load(samples + query.to(tl.int64) * sample_size + place, place < sample_size, 0)
    floor = tl.load(plan + (1 + query) * ROW + FLOOR).to(tl.int32)
    tl.store(thresholds + query, tl.maximum(_lower_bound_of_best(sample, rank), floor))
    tl.store(counts + query, 0)


@triton.jit
def _as_keys(candidates: tl.tensor, mask: tl.tensor, tie_ranks: tl.tensor, BOUNDED: tl.constexpr) -> tl.tuple:
    """The keys and documents of the candidates at these addresses. A bounded query's keys hold its tile scores."""
    candidate = tl.load(candidates, mask, 0)
    doc, score = candidate.to(tl.int32), (candidate >> UPPER_HALF).to(tl.int32)
    if not BOUNDED:
        score = bits_of(score)
    key = pack_key(score, tl.load(tie_ranks + doc, mask, 0))
    return tl.where(mask, key, 0), doc


@triton.jit(do_not_specialize=["capacity", "width"])
def keep_best(
    plan: tl.tensor,
    candidates: tl.tensor,
    capacity: tl.tensor,
    counts: tl.tensor,
    tie_ranks: tl.tensor,
    thresholds: tl.tensor,
    keys: tl.tensor,
    docs: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    BOUNDED: tl.constexpr,
) -> None:
    """Write the best `width` of each query's [queries, capacity] candidates, unordered and followed by NO_HIT.

    `keys` and, for bounded queries, `docs` are [queries, width]. The grid is [queries].
    """
    query = tl.program_id(0).to(tl.int64)
    if query >= tl.load(plan):
        return
    count = tl.minimum(tl.load(counts + query), capacity)
    found = (candidates + query * capacity, count, tie_ranks)
    if tl.maximum(count, width) <= BLOCK // 2:  # as usual, since the capacity allows for bad luck
        _keep_best(found, query, thresholds, keys, docs, width, BLOCK // 2, BOUNDED)
    else:
        _keep_best(found, query, thresholds, keys, docs, width, BLOCK, BOUNDED)


@triton.jit
def _keep_best(
    found: tl.tuple,
    query: tl.tensor,
    thresholds: tl.tensor,
    keys: tl.tensor,
    docs: tl.tensor,
    width: tl.tensor,
    BLOCK: tl.constexpr,
    BOUNDED: tl.constexpr,
) -> None:
    candidates, count, tie_ranks = found
    place = tl.arange(0, BLOCK)
    key, doc = _as_keys(candidates + place, place < count, tie_ranks, BOUNDED)
    cut = _lower_bound_of_best(key, width)
    at = query * width + tl.cumsum((key >= cut).to(tl.int32), 0) - 1
    tl.store(keys + at, key, key >= cut)
    tl.store(keys + query * width + place, 0, (place >= count) & (place < width))
    if BOUNDED:
        tl.store(docs + at, doc, key >= cut)
        # Documents left out by their bound are as unproved as those below the threshold.
        tl.store(thresholds + query, score_bits_of(cut) + 1, count > width)


@triton.jit(do_not_specialize=["capacity"])
def keep_all(
    candidates: tl.tensor,
    capacity: tl.tensor,
    counts: tl.tensor,
    tie_ranks: tl.tensor,
    keys: tl.tensor,
    docs: tl.tensor,
    BLOCK: tl.constexpr,
    BOUNDED: tl.constexpr,
) -> None:
    """Write the keys and documents of all [queries, capacity] candidates, where one program cannot hold them.

    The grid is [blocks of candidates, queries].
    """
    query, place = tl.program_id(1), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    at = query.to(tl.int64) * capacity + place
    key, doc = _as_keys(candidates + at, place < tl.minimum(tl.load(counts + query), capacity), tie_ranks, BOUNDED)
    tl.store(keys + at, key, place < capacity)
    if BOUNDED:
        tl.store(docs + at, doc, place < capacity)


@triton.jit(do_not_specialize=["width", "k"])
def order_keys(
    plan: tl.tensor, keys: tl.tensor, width: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Write the largest k of [queries, width] `keys` to [queries, k] `best`, descending, by counting larger keys.

    The grid is [blocks of keys, queries], so even one query uses much of the GPU.
    """
    query, place = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if query >= tl.load(plan):
        return
    row = keys + query * width
    key = tl.load(row + place, place < width, 0)
    larger = tl.zeros([BLOCK, BLOCK], tl.int32)
    for first in range(0, width, BLOCK):
        others = first + tl.arange(0, BLOCK)
        larger += (tl.load(row + others, others < width, 0)[:, None] > key[None, :]).to(tl.int32)
    rank = tl.where(key == 0, place, tl.sum(larger, 0))
    tl.store(best + query * k + rank, key, (place < width) & (rank < k))


@triton.jit(do_not_specialize=["width", "k"])
def sort_keys(
    plan: tl.tensor, keys: tl.tensor, width: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """What `order_keys` does, by sorting. That is less work, but the grid is only [queries]."""
    query, place = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    if query >= tl.load(plan):
        return
    key = tl.load(keys + query * width + place, place < width, 0)
    tl.store(best + query * k + place, tl.sort(key, descending=True), place < k)
