"""The kernels that join groups of queries in pairs, so that each pair has many postings in common.

`members` is int32 [1 + queries, MAX_GROUP_SIZE]: the number of groups, and then each group's queries, padded with -1.
`features` is float16 [queries, FEATURES]: for each of the longest lists, the square root of its cost if the query adds
it, or 0. The dot product of two queries' features is then the cost that they share.
"""

import triton
import triton.language as tl

from . import formats
from .records import GROUP_SIZE, MAX_GROUP_SIZE, state

FEATURES = tl.constexpr(formats.FEATURES)
MAX_FEATURE = tl.constexpr(45)  # features are whole, so their products add up exactly, to less than 2**19

_GROUP_BITS = tl.constexpr(formats.GROUP_BITS)
MOST_GROUPS = tl.constexpr(1 << _GROUP_BITS.value)
_JITTER = tl.constexpr(32)


@triton.jit
def _ends_and_target(members: tl.tensor, states: tl.tensor, group: tl.tensor, size: tl.tensor) -> tl.tuple:
    """Each group's first and last query, and the size that it should grow to. That is 0 unless it has `size` now."""
    queries = members + (1 + group) * MAX_GROUP_SIZE
    first, last = (
        tl.load(queries, group < tl.load(members), 0),
        tl.load(queries + size - 1, group < tl.load(members), -1),
    )
    group_size = state(states, first, GROUP_SIZE).to(tl.int32)
    return first, tl.maximum(last, 0), tl.where((last >= 0) & (group_size > size), group_size, 0)


@triton.jit
def _features_of(features: tl.tensor, first: tl.tensor, last: tl.tensor, columns: tl.tensor) -> tl.tensor:
    at = features + columns[None, :]
    return tl.maximum(tl.load(at + first[:, None] * FEATURES), tl.load(at + last[:, None] * FEATURES)).to(tl.float16)


@triton.jit
def compare_groups(
    members: tl.tensor,
    states: tl.tensor,
    features: tl.tensor,
    size: tl.tensor,
    gains: tl.tensor,
    width: tl.tensor,
    suitors: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    """Set the int32 [width, width] `gains` of joining groups of `size`, or 0 where two may not join; clear `suitors`.

    The grid is [blocks of groups, blocks of groups].
    """
    count = tl.load(members)
    if tl.maximum(tl.program_id(0), tl.program_id(1)) * BLOCK >= count:
        return
    left, right = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    left_first, left_last, left_target = _ends_and_target(members, states, left, size)
    right_first, right_last, right_target = _ends_and_target(members, states, right, size)
    shared = tl.zeros([BLOCK, BLOCK], tl.float32)
    STEP: tl.constexpr = 4096 // BLOCK
    for start in range(0, FEATURES, STEP):
        columns = start + tl.arange(0, STEP)
        others = _features_of(features, right_first, right_last, columns)
        shared = tl.dot(_features_of(features, left_first, left_last, columns), others.T, shared)
    # Where many gains are equal, every group would propose to the same partner, one after another.
    gain = shared.to(tl.int32) + 1 + (left[:, None] ^ right[None, :]) % _JITTER
    may_join = (
        (left_target[:, None] == right_target[None, :]) & (left_target[:, None] > 0) & (left[:, None] != right[None, :])
    )
    at = gains + left[:, None] * width + right[None, :]
    tl.store(at, tl.where(may_join, gain, 0), (left[:, None] < count) & (right[None, :] < count))
    tl.store(suitors + left, 0, left < count)


@triton.jit
def match_groups(
    members: tl.tensor, gains: tl.tensor, width: tl.tensor, suitors: tl.tensor, BLOCK: tl.constexpr
) -> None:
    """Pair groups greedily by their gains, with Manne and Halappanavar's Suitor algorithm.

    A group proposes to its best partner that has no better suitor. If that displaces a suitor, the program goes on to
    propose for that one. `suitors[g]` ends as gain << _GROUP_BITS | partner, or 0. The grid is [groups].
    """
    count, other = tl.load(members), tl.arange(0, BLOCK)
    group = tl.program_id(0)
    while group < count:
        gain = tl.load(gains + group * width + other, other < count, 0) << _GROUP_BITS
        is_open = (gain > 0) & (gain | group > tl.load(suitors + other, other < count, 0, volatile=True))
        best = tl.max(tl.where(is_open, gain | other, 0))
        partner = best % MOST_GROUPS
        offer = best - partner + group
        if best > 0:
            earlier = tl.atomic_max(suitors + partner, offer, sem="relaxed")
            group = tl.where(earlier == 0, count, tl.where(earlier < offer, earlier % MOST_GROUPS, group))
        else:
            group = count


@triton.jit
def join_groups(members: tl.tensor, suitors: tl.tensor, size: tl.tensor, joined: tl.tensor) -> None:
    """Merge the groups that chose each other, and write all groups' members to `joined`. The grid is [1]."""
    count, group = tl.load(members), tl.arange(0, MOST_GROUPS)
    suitor = tl.load(suitors + group, group < count, 0)
    partner = suitor % MOST_GROUPS
    is_paired = (suitor > 0) & (tl.load(suitors + partner, suitor > 0, 0) == suitor - partner + group)
    leads = (group < count) & (~is_paired | (group < partner))
    queries = joined + tl.cumsum(leads.to(tl.int32), 0) * MAX_GROUP_SIZE
    for member in tl.static_range(MAX_GROUP_SIZE):
        source = members + (1 + tl.where(member < size, group, partner)) * MAX_GROUP_SIZE + member % size
        tl.store(queries + member, tl.load(source, leads & (member < tl.where(is_paired, 2 * size, size)), -1), leads)
    tl.store(joined, tl.sum(leads.to(tl.int32)))
