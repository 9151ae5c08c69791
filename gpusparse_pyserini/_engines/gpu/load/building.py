"""Building a shard on the GPU: its blocks are sent and unpacked a step at a time, for `kernels/packing.py` to pack."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._index.segments.postings import BLOCK_RECORD, ListParts, PackedStretch
from ...._index.segments.segment import Segment
from ...._query.formula import IMPACT, Scoring, formula_for
from ...._util.arrays import balanced_ranges, bounded_ranges, ceil_div, round_up, starts_of
from ...._util.threads import parallel_map
from ..kernels.formats import LANES
from ..runtime.buffer import Buffer
from ..runtime.calls import POINTER_ALIGNMENT, Constant, KernelCall
from ..runtime.staging import Staging
from .layout import Layout, list_tasks
from .layout_loops import SublistCounter
from .shard import Shard

_HISTOGRAM_BYTES = 8 * LANES + 8 + 8  # a histogram, its sublist's shape, and at most one list
_GPU_BLOCKS = (512, 16, 4)  # what one program takes: postings to visit, histograms to assign, and blocks to unpack
_INTERPRETER_BLOCKS = (4096, 256, 64)  # larger, since the interpreter is slow with many programs
_MAX_HISTOGRAMS = 1 << 19  # in a batch of lists
_MAX_POSTINGS = 24 << 20  # in a step, which SPLADE's take two sends for
_POSTINGS_PER_TASK, _MOST_SENT_BYTES = 1 << 17, 30 << 20  # which with one more task fit in 32 MiB of pinned memory
_RECORD_BYTES, _SPARE_BYTES = 4 * BLOCK_RECORD, 1 << 12


class _ListBatch(NamedTuple):
    """Neighbouring lists of one kind, dense or sparse, which are packed together."""

    lists: np.ndarray
    starts: np.ndarray  # of their postings, end to end
    histograms: int
    is_sparse: bool


class Builder:
    """Fills shards with these layouts, and uses about `room` bytes of GPU memory beside them until it is dropped."""

    def __init__(self, segment: Segment, layouts: list[Layout], staging: Staging, room: int, scoring: Scoring) -> None:
        self._segment, self._gpu, self._staging = segment, staging.gpu, staging
        self._formula = formula_for(segment, scoring, np.arange(segment.term_count), np.empty(0), None)
        self._blocks = _GPU_BLOCKS if self._gpu.capability else _INTERPRETER_BLOCKS
        histograms = [_histograms_by_list(layout) for layout in layouts]
        count = min(room // 2 // _HISTOGRAM_BYTES, _MAX_HISTOGRAMS, max(int(each.sum()) for each in histograms))
        self._histogram_count = max(count, *(int(each.max(initial=1)) for each in histograms))
        most = max(int(layout.lists["size"].sum()) for layout in layouts)
        self._posting_count = max(1024, min(room // 32, _MAX_POSTINGS, most))  # which take a quarter of the room
        self._sent_bytes = min(2 * self._posting_count, _MOST_SENT_BYTES)  # at a time, and at most one task more
        self._task_postings = min(self._posting_count // 8, _POSTINGS_PER_TASK)

        self._histograms = self._gpu.allocate(8 * LANES * self._histogram_count).view(np.int64)
        self._shapes = self._gpu.allocate(8 * self._histogram_count).view(np.int64)
        self._lists = self._gpu.allocate(8 * self._histogram_count).view(np.int32)
        self._docs, self._weights = (self._gpu.allocate(4 * self._posting_count).view(np.int32) for _ in range(2))
        self._packed = self._gpu.allocate(self._sent_bytes + 10 * self._task_postings + _SPARE_BYTES)

    def fill(self, shard: Shard) -> None:
        """Enqueue the work that writes a shard's arrays. The host fills any rows that stay in its memory."""
        layout, parts = shard.layout, shard.parts
        self._staging.upload(parts["offsets"], layout.offsets)
        self._staging.upload(parts["row_starts"], layout.row_starts, np.int32)
        self._staging.upload(parts["packet_tiles"], self._packet_tiles(layout))
        self._gpu.fill(parts["deleted"])
        if layout.holds_rows:
            self._gpu.fill(parts["rows"])
            self._gpu.fill(parts["tie_ranks"])  # this array counts each row's entries until all are placed
        self._write_impacts(shard, layout.holds_rows)
        self._staging.upload(parts["tie_ranks"], self._segment.tie_ranks[layout.docs.start : layout.docs.stop])
        if layout.is_whole:
            self._staging.upload(parts["tie_order"], self._segment.tie_order)

    def fill_on_host(self, on_host: Shard, passing: Shard) -> None:
        """Fill a shard in host memory, by way of one with the same layout on the GPU."""
        self.fill(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def requantise(self, shard: Shard) -> None:
        """Enqueue the work that quantises a filled shard's impacts for this builder's scoring."""
        self._write_impacts(shard, with_rows=False)

    def requantise_on_host(self, on_host: Shard, passing: Shard) -> None:
        self._staging.upload(passing.buffer, on_host.buffer.numpy())
        self.requantise(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def kernel_calls(self, shard: Shard, with_rows: bool) -> list[KernelCall]:
        """A call of each kernel that packs a shard, for compiling them."""
        batch = _ListBatch(np.zeros(1, shard.layout.lists.dtype), starts_of([0]), 0, False)
        visits = [self._visit(shard, batch, (0, 0), place, with_rows) for place in (False, True)]
        return [*visits, self._assign_banks(shard, batch), self._unpack_blocks(0)]

    def _write_impacts(self, shard: Shard, with_rows: bool) -> None:
        self._gpu.fill(shard.parts["packets"])
        self._staging.upload(shard.parts["terms"], shard.layout.terms.ravel())
        if self._formula.kind != IMPACT:
            self._write_formula(shard)
        for batch in self._batches(shard.layout):
            self._pack(shard, batch, with_rows)

    def _write_formula(self, shard: Shard) -> None:
        docs = shard.layout.docs
        self._staging.upload(shard.parts["norms"], self._segment.norms[:, docs.start : docs.stop].ravel())
        self._staging.upload(shard.parts["fields"], self._formula.fields)
        self._staging.upload(shard.parts["by_length"], self._formula.by_length)
        self._staging.upload(shard.parts["smoothing"], self._formula.smoothing)

    def _packet_tiles(self, layout: Layout) -> np.ndarray:
        sparse_lists = layout.lists[: layout.sparse_lists]
        tiles = np.empty(layout.offsets[layout.sparse_lists], np.int16)

        def write(bounds: tuple[int, int]) -> None:
            counter = SublistCounter(self._segment.postings, layout.docs, layout.tiles)
            counter.write_tiles(sparse_lists[slice(*bounds)], tiles[layout.offsets[bounds[0]] :])

        parallel_map(write, list_tasks(sparse_lists))
        return tiles

    def _batches(self, layout: Layout) -> Iterator[_ListBatch]:
        """As many lists at a time as there is room for. Only a list on its own may take several steps."""
        lists = layout.lists
        starts, histograms = starts_of(lists["size"]), starts_of(_histograms_by_list(layout))
        first = 0
        while first < len(lists):
            is_sparse = first < layout.sparse_lists
            last = min(
                layout.sparse_lists if is_sparse else len(lists),
                int(histograms.searchsorted(histograms[first] + self._histogram_count, "right")) - 1,
                max(int(starts.searchsorted(starts[first] + self._posting_count, "right")) - 1, first + 1),
                first + self._histogram_count,
            )
            count = int(histograms[last] - histograms[first])
            yield _ListBatch(lists[first:last], starts[first : last + 1] - starts[first], count, is_sparse)
            first = last

    def _pack(self, shard: Shard, batch: _ListBatch, with_rows: bool) -> None:
        lists = np.stack([batch.starts[:-1], batch.lists["term"]], 1, dtype=np.int32)
        self._gpu.copy(self._lists, Buffer.of(lists))  # staging it would leave the postings only one of the two turns
        self._gpu.fill(self._histograms[: batch.histograms * LANES])
        steps = bounded_ranges(int(batch.starts[-1]), self._posting_count)
        for place in (False, True):
            if place:
                self._gpu.launch(self._assign_banks(shard, batch))
            for start, stop in steps:
                if not place or len(steps) > 1:
                    self._unpack(batch, start, stop)
                self._gpu.launch(self._visit(shard, batch, (start, stop), place, with_rows))

    def _unpack(self, batch: _ListBatch, start: int, stop: int) -> None:
        """Enqueue the work that puts a batch's postings from `start` up to `stop` in `_docs` and `_weights`."""
        parts = ListParts(batch.lists["skipped"], batch.lists["size"])
        packed = PackedStretch(
            self._segment.postings, batch.lists["term"], parts, range(start, stop), self._task_postings
        )
        for first, last in balanced_ranges(packed.byte_starts + _RECORD_BYTES * packed.block_starts, self._sent_bytes):
            count, size = (int(starts[last] - starts[first]) for starts in (packed.block_starts, packed.byte_starts))
            with self._staging.turn(_record_bytes(count) + size) as pinned:
                records = pinned.at(0, np.int32, count, BLOCK_RECORD).numpy()
                packed.copy(first, last, records, pinned[_record_bytes(count) :].numpy())
                self._gpu.copy(self._packed, pinned)
            self._gpu.launch(self._unpack_blocks(count))

    def _unpack_blocks(self, count: int) -> KernelCall:
        sent = self._packed.view(np.int32), self._packed[_record_bytes(count) :].view(np.int32)
        arguments = (*sent, count, self._docs, self._weights, Constant(self._blocks[2]))
        return KernelCall("unpacking.unpack_blocks", (ceil_div(count, self._blocks[2]), 1), arguments, {})

    def _visit(
        self, shard: Shard, batch: _ListBatch, step: tuple[int, int], place: bool, with_rows: bool
    ) -> KernelCall:
        start, stop = step
        tiles = (
            shard.parts["packet_tiles"],
            shard.layout.docs.start,
            shard.layout.tiles,
            batch.histograms.bit_length(),
        )
        lists = (self._lists, len(batch.lists), (len(batch.lists) - 1).bit_length())
        postings = (self._docs, self._weights, start, stop - start)
        scoring = (shard.parts["terms"], *shard.formula(self._formula.kind))
        rows = shard.rows if with_rows and place else (None, None, None, 0, Constant(0))
        arguments = (
            *self._shared_arguments(shard, batch),
            *tiles,
            *lists,
            *postings,
            *scoring,
            *rows,
            Constant(place),
            Constant(self._blocks[0]),
        )
        return KernelCall("packing.visit_postings", (ceil_div(stop - start, self._blocks[0]), 1), arguments, {})

    def _assign_banks(self, shard: Shard, batch: _ListBatch) -> KernelCall:
        arguments = (*self._shared_arguments(shard, batch), batch.histograms, Constant(self._blocks[1]))
        return KernelCall("packing.assign_banks", (ceil_div(batch.histograms, self._blocks[1]), 1), arguments, {})

    def _shared_arguments(self, shard: Shard, batch: _ListBatch) -> tuple:
        """The first arguments of both kernels."""
        arrays = (shard.parts["packets"], shard.parts["offsets"], self._histograms, self._shapes)
        return *arrays, int(batch.lists["sublist"][0]), int(batch.is_sparse)


def _record_bytes(count: int) -> int:
    """What the records of so many blocks take, which their bytes follow."""
    return round_up(count * _RECORD_BYTES, POINTER_ALIGNMENT)


def _histograms_by_list(layout: Layout) -> np.ndarray:
    """The histograms that each list needs, in the order of their sublists."""
    dense = np.full(len(layout.lists) - layout.sparse_lists, layout.tiles)
    return np.concatenate([np.diff(layout.offsets[: layout.sparse_lists + 1]), dense])
