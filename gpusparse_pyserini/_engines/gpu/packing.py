"""The GPU's form of a posting list, made on the CPU.

Document d of a shard sits in tile d % tiles, at slot d // tiles. A list's postings in one tile are a segment,
stored as 16-byte vectors of six. Each 64-bit half holds three 8-bit weights, then three 13-bit slots.
A weight above 255 becomes several postings, and unused places have weight 0.

A warp adds one piece of a segment, up to 32 vectors, in six steps: one for each column of the vectors.
A step is repeated for every posting that shares a shared-memory bank with another, so postings are dealt to
columns by bank.
"""

from collections.abc import Iterable

import numpy as np

from ..._util.compiled import compiled
from ..._util.ranges import ceil_div

LANE_BITS = 5
LANES = 1 << LANE_BITS  # threads in a warp, and banks of shared memory
WEIGHT_BITS = 8
SLOT_BITS = 13
SLOT_SHIFTS = (24, 37, 51)  # the last ends at the top bit, so it needs no mask
PLACES = len(SLOT_SHIFTS)  # postings in half of a vector
COLUMNS = 2 * PLACES
DIGIT_BITS = 10  # larger weights are cut into digits, each with a list of its own

MAX_POSTING_WEIGHT = (1 << WEIGHT_BITS) - 1

Postings = tuple[np.ndarray, np.ndarray]  # documents and weights


@compiled
def count_vectors(
    postings: Postings, lists: np.ndarray, first_doc: int, tiles: int, sparse_lists: int, sizes: np.ndarray
) -> np.ndarray:
    """Set the number of vectors in each segment of `lists`, and return each list's largest."""
    longest = np.zeros(len(lists), np.int64)
    counts = np.zeros(tiles, np.int64)
    for number, entry in enumerate(lists):
        for tile in _count_by_tile(postings, entry, first_doc, counts):
            vectors = ceil_div(counts[tile], COLUMNS)
            sizes[entry.segment + (0 if entry.segment < sparse_lists else tile)] += vectors
            longest[number] = max(longest[number], vectors)
            counts[tile] = 0
    return longest


@compiled
def pack_vectors(
    postings: Postings, lists: np.ndarray, first_doc: int, tiles: int, vector_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The uint64 [vector_count, 2] vectors of `lists`, end to end, and the int16 tile of each."""
    vectors, vector_tiles = np.empty((vector_count, 2), np.uint64), np.empty(vector_count, np.int16)
    counts, cursors = np.zeros(tiles, np.int64), np.empty(tiles, np.int64)
    banks = np.empty((4, LANES), np.int32)
    written = 0
    for entry in lists:
        used_tiles = _count_by_tile(postings, entry, first_doc, counts)
        total, longest = 0, 0
        for tile in used_tiles:
            cursors[tile] = total
            total += counts[tile] + COLUMNS  # with room for padding
            longest = max(longest, counts[tile] + COLUMNS)
        grouped, dealt = np.empty(total, np.int32), np.empty(longest, np.int32)
        _group_by_tile(postings, entry, first_doc, cursors, grouped)
        for tile in used_tiles:
            size = ceil_div(counts[tile], COLUMNS)
            singles = _deal(grouped, cursors[tile] - counts[tile], counts[tile], banks, dealt)
            _write_segment(dealt, size, singles, vectors, written)
            vector_tiles[written : written + size] = tile
            written += size
            counts[tile] = 0
    return vectors, vector_tiles


@compiled
def _digit(weight: int, shift: int) -> int:
    """The digit of a weight that starts at bit `shift`."""
    return weight >> shift & (1 << DIGIT_BITS) - 1


@compiled
def _count_by_tile(postings: Postings, entry: np.record, first_doc: int, counts: np.ndarray) -> Iterable[int]:
    """Add a list's postings to `counts`, and return the tiles that have any."""
    docs, weights = postings[0][entry.start : entry.stop], postings[1][entry.start : entry.stop]
    tiles, shift = np.uint32(len(counts)), entry.shift
    for at in range(len(docs)):
        counts[np.uint32(docs[at] - first_doc) % tiles] += ceil_div(_digit(weights[at], shift), MAX_POSTING_WEIGHT)
    if len(docs) * 16 > tiles:
        return np.flatnonzero(counts)
    visited = np.unique((docs - first_doc) % len(counts))  # millions of short lists cannot each scan all tiles
    return visited[counts[visited] > 0]


@compiled
def _group_by_tile(
    postings: Postings, entry: np.record, first_doc: int, cursors: np.ndarray, grouped: np.ndarray
) -> None:
    """Put slot << WEIGHT_BITS | weight at each tile's cursor."""
    docs, weights = postings[0][entry.start : entry.stop], postings[1][entry.start : entry.stop]
    tiles, shift = np.uint32(len(cursors)), entry.shift
    for at in range(len(docs)):
        doc = np.uint32(docs[at] - first_doc)
        slot, tile = doc // tiles % (1 << SLOT_BITS), doc % tiles
        remaining = _digit(weights[at], shift)
        while remaining > 0:
            grouped[np.uint64(cursors[tile])] = slot << WEIGHT_BITS | min(remaining, MAX_POSTING_WEIGHT)
            cursors[tile] += 1
            remaining -= MAX_POSTING_WEIGHT


@compiled
def _places(size: int, columns: int) -> int:
    """How many postings the first columns of a segment hold. Its vectors are shared evenly among its pieces."""
    lanes, longer_pieces = divmod(size, ceil_div(size, LANES))
    return columns * lanes + min(columns, longer_pieces * COLUMNS)


@compiled
def _deal(grouped: np.ndarray, start: int, count: int, banks: np.ndarray, dealt: np.ndarray) -> int:
    """Order a segment so that as many columns as possible have no two postings in a bank, and return how many.

    `dealt` gets the postings of those single columns, then the rest. Each part is sorted by bank, so that
    handing it out in turn spreads every bank over the part's columns.
    """
    totals, quotas, single_cursors, rest_cursors = 0, 1, 2, 3  # the rows of `banks`
    size = ceil_div(count, COLUMNS)
    stop = start + size * COLUMNS
    banks[totals] = 0
    for at in range(start, start + count):
        banks[totals, grouped[np.uint64(at)] >> WEIGHT_BITS & LANES - 1] += 1
    bank = 0
    for at in range(start + count, stop):  # padding goes to banks with few postings
        while banks[totals, bank] * LANES > count + COLUMNS:
            bank = (bank + 1) % LANES
        grouped[at] = bank << WEIGHT_BITS
        banks[totals, bank] += 1

    singles = ceil_div(size, LANES) * COLUMNS + 1
    surplus = -1
    while surplus < 0:
        singles -= 1
        surplus = -_places(size, singles)
        for bank in range(LANES):
            banks[quotas, bank] = min(banks[totals, bank], singles)
            surplus += banks[quotas, bank]
    overflow = 0
    while surplus:  # leave it to the banks that have least in the other columns
        for bank in range(LANES):
            if surplus and banks[quotas, bank] and banks[totals, bank] - banks[quotas, bank] <= overflow:
                banks[quotas, bank] -= 1
                surplus -= 1
        overflow += 1

    single_at, rest_at = 0, _places(size, singles)
    for bank in range(LANES):
        banks[single_cursors, bank], banks[rest_cursors, bank] = single_at, rest_at
        single_at += banks[quotas, bank]
        rest_at += banks[totals, bank] - banks[quotas, bank]
    for at in range(start, stop):
        posting = grouped[np.uint64(at)]
        bank = posting >> WEIGHT_BITS & LANES - 1
        cursors = np.uint64(rest_cursors - (banks[quotas, bank] > 0))
        dealt[np.uint32(banks[cursors, bank])] = posting
        banks[cursors, bank] += 1
        banks[quotas, bank] -= 1
    return singles


@compiled
def _write_segment(dealt: np.ndarray, size: int, singles: int, vectors: np.ndarray, at: int) -> None:
    """Write a dealt segment as `size` vectors, starting at `vectors[at]`."""
    pieces = ceil_div(size, LANES)
    others, others_start = pieces * COLUMNS - singles, _places(size, singles) - singles
    for piece in range(pieces):
        for lane in range(size // pieces + (piece < size % pieces)):
            for half in range(2):
                bits = 0
                for place in range(PLACES):
                    column = piece * COLUMNS + half * PLACES + place
                    row = lane * singles if column < singles else others_start + lane * others
                    posting = dealt[np.uint64(row + column)]
                    slot, weight = posting >> WEIGHT_BITS, posting & MAX_POSTING_WEIGHT
                    bits |= slot << SLOT_SHIFTS[place] | weight << WEIGHT_BITS * place
                vectors[np.uint64(at), half] = bits
            at += 1
