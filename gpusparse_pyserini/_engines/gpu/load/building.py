"""Filling a shard on the GPU: its plain postings go there a step at a time, and dealing.py packs them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from ...._index.index import Index
from ...._query.formula import IMPACT, term_formula
from ...._query.similarity import Similarity
from ...._util.arrays import bounded_ranges, ceil_div, even_ranges, round_up, starts_of
from ...._util.machine import core_count
from ...._util.threads import parallel_map
from ..kernels.dealing import deal_segments, visit_postings
from ..runtime.staging import STEP_BYTES, Staging
from ..runtime.toolchain import KernelCall
from .layout import Layout, list_tasks
from .layout_loops import SegmentCounter
from .packing import LANES
from .shard import Shard

_LINE_BYTES = 8 * LANES + 8 + 8  # its banks, its shape, and at most one list
GPU_BLOCKS = (512, 16)  # the postings that one program visits, and the lines that it deals
_MAX_LINES = 1 << 19  # in a step
_POSTINGS_PER_TASK = 1 << 18


class _Group(NamedTuple):
    """Neighbouring lists of one kind, dense or sparse, whose segments are dealt together."""

    lists: np.ndarray
    starts: np.ndarray  # of their postings, end to end
    lines: int  # of `banks`
    is_sparse: bool


class Builder:
    """Fills shards with these layouts, and uses about `room` bytes of GPU memory beside them until it is dropped."""

    def __init__(
        self, index: Index, layouts: list[Layout], device: torch.device, room: int, similarity: Similarity | None = None
    ) -> None:
        self._index, self._device, self._weight_dtype = index, device, index.postings.weight_dtype
        self._formula = term_formula(index, similarity, np.arange(len(index.terms)))
        # The interpreter is slow with many programs.
        self._blocks = GPU_BLOCKS if device.type == "cuda" else (4096, 256)
        lines = [_lines_by_list(layout) for layout in layouts]
        line_count = min(room // 2 // _LINE_BYTES, _MAX_LINES, max(int(each.sum()) for each in lines))
        self._line_count = max(line_count, *(int(each.max(initial=1)) for each in lines))
        largest = max(layout.nbytes for layout in layouts)
        posting_bytes = 4 + self._weight_dtype.itemsize
        self._posting_count = max(1024, min(min(room // 2, STEP_BYTES) // posting_bytes, largest)) // 16 * 16

        empty = partial(torch.empty, device=device)
        self._banks = empty(self._line_count * LANES, dtype=torch.int64)
        self._shapes = empty(self._line_count, dtype=torch.int64)
        self._lists = empty(self._line_count, 2, dtype=torch.int32)
        self._postings = empty(self._posting_count * posting_bytes, dtype=torch.uint8)
        self._staging = Staging(device, len(self._postings))

    def fill(self, shard: Shard) -> None:
        """Enqueue all that writes the shard's arrays. Rows that it does not hold are left to the host."""
        layout, parts = shard.layout, shard.parts
        self._staging.copy(parts["offsets"], layout.offsets)
        self._staging.copy(parts["row_starts"], layout.row_starts.astype(np.int32))
        self._staging.copy(parts["vector_tiles"], self._vector_tiles(layout))
        if layout.holds_rows:
            parts["rows"].zero_()
            parts["tie_ranks"].zero_()  # they count each row's entries until all are placed
        self._write_codes(shard, layout.holds_rows)
        self._staging.copy(parts["tie_ranks"], self._index.tie_ranks[layout.docs.start : layout.docs.stop])

    def fill_on_host(self, on_host: Shard, passing: Shard) -> None:
        """Fill a shard in host memory, by way of one with the same layout on the GPU."""
        self.fill(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def recode(self, shard: Shard) -> None:
        """Enqueue all that a filled shard needs to be searched with this builder's similarity."""
        self._write_codes(shard, with_rows=False)

    def recode_on_host(self, on_host: Shard, passing: Shard) -> None:
        self._staging.copy(passing.buffer, on_host.buffer.numpy())
        self.recode(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def kernel_calls(self, shard: Shard, with_rows: bool) -> list[KernelCall]:
        """A call of each kernel that packs a shard, for compiling them."""
        group = _Group(np.zeros(1, shard.layout.lists.dtype), starts_of([0]), 0, False)
        visits = [self._visit(shard, group, (0, 0), place, with_rows) for place in (False, True)]
        return [*visits, self._deal(shard, group)]

    def _write_codes(self, shard: Shard, with_rows: bool) -> None:
        shard.parts["vectors"].zero_()
        self._staging.copy(shard.parts["terms"], shard.layout.terms.ravel())
        if self._formula.kind != IMPACT:
            self._write_formula(shard)
        for group in self._groups(shard.layout):
            self._pack(shard, group, with_rows)

    def _write_formula(self, shard: Shard) -> None:
        docs = shard.layout.docs
        self._staging.copy(shard.parts["lengths"], self._index.norms[:, docs.start : docs.stop].ravel())
        self._staging.copy(shard.parts["fields"], self._formula.fields)
        self._staging.copy(shard.parts["by_length"], self._formula.by_length)
        self._staging.copy(shard.parts["smoothing"], self._formula.smoothing)

    def _vector_tiles(self, layout: Layout) -> np.ndarray:
        sparse_lists = layout.lists[: layout.sparse_lists]
        tiles = np.empty(layout.offsets[layout.sparse_lists], np.int16)

        def note(rows: tuple[int, int]) -> None:
            counter = SegmentCounter(self._index.postings, layout.docs.start, layout.tiles)
            counter.note_tiles(sparse_lists[slice(*rows)], tiles[layout.offsets[rows[0]] :])

        parallel_map(note, list_tasks(sparse_lists))
        return tiles

    def _groups(self, layout: Layout) -> Iterator[_Group]:
        """As many lists at a time as there is room for. Only a list on its own may take several steps."""
        lists = layout.lists
        starts, lines = starts_of(lists["size"]), starts_of(_lines_by_list(layout))
        first = 0
        while first < len(lists):
            is_sparse = first < layout.sparse_lists
            last = min(
                layout.sparse_lists if is_sparse else len(lists),
                int(lines.searchsorted(lines[first] + self._line_count, "right")) - 1,
                max(int(starts.searchsorted(starts[first] + self._posting_count, "right")) - 1, first + 1),
                first + self._line_count,
            )
            line_count = int(lines[last] - lines[first])
            yield _Group(lists[first:last], starts[first : last + 1] - starts[first], line_count, is_sparse)
            first = last

    def _pack(self, shard: Shard, group: _Group, with_rows: bool) -> None:
        lists = np.stack([group.starts[:-1], group.lists["term"]], 1, dtype=np.int32)
        self._lists[: len(lists)].copy_(torch.from_numpy(lists), True)
        self._banks[: group.lines * LANES].zero_()
        steps = bounded_ranges(int(group.starts[-1]), self._posting_count)
        for place in (False, True):
            if place:
                self._deal(shard, group).launch()
            for start, stop in steps:
                if not place or len(steps) > 1:
                    fill = partial(self._copy_postings, group, start, stop)
                    self._staging.send(self._postings[: self._split(stop - start)[1]], fill)
                self._visit(shard, group, (start, stop), place, with_rows).launch()

    def _copy_postings(self, group: _Group, start: int, stop: int, out: np.ndarray) -> None:
        """Write the documents, and then the weights, of a group's postings from `start` up to `stop`."""
        middle, _ = self._split(stop - start)
        docs, weights = out[:middle].view(np.int32), out[middle:].view(self._weight_dtype)

        def copy(bounds: tuple[int, int]) -> None:
            first, part = int(group.starts.searchsorted(start + bounds[0], "right")) - 1, slice(*bounds)
            lists, within = group.lists[first:], start + bounds[0] - group.starts[first]
            self._index.postings.copy_parts(
                lists["term"], lists["skipped"], lists["size"], within, docs[part], weights[part]
            )

        parallel_map(copy, even_ranges(stop - start, min(core_count(), 1 + (stop - start) // _POSTINGS_PER_TASK)))

    def _visit(self, shard: Shard, group: _Group, step: tuple[int, int], place: bool, with_rows: bool) -> KernelCall:
        start, stop = step
        middle, _ = self._split(stop - start)
        tiles = (shard.parts["vector_tiles"], shard.layout.docs.start, shard.layout.tiles, group.lines.bit_length())
        lists = (self._lists, len(group.lists), (len(group.lists) - 1).bit_length())
        weights = self._postings[middle:].view(torch.uint16 if self._weight_dtype.itemsize == 2 else torch.int32)
        postings = (self._postings.view(torch.int32), weights, start, stop - start)
        scoring = (shard.parts["terms"], *shard.formula(self._formula.kind))
        rows = shard.rows if with_rows and place else (None, None, None, 0, 0)
        arguments = (*self._segments(shard, group), *tiles, *lists, *postings, *scoring, *rows, place, self._blocks[0])
        return KernelCall(visit_postings, (ceil_div(stop - start, self._blocks[0]), 1), arguments, {})

    def _deal(self, shard: Shard, group: _Group) -> KernelCall:
        arguments = (*self._segments(shard, group), group.lines, self._blocks[1])
        return KernelCall(deal_segments, (ceil_div(group.lines, self._blocks[1]), 1), arguments, {})

    def _segments(self, shard: Shard, group: _Group) -> tuple:
        """The first arguments of both kernels."""
        arrays = (shard.parts["vectors"], shard.parts["offsets"], self._banks, self._shapes)
        return *arrays, int(group.lists["segment"][0]), int(group.is_sparse)

    def _split(self, count: int) -> tuple[int, int]:
        """Where the weights of so many postings start and end in their bytes, aligned for the kernels."""
        middle = round_up(4 * count, 16)
        return middle, middle + self._weight_dtype.itemsize * count


def _lines_by_list(layout: Layout) -> np.ndarray:
    """The lines of `banks` that each list needs, in the order of their segments."""
    dense = np.full(len(layout.lists) - layout.sparse_lists, layout.tiles)
    return np.concatenate([np.diff(layout.offsets[: layout.sparse_lists + 1]), dense])
