"""Where one shard's posting lists and forward index lie in GPU memory."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ...._index.fields import CODED_LENGTHS
from ...._index.segments.forward import RowFormat, row_format, row_starts
from ...._index.segments.segment import Segment
from ...._util.arrays import balanced_ranges, ceil_div, round_up, starts_of
from ...._util.threads import in_background, parallel_map
from ..kernels.formats import CHUNKS, SUBLIST
from .layout_loops import SublistCounter, accumulate

MAX_SHARD_DOCS = 1 << 24
DENSE_LISTS = 1 << 15  # all of BERT's vocabulary
PACKET_BYTES = 16

_ALIGNMENT = 256  # bytes
_POSTINGS_PER_TASK, _POSTINGS_PER_LIST = 1 << 22, 64  # the second take as long as opening a list does
_MAX_ROW_PACKETS = 2**31 - 256  # the kernels count in int32, and look a little past a row's end
_LIST = np.dtype(
    [
        ("term", np.int32),
        ("skipped", np.int32),  # the term's postings before the shard
        ("size", np.int32),  # the term's postings in the shard
        ("sublist", np.int32),  # the list's first index into `offsets`
        ("chunks", np.int32),  # in the list's longest sublist
    ],
    align=True,
)


@dataclass(frozen=True, eq=False)
class Layout:
    """The position of every list, sublist and row of a shard among its packets.

    Each term that the shard has is a list. The longest lists are dense: they have an offset for every tile. The others
    are sparse: they come first, have one offset each, and are searched by the tile that is recorded for each packet.
    """

    docs: range
    tile_size: int
    tiles: int
    lists: np.ndarray  # in the order of their sublists
    terms: np.ndarray  # int32 [terms, 5]: each term's part of an entry, from SUBLIST on, as in `kernels/formats.py`
    sparse_lists: int
    offsets: np.ndarray  # in packets
    row_format: RowFormat
    row_starts: np.ndarray  # in packets
    fields: int  # how many text fields have norms
    is_whole: bool  # whether it has all of the segment's documents, and so numbers its keys
    holds_rows: bool = True  # if not, the forward index stays in pinned host memory, and the GPU reads it there

    @property
    def parts(self) -> dict[str, int]:
        """The bytes of each array that must be in GPU memory for a search."""
        for_text = _aligned(
            fields=len(self.terms) * 4,
            by_length=self.fields * len(CODED_LENGTHS) * 8,
            smoothing=len(self.terms) * 8,
            norms=self.fields * len(self.docs),
        )
        return (for_text if self.fields else {}) | _aligned(
            packets=int(self.offsets[-1]) * PACKET_BYTES,
            offsets=self.offsets.nbytes,
            packet_tiles=int(self.offsets[self.sparse_lists]) * 2,
            terms=self.terms.nbytes,
            row_starts=len(self.row_starts) * 4,
            tie_ranks=len(self.docs) * 4,
            deleted=len(self.docs) // 8 + 1,
            **({"tie_order": len(self.docs) * 4} if self.is_whole else {}),
        )

    @cached_property
    def chunks(self) -> np.ndarray:
        """Each term's CHUNKS as a uint8, for a request to look up without missing the cache."""
        return self.terms[:, CHUNKS - SUBLIST].astype(np.uint8)

    @property
    def row_bytes(self) -> int:
        return _aligned(rows=int(self.row_starts[-1]) * PACKET_BYTES)["rows"]

    @property
    def nbytes(self) -> int:
        """What the shard takes in GPU memory."""
        return sum(self.parts.values()) + self.holds_rows * self.row_bytes


def _aligned(**sizes: int) -> dict[str, int]:
    return {name: round_up(size + 1, _ALIGNMENT) for name, size in sizes.items()}


def lay_out(segment: Segment, docs: range, tile_size: int, dense_lists: int = DENSE_LISTS) -> Layout:
    """Work out the layout of the shard with these documents. Their postings are read, but not stored.

    Raises OverflowError if the shard is too large.
    """
    tiles = max(1, ceil_div(len(docs), tile_size))
    skipped, sizes = segment.postings.parts_in(docs)
    ranks = _ranks_by_length(sizes, dense_lists)
    sparse, dense = (np.flatnonzero((sizes > 0) & kind) for kind in (ranks == dense_lists, ranks < dense_lists))
    present, sparse_lists = np.concatenate([sparse, dense]), len(sparse)
    lists = np.zeros(len(present), _LIST)
    lists["term"], lists["skipped"], lists["size"] = present, skipped[present], sizes[present]
    lists["sublist"] = np.concatenate([np.arange(sparse_lists), sparse_lists + np.arange(len(dense)) * tiles])
    offsets = np.zeros(sparse_lists + (len(lists) - sparse_lists) * tiles + 1, np.int32)

    def count(bounds: tuple[int, int]) -> None:
        SublistCounter(segment.postings, docs, tiles).count_packets(lists[slice(*bounds)], sparse_lists, offsets[1:])

    format = row_format(segment.term_count, max(1, segment.entry.largest_weight))
    with in_background(partial(row_starts, segment.row_lengths, docs, format)) as finding_rows:
        parallel_map(count, list_tasks(lists))
    accumulate(offsets)
    terms = np.zeros((segment.term_count, 5), np.int32)
    sublists, chunks, _max_impacts, lengths, length_ranks = terms.T
    sublists[present], chunks[present] = lists["sublist"], lists["chunks"]
    lengths[:], length_ranks[:] = sizes, ranks

    if (rows := finding_rows.result())[-1] > _MAX_ROW_PACKETS:
        raise OverflowError("a shard's rows are too long for 32-bit offsets")
    fields, is_whole = len(segment.norms), len(docs) == segment.num_docs
    return Layout(docs, tile_size, tiles, lists, terms, sparse_lists, offsets, format, rows, fields, is_whole)


def _ranks_by_length(lengths: np.ndarray, most: int) -> np.ndarray:
    """Each list's rank among the `most` longest, or `most`. Sorting millions of others would take a while."""
    longest = np.argpartition(-lengths, most)[:most] if len(lengths) > most else np.arange(len(lengths))
    ranks = np.full(len(lengths), most, np.int32)
    ranks[longest[np.argsort(-lengths[longest], kind="stable")]] = np.arange(len(longest))
    return ranks


def list_tasks(lists: np.ndarray) -> list[tuple[int, int]]:
    """Ranges of lists that are each worth a thread."""
    return balanced_ranges(starts_of(lists["size"] + _POSTINGS_PER_LIST), _POSTINGS_PER_TASK)
