"""The GPU's form of a posting list. dealing.py makes it.

Document d of a shard sits in tile d % tiles, at slot d // tiles. A list's postings in one tile are a segment,
stored as 16-byte vectors of six. Each 64-bit half holds three 14-bit slots, and in its top bytes their three codes.
A code is at least TOP_CODE * the posting's `unit_bound` / the list's peak, which is its largest. Unused places have 0.
The first code's two low bits are also its slot's two high bits, so that code is raised by up to 3 to agree with them.

A warp adds one piece of a segment, up to 32 vectors, in six steps: one for each column of the vectors.
A step is repeated for every posting that shares a shared-memory bank with another, so postings are dealt to
columns by bank.
"""

LANE_BITS = 5
LANES = 1 << LANE_BITS  # threads in a warp, and banks of shared memory
SLOT_BITS = 14
SLOT_SHIFTS = (28, 0, 14)
CODE_SHIFTS = (40, 48, 56)
PLACES = len(SLOT_SHIFTS)  # postings in half of a vector
COLUMNS = 2 * PLACES

SHARED_BITS = SLOT_SHIFTS[0] + SLOT_BITS - CODE_SHIFTS[0]
MAX_CODE = 255
TOP_CODE = MAX_CODE + 1 - (1 << SHARED_BITS)
