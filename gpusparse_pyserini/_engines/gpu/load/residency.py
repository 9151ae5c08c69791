"""Keeping in GPU memory the shards that fit, and streaming the others through it."""

import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import accumulate

import torch

from ...._index.forward import fill_rows
from ...._index.index import Index
from ...._query.formula import kind_of
from ...._query.similarity import Similarity
from ...._util.arrays import ceil_div
from ...._util.errors import GpuSparseError
from ...._util.machine import large_bytes, memory_bytes
from ...._util.threads import in_background, submit
from ..runtime.driver import pinned_bytes
from ..runtime.staging import STEP_BYTES, Staging
from ..runtime.toolchain import load_side_by_side
from ..search.attempt import usual_calls
from ..search.sizes import Tuning
from .building import Builder
from .layout import Layout
from .memory import lay_out_shards
from .shard import Shard

_log = logging.getLogger(__name__)
_STREAM_BUFFERS = 2  # one is scored while the other is filled
_UNCODED = object()


class Shards:
    """Iterating gives each shard in GPU memory. A streamed one is valid until the next is asked for."""

    def __init__(self, layouts: list[Layout], device: torch.device, room: int) -> None:
        """Make room for the shards. They are empty until `fill` is called."""
        resident = _resident_count(layouts, room)
        assert resident is not None
        streamed = layouts[resident:]
        self.device = device
        self.coded_for: object = _UNCODED  # the similarity whose scores the codes bound, or None for impact scores
        self.resident = [self._shard(layout, self._bytes(layout.nbytes)) for layout in layouts[:resident]]
        ends = list(accumulate((layout.nbytes for layout in streamed), initial=0))
        buffer = torch.from_numpy(large_bytes(ends[-1], "Streaming the index"))
        self.on_host = [self._shard(layout, buffer[start:]) for layout, start in zip(streamed, ends, strict=False)]
        self._buffers = [self._bytes(max(layout.nbytes for layout in streamed)) for _ in streamed[:_STREAM_BUFFERS]]
        if not layouts[0].holds_rows:
            _log.info("The documents' rows do not fit on %s, so they stay in host memory.", device)
        if streamed:
            _log.info("%d of the index's %d shards will be streamed through %s.", len(streamed), len(layouts), device)

    def fill(self, index: Index, room: int, tuning: Tuning, similarity: Similarity | None) -> None:
        """Build every shard on the GPU, with `room` further bytes there. The search's kernels compile meanwhile."""
        passing = [each.on(self._buffers[0]) for each in self.on_host]
        shards = self.resident + passing
        builder = Builder(index, [shard.layout for shard in shards], self.device, room, similarity)
        later_calls = usual_calls(shards[0], tuning, kind_of(similarity))
        later_calls += builder.kernel_calls(shards[0], with_rows=False) if similarity else []
        with in_background(partial(load_side_by_side, later_calls, self.device)):
            load_side_by_side(builder.kernel_calls(shards[0], shards[0].layout.holds_rows), self.device)
            for shard in self.resident:
                builder.fill(shard)
            for shard, on_host in zip(passing, self.on_host, strict=True):
                builder.fill_on_host(on_host, shard)
            for shard in shards:
                if not shard.layout.holds_rows:
                    fill_rows(index, shard.layout.docs, shard.host_rows())
        self._synchronize()
        self.coded_for = similarity

    def recode(self, index: Index, room: int, similarity: Similarity | None) -> None:
        """Write every shard's codes again, for another similarity. If that is interrupted, they serve none."""
        self.coded_for = _UNCODED
        self._synchronize()  # a search that another thread has started may still be running
        builder = Builder(index, [each.layout for each in self.resident + self.on_host], self.device, room, similarity)
        for shard in self.resident:
            builder.recode(shard)
        for on_host in self.on_host:
            builder.recode_on_host(on_host, on_host.on(self._buffers[0]))
        self._synchronize()
        self.coded_for = similarity

    def __iter__(self) -> Iterator[Shard]:
        return self._with_streaming() if self.on_host else iter(self.resident)

    def _with_streaming(self) -> Iterator[Shard]:
        with ThreadPoolExecutor(1) as copier:
            upload = partial(self._upload, Staging(self.device, min(STEP_BYTES, len(self._buffers[0]))))
            upcoming = submit(copier, upload, 0)
            yield from self.resident
            for number in range(1, len(self.on_host)):
                current, upcoming = upcoming.result(), submit(copier, upload, number)
                yield current
            yield upcoming.result()

    def _upload(self, staging: Staging, number: int) -> Shard:
        source = self.on_host[number]
        shard = source.on(self._buffers[number % _STREAM_BUFFERS])
        if self.device.type == "cuda":
            with torch.cuda.stream(stream := torch.cuda.Stream(self.device)):  # beside the kernels, not behind them
                staging.copy(shard.buffer, source.buffer.numpy())
            stream.synchronize()
        else:
            staging.copy(shard.buffer, source.buffer.numpy())
        return shard

    def _synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)

    def _shard(self, layout: Layout, buffer: torch.Tensor) -> Shard:
        return Shard(layout, buffer, None if layout.holds_rows else pinned_bytes(layout.row_bytes, self.device))

    def _bytes(self, count: int) -> torch.Tensor:
        return torch.empty(count, dtype=torch.uint8, device=self.device)


def fitting_layouts(index: Index, layouts: list[Layout], room: int, tuning: Tuning) -> list[Layout]:
    """These shards, or their documents in smaller ones, so that they fit in `room` bytes, together or in turns.

    Rows are the first to stay in host memory, unless they would pin more than half of it.
    """
    docs, row_bytes = range(layouts[0].docs.start, layouts[-1].docs.stop), sum(each.row_bytes for each in layouts)
    holds_rows = sum(layout.nbytes for layout in layouts) <= room or row_bytes > memory_bytes() // 2
    while _resident_count(layouts := [replace(each, holds_rows=holds_rows) for each in layouts], room) is None:
        largest, most = max(layout.nbytes for layout in layouts), ceil_div(len(docs), tuning.tile)
        if len(layouts) >= most:
            needed = min(_STREAM_BUFFERS, len(layouts)) * largest
            raise GpuSparseError(
                f"Even in pieces, the index needs {needed:,} bytes of GPU memory, and {room:,} are free for it. "
                "Free some, raise --gpu-memory, or use --device cpu."
            )
        count = min(most, len(layouts) * largest * 4 // max(1, room) + 1)  # a quarter each, so some can stay
        layouts = lay_out_shards(index, docs, count, tuning.tile, tuning.dense_lists)
    return layouts


def _resident_count(layouts: list[Layout], room: int) -> int | None:
    """How many shards can stay, or None if there is no room to stream the rest."""
    sizes = [layout.nbytes for layout in layouts]
    if sum(sizes) <= room:
        return len(sizes)
    room -= _STREAM_BUFFERS * max(sizes)
    return sum(total <= room for total in accumulate(sizes)) if room >= 0 else None
