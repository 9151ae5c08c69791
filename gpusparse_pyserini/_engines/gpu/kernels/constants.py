"""The host's constants in the form that a kernel may read. Each is explained where it is defined."""

import triton.language as tl

from ...._query import formula, keys
from ..load import packing
from ..search import request

SCORE_SHIFT, RANK_MASK = map(tl.constexpr, (keys.SCORE_SHIFT, keys.RANK_MASK))
IMPACT, BM25 = map(tl.constexpr, (formula.IMPACT, formula.BM25))

LANES, LANE_BITS = map(tl.constexpr, (packing.LANES, packing.LANE_BITS))
PLACES, COLUMNS = map(tl.constexpr, (packing.PLACES, packing.COLUMNS))
SLOT_SHIFTS, SLOT_MASK = map(tl.constexpr, (packing.SLOT_SHIFTS, (1 << packing.SLOT_BITS) - 1))
CODE_SHIFTS, SHARED_MASK = map(tl.constexpr, (packing.CODE_SHIFTS, (1 << packing.SHARED_BITS) - 1))
MAX_CODE, TOP_CODE = map(tl.constexpr, (packing.MAX_CODE, packing.TOP_CODE))

HEADER, QUERY_COUNT, PIECE_COUNT = map(tl.constexpr, (request.HEADER, request.QUERY_COUNT, request.PIECE_COUNT))
FIRST_CLAUSE, CLAUSE_COUNT = map(tl.constexpr, (request.FIRST_CLAUSE, request.CLAUSE_COUNT))
TERM_COUNT, FIRST_TERM, OWN_TERMS = map(tl.constexpr, (request.TERM_COUNT, request.FIRST_TERM, request.OWN_TERMS))
FIRST_ENTRY, ENTRY_COUNT = map(tl.constexpr, (request.FIRST_ENTRY, request.ENTRY_COUNT))
SEARCH_STEPS, FLOOR = map(tl.constexpr, (request.SEARCH_STEPS, request.FLOOR))
TABLE_START, HASH_BITS = map(tl.constexpr, (request.TABLE_START, request.HASH_BITS))
FIRST_LISTED, LISTED_COUNT = map(tl.constexpr, (request.FIRST_LISTED, request.LISTED_COUNT))
FILTER_ROW = tl.constexpr(request.FILTER_ROW)

ENTRY, TERM, WEIGHT, SEGMENT = map(tl.constexpr, (request.ENTRY, request.TERM, request.WEIGHT, request.SEGMENT))
PIECES, PEAK, LENGTH, RANK = map(tl.constexpr, (request.PIECES, request.PEAK, request.LENGTH, request.RANK))
