"""Filling a shard on the GPU: its plain postings go there a step at a time, and dealing.py packs them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ..._core.index import Index
from ..._util.machine import core_count
from ..._util.ranges import bounded_ranges, ceil_div, even_ranges, round_up, starts_of
from ..._util.threads import parallel_map
from .dealing import deal_segments, visit_postings
from .layout import Layout, list_tasks
from .layout_loops import SegmentCounter, copy_postings
from .packing import LANES
from .shard import Shard
from .staging import STEP_BYTES, Staging
from .toolchain import KernelCall

_POSTING_BYTES = 6  # a document and a digit
_ROW_BYTES = 8 * LANES + 8 + 4  # its banks, its shape, and at most one list's start
_MAX_POSTINGS, _MAX_ROWS = STEP_BYTES // _POSTING_BYTES, 1 << 19  # in a step
_POSTINGS_PER_TASK = 1 << 18


class _Group(NamedTuple):
    """Neighbouring lists of one kind, dense or sparse, whose segments are dealt together."""

    lists: np.ndarray
    starts: np.ndarray  # of their postings, end to end
    rows: int
    is_sparse: bool


class Builder:
    """Fills shards with these layouts, and uses about `room` bytes of GPU memory beside them until it is dropped."""

    def __init__(self, index: Index, layouts: list[Layout], device: torch.device, room: int) -> None:
        self._index, self._device = index, device
        self._blocks = (512, 16) if device.type == "cuda" else (4096, 256)  # the interpreter is slow with many programs
        rows = [_rows_by_list(layout) for layout in layouts]
        row_count = min(room // 2 // _ROW_BYTES, _MAX_ROWS, max(int(each.sum()) for each in rows))
        self._row_count = max(row_count, *(int(each.max(initial=1)) for each in rows))
        largest = max(layout.nbytes for layout in layouts)
        self._posting_count = max(1024, min(room // 2 // _POSTING_BYTES, _MAX_POSTINGS, largest)) // 16 * 16

        empty = partial(torch.empty, device=device)
        self._banks = empty(self._row_count * LANES, dtype=torch.int64)
        self._shapes = empty(self._row_count, dtype=torch.int64)
        self._list_starts = empty(self._row_count, dtype=torch.int32)
        self._postings = empty(self._posting_count * _POSTING_BYTES, dtype=torch.uint8)
        self._staging = Staging(device, len(self._postings))

    def fill(self, shard: Shard) -> None:
        """Enqueue all that writes the shard's arrays."""
        layout, parts = shard.layout, shard.parts
        lists = layout.lists[np.argsort(layout.lists["segment"], kind="stable")]
        parts["vectors"].zero_()
        self._staging.copy(parts["offsets"], layout.offsets)
        self._staging.copy(parts["tie_ranks"], self._index.tie_ranks[layout.docs.start : layout.docs.stop])
        self._staging.copy(parts["vector_tiles"], self._vector_tiles(layout, lists[: layout.sparse_lists]))
        for group in self._groups(layout, lists):
            self._pack(shard, group)

    def fill_on_host(self, on_host: Shard, passing: Shard) -> None:
        """Fill a shard in host memory, by way of one with the same layout on the GPU."""
        self.fill(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def kernel_calls(self, shard: Shard) -> list[KernelCall]:
        """A call of each kernel that `fill` needs, for compiling them."""
        group = _Group(np.zeros(1, shard.layout.lists.dtype), starts_of([0]), 0, False)
        return [*(self._visit(shard, group, 0, 0, place) for place in (False, True)), self._deal(shard, group)]

    def _vector_tiles(self, layout: Layout, sparse_lists: np.ndarray) -> np.ndarray:
        tiles = np.empty(layout.offsets[layout.sparse_lists], np.int16)

        def note(rows: tuple[int, int]) -> None:
            counter = SegmentCounter(self._index, layout.docs.start, layout.tiles)
            counter.note_tiles(sparse_lists[slice(*rows)], tiles[layout.offsets[rows[0]] :])

        parallel_map(note, list_tasks(sparse_lists))
        return tiles

    def _groups(self, layout: Layout, lists: np.ndarray) -> Iterator[_Group]:
        """As many lists at a time as there is room for. Only a list on its own may take several steps."""
        starts, rows = starts_of(lists["stop"] - lists["start"]), starts_of(_rows_by_list(layout))
        first = 0
        while first < len(lists):
            is_sparse = first < layout.sparse_lists
            last = min(
                layout.sparse_lists if is_sparse else len(lists),
                int(rows.searchsorted(rows[first] + self._row_count, "right")) - 1,
                max(int(starts.searchsorted(starts[first] + self._posting_count, "right")) - 1, first + 1),
                first + self._row_count,
            )
            row_count = int(rows[last] - rows[first])
            yield _Group(lists[first:last], starts[first : last + 1] - starts[first], row_count, is_sparse)
            first = last

    def _pack(self, shard: Shard, group: _Group) -> None:
        self._list_starts[: len(group.lists)].copy_(torch.from_numpy(group.starts[:-1].astype(np.int32)), True)
        self._banks[: group.rows * LANES].zero_()
        steps = bounded_ranges(int(group.starts[-1]), self._posting_count)
        for place in (False, True):
            if place:
                self._deal(shard, group).launch()
            for start, stop in steps:
                if not place or len(steps) > 1:
                    fill = partial(self._copy_postings, group, start, stop)
                    self._staging.send(self._postings[: _split(stop - start)[1]], fill)
                self._visit(shard, group, start, stop, place).launch()

    def _copy_postings(self, group: _Group, start: int, stop: int, out: np.ndarray) -> None:
        """Write the documents, and then the digits, of a group's postings from `start` up to `stop`."""
        middle, _ = _split(stop - start)
        docs, digits = out[:middle].view(np.int32), out[middle:].view(np.int16)

        def copy(bounds: tuple[int, int]) -> None:
            first, part = int(group.starts.searchsorted(start + bounds[0], "right")) - 1, slice(*bounds)
            skipped = start + bounds[0] - group.starts[first]
            copy_postings(self._index, group.lists[first:], skipped, docs[part], digits[part])

        parallel_map(copy, even_ranges(stop - start, min(core_count(), 1 + (stop - start) // _POSTINGS_PER_TASK)))

    def _visit(self, shard: Shard, group: _Group, start: int, stop: int, place: bool) -> KernelCall:
        middle, _ = _split(stop - start)
        tiles = (shard.parts["vector_tiles"], shard.layout.docs.start, shard.layout.tiles, group.rows.bit_length())
        lists = (self._list_starts, len(group.lists), (len(group.lists) - 1).bit_length())
        postings = (self._postings.view(torch.int32), self._postings[middle:].view(torch.int16), start, stop - start)
        arguments = (*self._segments(shard, group), *tiles, *lists, *postings, place, self._blocks[0])
        return KernelCall(visit_postings, (ceil_div(stop - start, self._blocks[0]), 1), arguments, {})

    def _deal(self, shard: Shard, group: _Group) -> KernelCall:
        arguments = (*self._segments(shard, group), group.rows, self._blocks[1])
        return KernelCall(deal_segments, (ceil_div(group.rows, self._blocks[1]), 1), arguments, {})

    def _segments(self, shard: Shard, group: _Group) -> tuple:
        """The first arguments of both kernels."""
        arrays = (shard.parts["vectors"], shard.parts["offsets"], self._banks, self._shapes)
        return *arrays, int(group.lists["segment"][0]), int(group.is_sparse)


def _rows_by_list(layout: Layout) -> np.ndarray:
    """The rows of `banks` that each list needs, in the order of their segments."""
    dense = np.full(len(layout.lists) - layout.sparse_lists, layout.tiles)
    return np.concatenate([np.diff(layout.offsets[: layout.sparse_lists + 1]), dense])


def _split(count: int) -> tuple[int, int]:
    """Where the digits of so many postings start and end in their bytes. Both arrays are aligned for the kernels."""
    middle = round_up(4 * count, 16)
    return middle, middle + 2 * count
