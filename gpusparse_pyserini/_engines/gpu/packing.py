"""The GPU's form of a posting list. dealing.py makes it.

Document d of a shard sits in tile d % tiles, at slot d // tiles. A list's postings in one tile are a segment,
stored as 16-byte vectors of six. Each 64-bit half holds three 8-bit weights, then three 13-bit slots.
A weight above 255 becomes several postings, and unused places have weight 0.

A warp adds one piece of a segment, up to 32 vectors, in six steps: one for each column of the vectors.
A step is repeated for every posting that shares a shared-memory bank with another, so postings are dealt to
columns by bank.
"""

LANE_BITS = 5
LANES = 1 << LANE_BITS  # threads in a warp, and banks of shared memory
WEIGHT_BITS = 8
SLOT_BITS = 13
SLOT_SHIFTS = (24, 37, 51)  # the last ends at the top bit, so it needs no mask
PLACES = len(SLOT_SHIFTS)  # postings in half of a vector
COLUMNS = 2 * PLACES
DIGIT_BITS = 10  # larger weights are cut into digits, each with a list of its own

MAX_POSTING_WEIGHT = (1 << WEIGHT_BITS) - 1
