"""Building a shard on the GPU: its plain postings are sent a step at a time, and `kernels/packing.py` packs them."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._index.index import Index
from ...._query.formula import IMPACT, term_formula
from ...._query.similarity import Similarity
from ...._util.arrays import bounded_ranges, ceil_div, even_ranges, round_up, starts_of
from ...._util.machine import core_count
from ...._util.threads import parallel_map
from ..kernels.formats import LANES
from ..runtime.buffer import Buffer
from ..runtime.calls import POINTER_ALIGNMENT, Constant, KernelCall
from ..runtime.staging import STEP_BYTES, Staging
from .layout import Layout, list_tasks
from .layout_loops import SublistCounter
from .shard import Shard

_HISTOGRAM_BYTES = 8 * LANES + 8 + 8  # a histogram, its sublist's shape, and at most one list
_GPU_BLOCKS = (512, 16)  # the postings that one program visits, and the histograms in which it assigns banks
_INTERPRETER_BLOCKS = (4096, 256)  # larger, since the interpreter is slow with many programs
_MAX_HISTOGRAMS = 1 << 19  # in a batch of lists
_POSTINGS_PER_TASK = 1 << 18


class _ListBatch(NamedTuple):
    """Neighbouring lists of one kind, dense or sparse, which are packed together."""

    lists: np.ndarray
    starts: np.ndarray  # of their postings, end to end
    histograms: int
    is_sparse: bool


class Builder:
    """Fills shards with these layouts, and uses about `room` bytes of GPU memory beside them until it is dropped."""

    def __init__(
        self,
        index: Index,
        layouts: list[Layout],
        staging: Staging,
        room: int,
        similarity: Similarity | None = None,
    ) -> None:
        self._index, self._weight_dtype = index, index.postings.weight_dtype
        self._gpu, self._staging = staging.gpu, staging
        self._formula = term_formula(index, similarity, np.arange(len(index.terms)))
        self._blocks = _GPU_BLOCKS if self._gpu.capability else _INTERPRETER_BLOCKS
        histograms = [_histograms_by_list(layout) for layout in layouts]
        count = min(room // 2 // _HISTOGRAM_BYTES, _MAX_HISTOGRAMS, max(int(each.sum()) for each in histograms))
        self._histogram_count = max(count, *(int(each.max(initial=1)) for each in histograms))
        largest = max(layout.nbytes for layout in layouts)
        posting_bytes = 4 + self._weight_dtype.itemsize
        self._posting_count = max(1024, min(min(room // 2, STEP_BYTES) // posting_bytes, largest)) // 16 * 16

        self._histograms = self._gpu.allocate(8 * LANES * self._histogram_count).view(np.int64)
        self._shapes = self._gpu.allocate(8 * self._histogram_count).view(np.int64)
        self._lists = self._gpu.allocate(8 * self._histogram_count).view(np.int32)
        self._postings = self._gpu.allocate(self._posting_count * posting_bytes)

    def fill(self, shard: Shard) -> None:
        """Enqueue the work that writes a shard's arrays. The host fills any rows that stay in its memory."""
        layout, parts = shard.layout, shard.parts
        self._staging.upload(parts["offsets"], layout.offsets)
        self._staging.upload(parts["row_starts"], layout.row_starts.astype(np.int32))
        self._staging.upload(parts["packet_tiles"], self._packet_tiles(layout))
        if layout.holds_rows:
            self._gpu.fill(parts["rows"])
            self._gpu.fill(parts["tie_ranks"])  # this array counts each row's entries until all are placed
        self._write_impacts(shard, layout.holds_rows)
        self._staging.upload(parts["tie_ranks"], self._index.tie_ranks[layout.docs.start : layout.docs.stop])

    def fill_on_host(self, on_host: Shard, passing: Shard) -> None:
        """Fill a shard in host memory, by way of one with the same layout on the GPU."""
        self.fill(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def requantise(self, shard: Shard) -> None:
        """Enqueue the work that quantises a filled shard's impacts for this builder's similarity."""
        self._write_impacts(shard, with_rows=False)

    def requantise_on_host(self, on_host: Shard, passing: Shard) -> None:
        self._staging.upload(passing.buffer, on_host.buffer.numpy())
        self.requantise(passing)
        self._staging.fetch(on_host.buffer.numpy(), passing.buffer)

    def kernel_calls(self, shard: Shard, with_rows: bool) -> list[KernelCall]:
        """A call of each kernel that packs a shard, for compiling them."""
        batch = _ListBatch(np.zeros(1, shard.layout.lists.dtype), starts_of([0]), 0, False)
        visits = [self._visit(shard, batch, (0, 0), place, with_rows) for place in (False, True)]
        return [*visits, self._assign_banks(shard, batch)]

    def _write_impacts(self, shard: Shard, with_rows: bool) -> None:
        self._gpu.fill(shard.parts["packets"])
        self._staging.upload(shard.parts["terms"], shard.layout.terms.ravel())
        if self._formula.kind != IMPACT:
            self._write_formula(shard)
        for batch in self._batches(shard.layout):
            self._pack(shard, batch, with_rows)

    def _write_formula(self, shard: Shard) -> None:
        docs = shard.layout.docs
        self._staging.upload(shard.parts["norms"], self._index.norms[:, docs.start : docs.stop].ravel())
        self._staging.upload(shard.parts["fields"], self._formula.fields)
        self._staging.upload(shard.parts["by_length"], self._formula.by_length)
        self._staging.upload(shard.parts["smoothing"], self._formula.smoothing)

    def _packet_tiles(self, layout: Layout) -> np.ndarray:
        sparse_lists = layout.lists[: layout.sparse_lists]
        tiles = np.empty(layout.offsets[layout.sparse_lists], np.int16)

        def write(bounds: tuple[int, int]) -> None:
            counter = SublistCounter(self._index.postings, layout.docs.start, layout.tiles)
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
                    fill = partial(self._copy_postings, batch, start, stop)
                    self._staging.send(self._postings[: self._split(stop - start)[1]], fill)
                self._gpu.launch(self._visit(shard, batch, (start, stop), place, with_rows))

    def _copy_postings(self, batch: _ListBatch, start: int, stop: int, out: np.ndarray) -> None:
        """Write the documents, and then the weights, of a batch's postings from `start` up to `stop`."""
        middle, _ = self._split(stop - start)
        docs, weights = out[:middle].view(np.int32), out[middle:].view(self._weight_dtype)

        def copy(bounds: tuple[int, int]) -> None:
            first, part = int(batch.starts.searchsorted(start + bounds[0], "right")) - 1, slice(*bounds)
            lists, within = batch.lists[first:], start + bounds[0] - batch.starts[first]
            self._index.postings.copy_parts(
                lists["term"], lists["skipped"], lists["size"], within, docs[part], weights[part]
            )

        parallel_map(copy, even_ranges(stop - start, min(core_count(), 1 + (stop - start) // _POSTINGS_PER_TASK)))

    def _visit(
        self, shard: Shard, batch: _ListBatch, step: tuple[int, int], place: bool, with_rows: bool
    ) -> KernelCall:
        start, stop = step
        middle, _ = self._split(stop - start)
        tiles = (
            shard.parts["packet_tiles"],
            shard.layout.docs.start,
            shard.layout.tiles,
            batch.histograms.bit_length(),
        )
        lists = (self._lists, len(batch.lists), (len(batch.lists) - 1).bit_length())
        weights = self._postings[middle:].view(self._weight_dtype)
        postings = (self._postings.view(np.int32), weights, start, stop - start)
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

    def _split(self, count: int) -> tuple[int, int]:
        """Where the weights of `count` postings start and end in their bytes, aligned for the kernels."""
        middle = round_up(4 * count, POINTER_ALIGNMENT)
        return middle, middle + self._weight_dtype.itemsize * count


def _histograms_by_list(layout: Layout) -> np.ndarray:
    """The histograms that each list needs, in the order of their sublists."""
    dense = np.full(len(layout.lists) - layout.sparse_lists, layout.tiles)
    return np.concatenate([np.diff(layout.offsets[: layout.sparse_lists + 1]), dense])
