"""The kernels that select each query's best k keys, and sort them."""

import triton
import triton.language as tl

from .records import QUERY_COUNT, REPORT

RANKED_KEYS = tl.constexpr(16)  # that one program of `rank_keys` ranks at a time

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


@triton.jit(do_not_specialize=["width", "k"])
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


@triton.jit(do_not_specialize=["k"])
def sort_keys(request: tl.tensor, keys: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Write the [queries, k] `keys` to `best` in descending order. The grid is [queries]."""
    query, place = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    key = tl.load(keys + query * k + place, place < k, 0)
    tl.store(best + query * k + place, tl.sort(key, descending=True), place < k)


@triton.jit(do_not_specialize=["width", "k"])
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
