"""The kernels that select each query's best k keys, sort them, and number them."""

import triton
import triton.language as tl

from . import formats
from .records import QUERY_COUNT, REPORT
from .scoring import RANK_MASK

RANKED_KEYS = tl.constexpr(formats.RANKED_KEYS)

_COMPARED_KEYS = tl.constexpr(256)


@triton.jit
def lower_bound_of_best(values: tl.tensor, wanted: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """A value that at least `wanted` of `values` reach, or 1 if no more than that many are positive.

    Bisection raises the value until no others reach it, or until it is within 2**-BITS of the highest such value.
    """
    low, high, reaching = tl.full([], 1, values.dtype), tl.max(values), tl.sum((values > 0).to(tl.int32))
    if reaching > wanted:
        low = tl.min(tl.where(values > 0, values, high))
    while (reaching > wanted) & (high - low > low >> BITS):
        middle = high - (high - low) // 2
        count = tl.sum((values >= middle).to(tl.int32))
        low, reaching = tl.where(count >= wanted, middle, low), tl.where(count >= wanted, count, reaching)
        high = tl.where(count >= wanted, high, middle - 1)
    return low


@triton.jit
def keep_best(
    request: tl.tensor,
    keys: tl.tensor,
    width: tl.tensor,
    counts: tl.tensor,
    best: tl.tensor,
    k: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Write the best of the first `counts` of [queries, width] `keys` to [queries, k] `best`, unordered.

    NO_HIT fills the rest. k is below BLOCK. If a query has more than BLOCK keys, they are overwritten. The grid is
    [queries].
    """
    query = tl.program_id(0).to(tl.int64)
    if query >= tl.load(request + QUERY_COUNT):
        return
    keys, count = keys + query * width, tl.minimum(tl.load(counts + query * REPORT), width)
    while count > BLOCK:
        _keep_best(keys + count - BLOCK, BLOCK, keys + count - BLOCK, k, BLOCK)
        count -= BLOCK - k
        tl.debug_barrier()
    if tl.maximum(count, k) <= BLOCK // 2:
        _keep_best(keys, count, best + query * k, k, BLOCK // 2)
    else:
        _keep_best(keys, count, best + query * k, k, BLOCK)


@triton.jit
def _keep_best(keys: tl.tensor, count: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    place = tl.arange(0, BLOCK)
    key = tl.load(keys + place, place < count, 0)
    is_kept = (key >= lower_bound_of_best(key, k, 63)).to(tl.int32)
    tl.store(best + tl.cumsum(is_kept, 0) - 1, key, is_kept != 0)
    tl.store(best + place, 0, (place >= tl.sum(is_kept)) & (place < k))


@triton.jit
def sort_keys(request: tl.tensor, keys: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Write the [queries, k] `keys` to `best` in descending order. The grid is [queries]."""
    query, place = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    key = tl.load(keys + query * k + place, place < k, 0)
    tl.store(best + query * k + place, tl.sort(key, descending=True), place < k)


@triton.jit
def rank_keys(
    request: tl.tensor, keys: tl.tensor, width: tl.tensor, counts: tl.tensor, best: tl.tensor, k: tl.tensor
) -> None:
    """Do what `keep_best` and `sort_keys` do together, by counting the keys that are larger than each.

    That is more work, but the grid is [programs that share a query, queries], so even one query fills the GPU.
    """
    query = tl.program_id(1).to(tl.int64)
    if query >= tl.load(request + QUERY_COUNT):
        return
    keys, best, count = keys + query * width, best + query * k, tl.minimum(tl.load(counts + query * REPORT), width)
    for first in range(tl.program_id(0) * RANKED_KEYS, tl.maximum(count, k), tl.num_programs(0) * RANKED_KEYS):
        place = first + tl.arange(0, RANKED_KEYS)
        key = tl.load(keys + place, place < count, 0)
        larger, hits = tl.zeros([RANKED_KEYS, _COMPARED_KEYS], tl.int32), tl.zeros([_COMPARED_KEYS], tl.int32)
        for start in range(0, count, _COMPARED_KEYS):
            other = start + tl.arange(0, _COMPARED_KEYS)
            others = tl.load(keys + other, other < count, 0)
            larger += (others[None, :] > key[:, None]).to(tl.int32)
            hits += (others > 0).to(tl.int32)
        rank = tl.sum(larger, 1)
        tl.store(best + rank, key, (key > 0) & (rank < k))
        tl.store(best + place, 0, (place >= tl.sum(hits)) & (place < k))


@triton.jit
def sort_runs(
    request: tl.tensor,
    keys: tl.tensor,
    width: tl.tensor,
    counts: tl.tensor,
    best: tl.tensor,
    k: tl.tensor,
    RUN: tl.constexpr,
) -> None:
    """Start a merge sort, which serves any k: sort each RUN of the `keys` in place, and fill `best` with NO_HIT.

    k is at most `width`. The grid is [runs, queries].
    """
    query, first = tl.program_id(1).to(tl.int64), tl.program_id(0).to(tl.int64) * RUN
    if query >= tl.load(request + QUERY_COUNT):
        return
    count, place = tl.minimum(tl.load(counts + query * REPORT), width), first + tl.arange(0, RUN)
    tl.store(best + query * k + place, 0, place < k)
    if first < count:
        key = tl.load(keys + query * width + place, place < count, 0)
        tl.store(keys + query * width + place, tl.sort(key, descending=True), place < count)


@triton.jit
def merge_runs(
    request: tl.tensor,
    keys: tl.tensor,
    width: tl.tensor,
    counts: tl.tensor,
    span: tl.tensor,
    merged: tl.tensor,
    merged_width: tl.tensor,
    k: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Merge each pair of sorted runs, which start `span` keys apart, and write the best k where the pair starts.

    A key's rank is its place in its own run plus its place in the other, which it finds by binary search. The grid is
    [runs * the blocks in a run's best k, queries].
    """
    query, length = tl.program_id(1).to(tl.int64), tl.minimum(span, k)
    if query >= tl.load(request + QUERY_COUNT):
        return
    keys, count = keys + query * width, tl.minimum(tl.load(counts + query * REPORT), width)
    run = (tl.program_id(0) // tl.cdiv(length, BLOCK)).to(tl.int64)
    first = tl.program_id(0) % tl.cdiv(length, BLOCK) * BLOCK
    own_count = tl.minimum(count - run * span, length)
    if first < own_count:
        place, others = first + tl.arange(0, BLOCK), keys + (run ^ 1) * span
        key = tl.load(keys + run * span + place, place < own_count, 0)
        bound = key - (run & 1)  # of equal keys, which are NO_HIT, those of the first run go first
        before = tl.zeros_like(place)
        remaining = tl.minimum(tl.maximum(count - (run ^ 1) * span, 0), length).to(place.dtype)
        while remaining > 0:
            half = (remaining + 1) // 2
            before += tl.where(tl.load(others + before + half - 1) > bound, half, 0)
            remaining -= half
        rank = place + before
        tl.store(merged + query * merged_width + (run & -2) * span + rank, key, (place < own_count) & (rank < k))


@triton.jit
def number_keys(request: tl.tensor, best: tl.tensor, k: tl.tensor, tie_order: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Turn the [queries, k] ranking keys in `best` into numbered ones. The grid is [blocks of k, queries]."""
    query, place = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    key = tl.load(best + query * k + place, place < k, 0)
    doc = tl.load(tie_order + (~key & RANK_MASK), key != 0, 0)
    tl.store(best + query * k + place, key - (key & RANK_MASK) + doc + 1, key != 0)
