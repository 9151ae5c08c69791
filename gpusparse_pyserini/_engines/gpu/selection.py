"""The kernels that select: the best of a query's keys, and their order."""

import triton
import triton.language as tl

from .constants import QUERY_COUNT


@triton.jit
def lower_bound_of_best(values: tl.tensor, wanted: tl.tensor, BITS: tl.constexpr) -> tl.tensor:
    """A value that at least `wanted` of `values` reach, or 1 if no more than that many are positive.

    Bisection raises it until no others reach it, or until it is within 2**-BITS of the highest such value.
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

    NO_HIT follows them. Neither `width` nor k is above BLOCK. The grid is [queries].
    """
    query = tl.program_id(0).to(tl.int64)
    if query >= tl.load(request + QUERY_COUNT):
        return
    count = tl.minimum(tl.load(counts + query), width)
    if tl.maximum(count, k) <= BLOCK // 8:
        _keep_best(keys + query * width, count, best + query * k, k, BLOCK // 8)
    elif tl.maximum(count, k) <= BLOCK // 2:
        _keep_best(keys + query * width, count, best + query * k, k, BLOCK // 2)
    else:
        _keep_best(keys + query * width, count, best + query * k, k, BLOCK)


@triton.jit
def _keep_best(keys: tl.tensor, count: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    place = tl.arange(0, BLOCK)
    key = tl.load(keys + place, place < count, 0)
    is_kept = (key >= lower_bound_of_best(key, k, 63)).to(tl.int32)
    tl.store(best + tl.cumsum(is_kept, 0) - 1, key, is_kept != 0)
    tl.store(best + place, 0, (place >= tl.sum(is_kept)) & (place < k))


@triton.jit(do_not_specialize=["k"])
def order_keys(request: tl.tensor, keys: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    """Write the [queries, k] `keys` to `best` in descending order, by counting larger keys.

    The grid is [blocks of keys, queries], so even one query uses much of the GPU.
    """
    query, place = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    row = keys + query * k
    key = tl.load(row + place, place < k, 0)
    larger = tl.zeros([BLOCK, BLOCK], tl.int32)
    for first in range(0, k, BLOCK):
        others = first + tl.arange(0, BLOCK)
        larger += (tl.load(row + others, others < k, 0)[:, None] > key[None, :]).to(tl.int32)
    rank = tl.where(key == 0, place, tl.sum(larger, 0))
    tl.store(best + query * k + rank, key, place < k)


@triton.jit(do_not_specialize=["k"])
def sort_keys(request: tl.tensor, keys: tl.tensor, best: tl.tensor, k: tl.tensor, BLOCK: tl.constexpr) -> None:
    """What `order_keys` does, by sorting. That is less work, but the grid is only [queries]."""
    query, place = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    key = tl.load(keys + query * k + place, place < k, 0)
    tl.store(best + query * k + place, tl.sort(key, descending=True), place < k)
