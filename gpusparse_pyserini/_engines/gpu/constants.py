"""The host's constants in the form that a kernel may read. Each is explained where it is defined."""

import triton.language as tl

from ..._core import keys
from . import packing, plan

SCORE_SHIFT, RANK_MASK = map(tl.constexpr, (keys.SCORE_SHIFT, keys.RANK_MASK))

LANES, LANE_BITS = map(tl.constexpr, (packing.LANES, packing.LANE_BITS))
PLACES, COLUMNS = map(tl.constexpr, (packing.PLACES, packing.COLUMNS))
SLOT_SHIFTS, SLOT_MASK = map(tl.constexpr, (packing.SLOT_SHIFTS, (1 << packing.SLOT_BITS) - 1))
WEIGHT_BITS, MAX_POSTING_WEIGHT = map(tl.constexpr, (packing.WEIGHT_BITS, packing.MAX_POSTING_WEIGHT))

ROW, TO_NOTE, FLOOR, SEARCH_STEPS = map(tl.constexpr, (plan.ROW, plan.TO_NOTE, plan.FLOOR, plan.SEARCH_STEPS))
FIRST_PIECE, LAST_PIECE = map(tl.constexpr, (plan.FIRST_PIECE, plan.LAST_PIECE))
UPPER_HALF, NUMBER_SHIFT = map(tl.constexpr, (plan.UPPER_HALF, plan.NUMBER_SHIFT))
MAX_TILE_WEIGHT = tl.constexpr(plan.MAX_TILE_WEIGHT)
