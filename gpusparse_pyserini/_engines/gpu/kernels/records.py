"""The records that the kernels of an attempt share: the request, and each query's state, group and report."""

import triton
import triton.language as tl

from . import formats

# A kernel may only read globals that are constexpr. formats.py explains these.
HEADER, QUERY_COUNT, CHUNK_COUNT = map(tl.constexpr, (formats.HEADER, formats.QUERY_COUNT, formats.CHUNK_COUNT))
TERM_COUNT, FIRST_TERM, OWN_TERMS = map(tl.constexpr, (formats.TERM_COUNT, formats.FIRST_TERM, formats.OWN_TERMS))
FIRST_ENTRY, ENTRY_COUNT = map(tl.constexpr, (formats.FIRST_ENTRY, formats.ENTRY_COUNT))
SEARCH_STEPS, FLOOR, FILTER_NUMBER = map(tl.constexpr, (formats.SEARCH_STEPS, formats.FLOOR, formats.FILTER_NUMBER))
TABLE_START, HASH_BITS = map(tl.constexpr, (formats.TABLE_START, formats.HASH_BITS))
FIRST_LISTED, LISTED_COUNT = map(tl.constexpr, (formats.FIRST_LISTED, formats.LISTED_COUNT))
ENTRY, TERM, WEIGHT, SUBLIST = map(tl.constexpr, (formats.ENTRY, formats.TERM, formats.WEIGHT, formats.SUBLIST))
CHUNKS, MAX_IMPACT, LENGTH, RANK = map(tl.constexpr, (formats.CHUNKS, formats.MAX_IMPACT, formats.LENGTH, formats.RANK))

# A query's state is float64.
STATE = tl.constexpr(formats.STATE)  # its length
SCALE = tl.constexpr(0)  # an accumulator times this bounds what the accumulated lists add to a score
SKIPPED = tl.constexpr(1)  # the most that the skipped lists add to a score
THRESHOLD = tl.constexpr(2)  # the score from which every document must be a candidate
CUTOFF = tl.constexpr(3)  # the query may skip the lists whose `score_per_cost` is below this
GROUP_SIZE = tl.constexpr(4)  # the most queries that its group should have
NEEDS_ORDER = tl.constexpr(5)  # whether the order of its terms can change a float64 sum of their products
SHORTLISTED = tl.constexpr(6)  # the least accumulator of the candidates on its first shortlist

# A group's record is int32. In each word of a tile, member m has the accumulator that starts at bit m << LOG_WIDTH.
GROUP = tl.constexpr(formats.GROUP)  # its length
CHUNKS_START, CHUNKS_STOP, STEPS = map(tl.constexpr, range(3))  # STEPS is the members' largest SEARCH_STEPS
LOG_WIDTH = tl.constexpr(3)  # 5, 4 or 3, for one, two or four members
TOP_BITS = tl.constexpr(4)  # a word with the top bit of each accumulator set
BIASES = tl.constexpr(5)  # a word that, when added, carries into the top bit of each candidate's accumulator
MEMBERS = tl.constexpr(8)  # up to MAX_GROUP_SIZE queries
MAX_GROUP_SIZE = tl.constexpr(formats.MAX_GROUP_SIZE)
MAX_ACCUMULATOR = tl.constexpr(2**31 - 1)

# A query's report is int32, but starts with the float64 `missed`.
REPORT = tl.constexpr(formats.REPORT)  # its length

_MARGIN = tl.constexpr(1 + 2.0**-20)  # covers Lucene's rounding of each weight, each product and the sum
_LEAST_NORMAL = tl.constexpr(2.0**-126)  # float32 rounds a smaller weight's products as coarsely as this one's


@triton.jit
def header(request: tl.tensor, query: tl.tensor, OFFSET: tl.constexpr) -> tl.tensor:
    return tl.load(request + (1 + query) * HEADER + OFFSET)


@triton.jit
def set_header(request: tl.tensor, query: tl.tensor, OFFSET: tl.constexpr, value: tl.tensor) -> None:
    tl.store(request + (1 + query) * HEADER + OFFSET, value)


@triton.jit
def entries_at(request: tl.tensor, query: tl.tensor, number: tl.tensor) -> tl.tuple:
    """The addresses of a query's entries with these numbers, and whether the query has so many."""
    return request + header(request, query, FIRST_ENTRY) + number * ENTRY, number < header(request, query, ENTRY_COUNT)


@triton.jit
def weights_of(entries: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(entries + WEIGHT, mask, 0).to(tl.float32, bitcast=True)


@triton.jit
def bounds_of(entries: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """The most that each entry's list adds to a score, in float64."""
    return bounds_for(weights_of(entries, mask), entries, mask)


@triton.jit
def bounds_for(weights: tl.tensor, entries: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """`bounds_of`, for a query that gives the entries' terms these weights."""
    weights, max_impacts = weights.to(tl.float64), tl.load(entries + MAX_IMPACT, mask, 0).to(tl.float32, bitcast=True)
    return tl.where(weights > 0, tl.maximum(weights, _LEAST_NORMAL), 0.0) * max_impacts.to(tl.float64)


@triton.jit
def state(states: tl.tensor, query: tl.tensor, OFFSET: tl.constexpr) -> tl.tensor:
    return tl.load(states + query * STATE + OFFSET)


@triton.jit
def set_state(states: tl.tensor, query: tl.tensor, OFFSET: tl.constexpr, value: tl.tensor) -> None:
    tl.store(states + query * STATE + OFFSET, value)


@triton.jit
def least_accumulator(score: tl.tensor, skipped: tl.tensor, scale: tl.tensor, most: tl.tensor) -> tl.tensor:
    """An int32 from 1 to `most`. No document with a lower accumulator reaches `score`."""
    below = tl.floor((score / _MARGIN / _MARGIN - skipped) / scale)
    return tl.minimum(tl.maximum(below, 0.0), tl.zeros_like(below) + (most - 1)).to(tl.int32) + 1


@triton.jit
def most_missed(threshold: tl.tensor, least: tl.tensor, skipped: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """A bound of the scores of the documents whose accumulator is below `least`, or -1 if none of them matches."""
    return tl.where(threshold > 0, (skipped + (least - 1) * scale) * _MARGIN, -1.0)
