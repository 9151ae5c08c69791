"""What the kernels of an attempt read about a query, and what they note for each other."""

import triton
import triton.language as tl

from .constants import ENTRY, ENTRY_COUNT, FIRST_ENTRY, HEADER, PEAK, WEIGHT

# A query's notes are float64.
NOTES = tl.constexpr(7)
POINT = tl.constexpr(0)  # the most that one point of its tile sums adds to a score
SKIPPED = tl.constexpr(1)  # the most that its skipped lists add to a score
THRESHOLD = tl.constexpr(2)  # the score from which every document must be a candidate
CUTOFF = tl.constexpr(3)  # it may skip the lists whose worth is below this
SHARERS = tl.constexpr(4)  # the most queries that its group should have
NEEDS_ORDER = tl.constexpr(5)  # whether the order of its terms can change a float64 sum of their products
SHORTLISTED = tl.constexpr(6)  # the tile sum from which its candidates are on its shortlist

# A group's record is int32. Member m has the bits of each sum from m << FIELD_SHIFT up to the next member's.
GROUP = tl.constexpr(12)
PIECES_START, PIECES_STOP, STEPS = map(tl.constexpr, range(3))
FIELD_SHIFT = tl.constexpr(3)  # 5, 4 or 3, for one, two or four members
TOPS = tl.constexpr(4)  # the top bit of each field
GAPS = tl.constexpr(5)  # added to a field, these carry into its top bit if it is a candidate's
MEMBERS = tl.constexpr(8)  # up to MOST_SHARERS queries
MOST_SHARERS = tl.constexpr(4)

# A query's report is int32. It has a cache line to itself, or all tiles would queue for the few lines that have counts.
REPORT = tl.constexpr(32)
COUNT, START, STOP = 4, 8, 12  # where the kernels' `counts`, `starts` and `stops` begin; the float64 `missed` is first

_MARGIN = tl.constexpr(1 + 2.0**-20)  # covers Lucene's rounding of each weight, each product and the sum
_LEAST_NORMAL = tl.constexpr(2.0**-126)  # float32 rounds a smaller weight's products as coarsely as this one's


@triton.jit
def header(request: tl.tensor, query: tl.tensor, FIELD: tl.constexpr) -> tl.tensor:
    return tl.load(request + (1 + query) * HEADER + FIELD)


@triton.jit
def set_header(request: tl.tensor, query: tl.tensor, FIELD: tl.constexpr, value: tl.tensor) -> None:
    tl.store(request + (1 + query) * HEADER + FIELD, value)


@triton.jit
def entries_at(request: tl.tensor, query: tl.tensor, place: tl.tensor) -> tl.tuple:
    """The addresses of a query's entries in these places, and whether it has them."""
    return request + header(request, query, FIRST_ENTRY) + place * ENTRY, place < header(request, query, ENTRY_COUNT)


@triton.jit
def weights_of(entries: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(entries + WEIGHT, mask, 0).to(tl.float32, bitcast=True)


@triton.jit
def bounds_of(entries: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """The most that each entry's list adds to a score, in float64."""
    return bounds_for(weights_of(entries, mask), entries, mask)


@triton.jit
def bounds_for(weights: tl.tensor, entries: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """The same, for a query that gives the entries' terms these weights."""
    weights, peaks = weights.to(tl.float64), tl.load(entries + PEAK, mask, 0).to(tl.float32, bitcast=True)
    return tl.where(weights > 0, tl.maximum(weights, _LEAST_NORMAL), 0.0) * peaks.to(tl.float64)


@triton.jit
def note(notes: tl.tensor, query: tl.tensor, FIELD: tl.constexpr) -> tl.tensor:
    return tl.load(notes + query * NOTES + FIELD)


@triton.jit
def set_note(notes: tl.tensor, query: tl.tensor, FIELD: tl.constexpr, value: tl.tensor) -> None:
    tl.store(notes + query * NOTES + FIELD, value)


@triton.jit
def least_sum(score: tl.tensor, skipped: tl.tensor, point: tl.tensor, most: tl.tensor) -> tl.tensor:
    """An int32 tile sum from 1 to `most`, below which no document reaches `score`."""
    below = tl.floor((score / _MARGIN / _MARGIN - skipped) / point)
    return tl.minimum(tl.maximum(below, 0.0), tl.zeros_like(below) + (most - 1)).to(tl.int32) + 1


@triton.jit
def most_missed(threshold: tl.tensor, least: tl.tensor, skipped: tl.tensor, point: tl.tensor) -> tl.tensor:
    """A bound of the scores of the documents whose tile sum is below `least`, or -1 if none of them matches."""
    return tl.where(threshold > 0, (skipped + (least - 1) * point) * _MARGIN, -1.0)
