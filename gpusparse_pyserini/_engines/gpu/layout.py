"""Where the lists of one shard, a range of documents, lie in GPU memory."""

from dataclasses import dataclass

import numpy as np

from ..._core.index import Index
from ..._util.ranges import balanced_ranges, ceil_div, round_up, starts_of
from ..._util.threads import parallel_map
from .layout_loops import SegmentCounter, accumulate, find_extents
from .packing import DIGIT_BITS, SLOT_BITS

TILE = 1 << SLOT_BITS
MAX_SHARD_DOCS = 1 << 24
DENSE_LISTS = 1 << 15  # all of BERT's vocabulary
VECTOR_BYTES = 16

_ALIGNMENT = 256  # bytes
_POSTINGS_PER_TASK = 1 << 22
_LIST = np.dtype(
    [
        ("start", np.int64),  # its postings in the index
        ("stop", np.int64),
        ("shift", np.int32),  # which digit of their weights it holds
        ("segment", np.int32),  # its first place in `offsets`
        ("pieces", np.int32),  # in its longest segment
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Layout:
    """The position of every list and segment of a shard among its vectors.

    A term has one list for each 10-bit digit of its largest weight, which nearly always means one. The longest lists
    are dense: they have an offset for every tile. The others are sparse: they come first, have one offset each, and
    are searched by the tile that is noted for each of their vectors.
    """

    docs: range
    tile_size: int
    tiles: int
    term_lists: np.ndarray  # term t has lists[term_lists[t] : term_lists[t + 1]]
    max_weights: np.ndarray  # by term
    lists: np.ndarray
    sparse_lists: int
    offsets: np.ndarray  # in vectors

    @property
    def part_sizes(self) -> dict[str, int]:
        """The bytes of each array that the GPU holds, rounded up to keep them aligned."""
        sizes = {
            "vectors": int(self.offsets[-1]) * VECTOR_BYTES,
            "offsets": self.offsets.nbytes,
            "vector_tiles": int(self.offsets[self.sparse_lists]) * 2,
            "tie_ranks": len(self.docs) * 4,
        }
        return {name: round_up(size + 1, _ALIGNMENT) for name, size in sizes.items()}

    @property
    def nbytes(self) -> int:
        return sum(self.part_sizes.values())


def lay_out(index: Index, docs: range, tile_size: int = TILE, dense_lists: int = DENSE_LISTS) -> Layout:
    """Work out the layout of the shard with these documents. It reads their postings, and stores none."""
    tiles = max(1, ceil_div(len(docs), tile_size))
    starts, stops, max_weights = _term_extents(index, docs)
    digits = ceil_div(np.frexp(max_weights)[1], DIGIT_BITS)
    term_lists, terms = starts_of(digits), np.repeat(np.arange(len(digits)), digits)
    lists = np.zeros(len(terms), _LIST)
    lists["start"], lists["stop"] = starts[terms], stops[terms]
    lists["shift"] = (np.arange(len(terms)) - term_lists[terms]) * DIGIT_BITS

    sparse_lists = max(0, len(lists) - dense_lists)
    is_dense = np.ones(len(lists), bool)
    is_dense[np.argsort(lists["stop"] - lists["start"], kind="stable")[:sparse_lists]] = False
    lists["segment"][~is_dense] = np.arange(sparse_lists)
    lists["segment"][is_dense] = sparse_lists + np.arange(len(lists) - sparse_lists) * tiles
    offsets = np.zeros(sparse_lists + (len(lists) - sparse_lists) * tiles + 1, np.int32)

    def count(rows: tuple[int, int]) -> None:
        SegmentCounter(index, docs.start, tiles).count_vectors(lists[slice(*rows)], sparse_lists, offsets[1:])

    parallel_map(count, list_tasks(lists))
    accumulate(offsets)
    return Layout(docs, tile_size, tiles, term_lists, max_weights, lists, sparse_lists, offsets)


def list_tasks(lists: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of lists that are each worth a thread."""
    return balanced_ranges(starts_of(lists["stop"] - lists["start"]), _POSTINGS_PER_TASK)


def _term_extents(index: Index, docs: range) -> np.ndarray:
    """An int64 [3, terms] array: the start and stop of each term's postings in the shard, and its largest weight."""
    extents = np.empty((3, len(index.terms)), np.int64)

    def find(rows: tuple[int, int]) -> None:
        find_extents(index, docs.start, docs.stop, *rows, extents)

    parallel_map(find, balanced_ranges(index.term_starts, 4 * _POSTINGS_PER_TASK))
    return extents
