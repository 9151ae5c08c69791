"""The kernels that read a query's sample, to guess its threshold and its quickest way through the tiles.

Nothing here can make an answer wrong. A bad guess costs time, and at worst another attempt.
"""

import triton
import triton.language as tl

from .constants import ENTRY_COUNT, FLOOR, QUERY_COUNT, RANK
from .grouping import FEATURES, MAX_FEATURE
from .planning import GROUP_ENTRIES, cost_of, worth_of
from .primitives import MATCHES
from .records import (
    CUTOFF,
    GAPS,
    GROUP,
    MOST_SHARERS,
    POINT,
    REPORT,
    SHARERS,
    THRESHOLD,
    bounds_of,
    entries_at,
    header,
    least_sum,
    most_missed,
    note,
    set_note,
)
from .selection import lower_bound_of_best

_DEFLATION = tl.constexpr(0.985)  # a sample's sums are bounds, so documents that tie with one score a little less
_LARGEST_SUM = tl.constexpr(2**31 - 1)
_NEVER = tl.constexpr(float("inf"))


@triton.jit
def _sampled_score(sample: tl.tensor, rank: tl.tensor, point: tl.tensor) -> tl.tensor:
    """About the score at a rank of the sample, or 0 if fewer documents match."""
    return (lower_bound_of_best(sample, rank, 8) - 1) * point * _DEFLATION


@triton.jit
def _sorted_pairs(first: tl.tensor, second: tl.tensor) -> tl.tuple:
    """Two tensors of float32 values from 0 up, in the order of the first."""
    pairs = tl.sort(first.to(tl.int32, bitcast=True).to(tl.int64) << 32 | second.to(tl.int32, bitcast=True))
    return (pairs >> 32).to(tl.int32).to(tl.float32, bitcast=True), pairs.to(tl.int32).to(tl.float32, bitcast=True)


@triton.jit(do_not_specialize=["sample_size", "rank"])
def choose_thresholds(
    request: tl.tensor,
    notes: tl.tensor,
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
    sample, point = tl.load(samples + query * sample_size + place, place < sample_size, 0), note(notes, query, POINT)
    floor = header(request, query, FLOOR).to(tl.float32, bitcast=True)
    threshold = tl.maximum(_sampled_score(sample, rank, point), floor.to(tl.float64))
    least = least_sum(threshold, 0.0, point, _LARGEST_SUM)
    set_note(notes, query, THRESHOLD, threshold)
    tl.store(groups + query * GROUP + GAPS, -least & _LARGEST_SUM)
    tl.store(missed + query * (REPORT // 2), most_missed(threshold, least, 0.0, point))
    tl.store(counts + query * REPORT, 0)


@triton.jit(do_not_specialize=["sample_size", "rank", "low_rank", "most_sharers", "docs", "tiles", "row_costs"])
def choose_sharing(
    request: tl.tensor,
    notes: tl.tensor,
    samples: tl.tensor,
    sample_size: tl.tensor,
    rank: tl.tensor,
    low_rank: tl.tensor,
    most_sharers: tl.tensor,
    docs: tl.tensor,
    tiles: tl.tensor,
    row_costs: tl.tensor,
    features: tl.tensor,
    members: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Note each query's SHARERS and CUTOFF, and write the `features` and the `members` that grouping.py starts from.

    Narrow fields and skipped lists save time in the tiles, and loosen the bounds, so that more rows are read. The
    scores at `rank` and `low_rank` of the sample tell how many more, and bounds may not be looser than they differ.
    Costs are in postings, and `row_costs` is that of the rows if bounds were exact. The grid is [queries].
    """
    query, place = tl.program_id(0), tl.arange(0, BLOCK)
    if query >= tl.load(request + QUERY_COUNT):
        return
    sample = tl.load(samples + query * sample_size + place, place < sample_size, 0)
    threshold, low = note(notes, query, THRESHOLD), _sampled_score(sample, low_rank, note(notes, query, POINT))
    count = header(request, query, ENTRY_COUNT)
    entries, mask = entries_at(request, query, tl.arange(0, GROUP_ENTRIES // 2))
    bounds, costs = bounds_of(entries, mask), tl.where(mask, cost_of(entries, mask, tiles), 0.0)
    worth = worth_of(bounds, cost_of(entries, mask, tiles))

    # From here on scores are shares of the threshold. Each list stands for skipping those of less worth.
    per_score = 1 / tl.where(threshold > 0, threshold, _NEVER)
    bounds, leeway = (bounds * per_score).to(tl.float32), (1 - low * per_score).to(tl.float32)
    cutoffs, sorted_costs = _sorted_pairs(worth, costs)
    sorted_bounds = cutoffs * sorted_costs * per_score.to(tl.float32)
    skipped = tl.maximum(tl.cumsum(sorted_bounds, 0) - sorted_bounds, 0.0)
    kept_costs = tl.cumsum(sorted_costs, 0, reverse=True)
    total = tl.sum(bounds)
    is_near_top = sample * note(notes, query, POINT) * _DEFLATION > low
    matches = tl.sum(tl.where(is_near_top, sample & MATCHES, 0)) / tl.maximum(tl.sum(is_near_top.to(tl.int32)), 1)
    rounding = matches * tl.maximum(total - skipped, 2.0) / tl.maximum(255 - count // 2, 1)
    growth = tl.log(low_rank.to(tl.float32) / rank) / tl.maximum(leeway, 1e-3)

    least_cost, sharers, cutoff = tl.sum(costs) + docs + row_costs, 1, 0.0
    for level in tl.static_range(1, 3):
        looseness = 0.6 * skipped + rounding * (0.12 if level == 1 else 0.6)
        cost = kept_costs * (0.8 if level == 1 else 0.73) + (docs >> level)
        cost += row_costs * tl.exp(tl.minimum(growth * looseness, 20.0))
        is_possible = (count <= GROUP_ENTRIES >> level) & (1 << level <= most_sharers)
        cost = tl.where(is_possible & (looseness <= leeway) & (skipped < 0.5), cost, _NEVER)
        if tl.min(cost) < least_cost:
            least_cost, sharers = tl.min(cost), 1 << level
            cutoff = tl.min(tl.where(cost == least_cost, cutoffs, _NEVER))
    set_note(notes, query, SHARERS, sharers)
    set_note(notes, query, CUTOFF, cutoff)

    tl.store(features + query * FEATURES + tl.arange(0, FEATURES), 0.0)
    tl.debug_barrier()
    feature = tl.load(entries + RANK, mask, FEATURES)
    size = tl.floor(tl.sqrt(tl.minimum(costs / docs, 1.0)) * MAX_FEATURE + 0.5)
    tl.store(features + query * FEATURES + feature, size, (feature < FEATURES) & (worth >= cutoff))
    member = tl.arange(0, MOST_SHARERS)
    tl.store(members + (1 + query) * MOST_SHARERS + member, tl.where(member == 0, query, -1))
    tl.store(members, tl.load(request + QUERY_COUNT), query == 0)
