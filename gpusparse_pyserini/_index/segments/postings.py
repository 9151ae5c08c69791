"""A segment's posting lists, in packed blocks. Compiled loops read them through the cursors of postings.pxd."""

import os
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._util.arrays import balanced_ranges, ceil_div, even_ranges, starts_of
from ..._util.machine import core_count
from ..._util.threads import once, parallel_map
from . import postings_loops

BLOCK_SIZE = 128  # as in postings.pxd
PADDING_BYTES = 32  # after the last block, since blocks.h reads ahead

# What a GPU is told of each block that it unpacks, as int32 values.
BLOCK_RECORD = 5
FIRST_BYTE = 0
DOC_BEFORE = 1
SHAPE = 2  # a byte each, from the lowest: the width of the gaps, that of the weights, and the number of postings
FIRST_PLACE = 3  # where the block's first posting goes, if it is wanted
WANTED = 4  # a byte each: the first wanted posting of the block, and the one after the last

_FEWEST_TASK_BLOCKS, _MOST_TASK_BLOCKS = 1 << 14, 1 << 18
_BYTES_WORTH_A_THREAD = 1 << 22


class Blocks(NamedTuple):
    """The arrays of docs/index-format.md for some whole lists."""

    data: np.ndarray  # uint8
    widths: np.ndarray  # uint8 [blocks * 2]
    last_docs: np.ndarray  # int32 [blocks]
    largest_weights: np.ndarray  # [blocks]


class ListParts(NamedTuple):
    """The part of every term's list that lies in a range of documents."""

    skipped: np.ndarray  # int32 [terms]: the list's postings before that part
    sizes: np.ndarray  # int32 [terms]


class Postings:
    """Each term's posting list: the documents that have the term, ascending, with its weight in each."""

    def __init__(self, sizes: np.ndarray, blocks: Blocks, doc_count: int) -> None:
        self._starts, self._blocks, self.doc_count = starts_of(sizes), blocks, doc_count

    def __len__(self) -> int:
        """The number of postings in all lists."""
        return int(self._starts[-1])

    @property
    def term_count(self) -> int:
        return len(self._starts) - 1

    def find_blocks(self) -> None:
        """Work out where each block lies, which the first read would otherwise do in each of its threads."""
        _ = self._offsets

    def sizes(self, terms: np.ndarray | None = None) -> np.ndarray:
        """The int64 number of postings of each of these terms, or of every term."""
        return np.diff(self._starts) if terms is None else self._starts[terms + 1] - self._starts[terms]

    def parts_in(self, docs: range) -> ListParts:
        parts = ListParts(*np.empty((2, self.term_count), np.int32))
        parallel_map(partial(postings_loops.find_parts, self, docs, parts), self._tasks())
        return parts

    def smallest_norms(self, terms: range, norms: np.ndarray) -> np.ndarray:
        """The least of the uint8 `norms` among the documents of each block of these terms."""
        found = np.empty(len(self._blocks.last_docs), np.uint8)
        parallel_map(partial(postings_loops.find_smallest_norms, self, norms, found), self._tasks(terms))
        return found[self._first_blocks[terms.start] : self._first_blocks[terms.stop]]

    def are_sound(self, largest_weight: int, row_lengths: np.ndarray) -> bool:
        """Whether every block can be read, and holds what is recorded of it. Other compiled code checks no bounds.

        Counting each document's postings would take four times as long. So a hash of the document, with a random key,
        is summed over the postings, and must give what `row_lengths` implies.
        """
        blocks, count, key = self._blocks, self._first_blocks[-1], int.from_bytes(os.urandom(4))
        if not (
            (len(blocks.widths), len(blocks.last_docs), len(blocks.largest_weights)) == (2 * count, count, count)
            and self._offsets[-1] + PADDING_BYTES == len(blocks.data)
            and blocks.largest_weights.max(initial=0) == largest_weight
            and row_lengths.sum(dtype=np.int64) == len(self)
        ):
            return False
        sums = parallel_map(partial(postings_loops.check_blocks, self, key), self._tasks())
        return min(sums, default=0) >= 0 and sum(sums) % 2**32 == postings_loops.hash_rows(row_lengths, key)

    @once
    def _first_blocks(self) -> np.ndarray:
        return starts_of(ceil_div(self.sizes(), BLOCK_SIZE))

    @once
    def _offsets(self) -> np.ndarray:
        return postings_loops.block_offsets(self._starts, self._blocks.widths)

    def _tasks(self, terms: range | None = None) -> list[tuple[int, int]]:
        """Ranges of terms that are each worth a thread. A block costs about the same however full it is."""
        terms = range(self.term_count) if terms is None else terms
        blocks = self._first_blocks[terms.start : terms.stop + 1]
        share = (blocks[-1] - blocks[0]) // (4 * core_count())
        ranges = balanced_ranges(blocks, min(max(share, _FEWEST_TASK_BLOCKS), _MOST_TASK_BLOCKS))
        self.find_blocks()
        return [(terms.start + start, terms.start + stop) for start, stop in ranges]


class PackedStretch:
    """The blocks that hold a stretch of some terms' `parts`, which lie end to end, for a GPU to unpack.

    They are cut into tasks. With their records, a task's blocks take less than 10 bytes for each of `task_postings`,
    and two blocks more.
    """

    def __init__(
        self, postings: Postings, terms: np.ndarray, parts: ListParts, stretch: range, task_postings: int
    ) -> None:
        self._lists = postings, terms, *parts, task_postings
        self._tasks = postings_loops.cut_tasks(*self._lists, stretch)
        self.block_starts, self.byte_starts = self._tasks[:, -2:].T  # int64 [tasks + 1]

    def copy(self, first: int, stop: int, records: np.ndarray, data: np.ndarray) -> None:
        """Fill the int32 [blocks, BLOCK_RECORD] `records` and the bytes `data` with the blocks of some tasks."""
        copy = partial(postings_loops.copy_packed, *self._lists, self._tasks[first : stop + 1], records, data)
        parallel_map(copy, even_ranges(stop - first, min(core_count(), len(data) // _BYTES_WORTH_A_THREAD)))


def pack(sizes: np.ndarray, docs: np.ndarray, weights: np.ndarray) -> tuple[Blocks, np.ndarray]:
    """The blocks of lists that lie end to end, and each list's int64 sum of weights.

    Raises ValueError unless each list's documents ascend from 0 or more, and its weights are at least 1.
    """
    arrays = sizes.astype(np.int64, copy=False), docs.astype(np.int32, copy=False), weights.astype(np.int32, copy=False)
    *blocks, sums = postings_loops.pack(*arrays, int(ceil_div(arrays[0], BLOCK_SIZE).sum()))
    return Blocks(*blocks), sums


def join_blocks(data: np.ndarray, parts: Sequence[Blocks]) -> Blocks:
    """The blocks of some parts, whose bytes lie end to end in `data`."""
    none, _ = pack(*np.empty((3, 0), np.int32))
    widths, last_docs, weights = map(np.concatenate, list(zip(none, *parts, strict=True))[1:])
    return Blocks(data, widths, last_docs, weights if weights.max(initial=0) >> 16 else weights.astype(np.uint16))
