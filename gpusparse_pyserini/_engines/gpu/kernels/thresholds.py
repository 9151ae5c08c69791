"""The kernels that read a query's sample, to estimate its threshold and to choose its group size and skipped lists.

No choice here can make an answer wrong. A bad estimate costs time, and at worst another attempt.
"""

import triton
import triton.language as tl

from .grouping import FEATURES, MAX_FEATURE
from .planning import GROUP_ENTRIES, cost_of, score_per_cost
from .primitives import MATCHES
from .records import (
    BIASES,
    CUTOFF,
    ENTRY_COUNT,
    FLOOR,
    GROUP,
    GROUP_SIZE,
    MAX_ACCUMULATOR,
    MAX_GROUP_SIZE,
    QUERY_COUNT,
    RANK,
    REPORT,
    SCALE,
    THRESHOLD,
    bounds_of,
    entries_at,
    header,
    least_accumulator,
    most_missed,
    set_state,
    state,
)
from .selection import lower_bound_of_best

_DEFLATION = tl.constexpr(0.985)  # a sample holds upper bounds, and the true scores are a little lower
_NEVER = tl.constexpr(float("inf"))


@triton.jit
def _sampled_score(sample: tl.tensor, rank: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """About the score at a rank of the sample, or 0 if fewer documents match."""
    return (lower_bound_of_best(sample, rank, 8) - 1) * scale * _DEFLATION


@triton.jit
def _sorted_pairs(first: tl.tensor, second: tl.tensor) -> tl.tuple:
    """Two tensors of float32 values that are not negative, both sorted by the first."""
    pairs = tl.sort(first.to(tl.int32, bitcast=True).to(tl.int64) << 32 | second.to(tl.int32, bitcast=True))
    return (pairs >> 32).to(tl.int32).to(tl.float32, bitcast=True), pairs.to(tl.int32).to(tl.float32, bitcast=True)


@triton.jit
def choose_thresholds(
    request: tl.tensor,
    states: tl.tensor,
    samples: tl.tensor,
    sample_size: tl.tensor,
    rank: tl.tensor,
    groups: tl.tensor,
    counts: tl.tensor,
    missed: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Set each query's threshold to the `rank`-th best of its sample, or to its floor, and clear its count.

    `samples` is int32 [queries, sample_size]. The grid is [queries].
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    sample, scale = tl.load(samples + query * sample_size + place, place < sample_size, 0), state(states, query, SCALE)
    floor = header(request, query, FLOOR).to(tl.float32, bitcast=True)
    threshold = tl.maximum(_sampled_score(sample, rank, scale), floor.to(tl.float64))
    least = least_accumulator(threshold, 0.0, scale, MAX_ACCUMULATOR)
    set_state(states, query, THRESHOLD, threshold)
    tl.store(groups + query * GROUP + BIASES, -least & MAX_ACCUMULATOR)
    tl.store(missed + query * (REPORT // 2), most_missed(threshold, least, 0.0, scale))
    tl.store(counts + query * REPORT, 0)


@triton.jit
def choose_group_sizes(
    request: tl.tensor,
    states: tl.tensor,
    samples: tl.tensor,
    sample_size: tl.tensor,
    rank: tl.tensor,
    low_rank: tl.tensor,
    max_group_size: tl.tensor,
    docs: tl.tensor,
    tiles: tl.tensor,
    row_costs: tl.tensor,
    features: tl.tensor,
    members: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Set each query's GROUP_SIZE and CUTOFF, and write the `features` and `members` that grouping.py starts from.

    Narrow accumulators and skipped lists save time in the tiles, but loosen the bounds, so that more candidates are
    refined. The sample's scores at `rank` and `low_rank` tell how many more. Bounds may be no looser than these differ.
    Costs are in postings, and `row_costs` is the cost of refining if bounds were exact. The grid is [queries].
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    sample = tl.load(samples + query * sample_size + place, place < sample_size, 0)
    threshold, low = state(states, query, THRESHOLD), _sampled_score(sample, low_rank, state(states, query, SCALE))
    count = header(request, query, ENTRY_COUNT)
    entries, mask = entries_at(request, query, tl.arange(0, GROUP_ENTRIES // 2))
    bounds, costs = bounds_of(entries, mask), tl.where(mask, cost_of(entries, mask, tiles), 0.0)
    usefulness = score_per_cost(bounds, cost_of(entries, mask, tiles))

    # From here on, scores are fractions of the threshold, and option i skips the i lists of least score per cost.
    per_score = 1 / tl.where(threshold > 0, threshold, _NEVER)
    bounds, leeway = (bounds * per_score).to(tl.float32), (1 - low * per_score).to(tl.float32)
    cutoffs, sorted_costs = _sorted_pairs(usefulness, costs)
    sorted_bounds = cutoffs * sorted_costs * per_score.to(tl.float32)
    skipped = tl.maximum(tl.cumsum(sorted_bounds, 0) - sorted_bounds, 0.0)
    kept_costs = tl.cumsum(sorted_costs, 0, reverse=True)
    total = tl.sum(bounds)
    is_near_top = sample * state(states, query, SCALE) * _DEFLATION > low
    matches = tl.sum(tl.where(is_near_top, sample & MATCHES, 0)) / tl.maximum(tl.sum(is_near_top.to(tl.int32)), 1)
    rounding = matches * tl.maximum(total - skipped, 2.0) / tl.maximum(255 - count // 2, 1)
    growth = tl.log(low_rank.to(tl.float32) / rank) / tl.maximum(leeway, 1e-3)

    least_cost, group_size, cutoff = tl.sum(costs) + docs + row_costs, 1, 0.0
    for level in tl.static_range(1, 3):
        looseness = 0.6 * skipped + rounding * (0.12 if level == 1 else 0.6)
        cost = kept_costs * (0.8 if level == 1 else 0.73) + (docs >> level)
        cost += row_costs * tl.exp(tl.minimum(growth * looseness, 20.0))
        is_possible = (count <= GROUP_ENTRIES >> level) & (1 << level <= max_group_size)
        cost = tl.where(is_possible & (looseness <= leeway) & (skipped < 0.5), cost, _NEVER)
        if tl.min(cost) < least_cost:
            least_cost, group_size = tl.min(cost), 1 << level
            cutoff = tl.min(tl.where(cost == least_cost, cutoffs, _NEVER))
    set_state(states, query, GROUP_SIZE, group_size)
    set_state(states, query, CUTOFF, cutoff)

    tl.store(features + query * FEATURES + tl.arange(0, FEATURES), 0.0)
    tl.debug_barrier()
    feature = tl.load(entries + RANK, mask, FEATURES)
    size = tl.floor(tl.sqrt(tl.minimum(costs / docs, 1.0)) * MAX_FEATURE + 0.5)
    tl.store(features + query * FEATURES + feature, size, (feature < FEATURES) & (usefulness >= cutoff))
    member = tl.arange(0, MAX_GROUP_SIZE)
    tl.store(members + (1 + query) * MAX_GROUP_SIZE + member, tl.where(member == 0, query, -1))
    tl.store(members, tl.load(request + QUERY_COUNT), query == 0)
