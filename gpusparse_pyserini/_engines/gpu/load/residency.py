"""Keeping in GPU memory the shards that fit, and streaming the others through it."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np

from ...._index.segments.forward import fill_rows
from ...._index.segments.segment import Segment
from ...._query.formula import BM25, IMPACT, Scoring
from ...._util.arrays import bits_for, within
from ...._util.errors import GpuSparseError
from ...._util.machine import large_bytes
from ...._util.threads import submit
from ..runtime.buffer import Buffer, OutOfGpuMemory
from ..runtime.calls import KernelCall
from ..runtime.staging import Staging
from .bounds import covers, with_slack
from .building import Builder
from .layout import Layout
from .memory import STREAM_BUFFERS, resident_count
from .shard import Shard

_log = logging.getLogger(__name__)


class Shards:
    """An index's shards. Iterating gives each in GPU memory, and a streamed one is valid until the next is taken."""

    def __init__(self, layouts: list[Layout], staging: Staging, room: int) -> None:
        """Allocate the shards. They are empty until `fill` is called."""
        resident = resident_count(layouts, room)
        assert resident is not None
        streamed = layouts[resident:]
        self._staging, self._gpu = staging, (gpu := staging.gpu)
        self._quantised_for: Scoring | None = None
        self._scoring: Scoring | None = None  # whose exact values and deletions the shards have
        self.resident = [self._shard(layout, gpu.allocate(layout.nbytes)) for layout in layouts[:resident]]
        ends = list(accumulate((layout.nbytes for layout in streamed), initial=0))
        buffer = Buffer.of(large_bytes(ends[-1], "Streaming the index"))
        self.on_host = [self._shard(layout, buffer[start:]) for layout, start in zip(streamed, ends, strict=False)]
        self._buffers = [gpu.allocate(max(layout.nbytes for layout in streamed)) for _ in streamed[:STREAM_BUFFERS]]
        self._streaming = Staging(gpu.beside()) if streamed else staging  # whose copies overlap the kernels
        if not layouts[0].holds_rows:
            _log.info("The documents' rows do not fit on %s, so they stay in host memory.", gpu)
        if streamed:
            _log.info("%d of the index's %d shards will be streamed through %s.", len(streamed), len(layouts), gpu)

    def fill(
        self, segment: Segment, room: int, scoring: Scoring, search_calls: Callable[[Shard], list[KernelCall]]
    ) -> None:
        """Build every shard on the GPU, using `room` further bytes there. The `search_calls` are loaded too."""
        passing = [each.on(self._buffers[0]) for each in self.on_host]
        shards = self.resident + passing
        builder = Builder(
            segment, [shard.layout for shard in shards], self._staging, room, bounds := with_slack(scoring)
        )
        calls = builder.kernel_calls(shards[0], shards[0].layout.holds_rows) + search_calls(shards[0])
        self._gpu.load(calls + (builder.kernel_calls(shards[0], with_rows=False) if scoring.kind != IMPACT else []))
        for shard in self.resident:
            builder.fill(shard)
        for shard, on_host in zip(passing, self.on_host, strict=True):
            builder.fill_on_host(on_host, shard)
        for shard in shards:
            if not shard.layout.holds_rows:
                fill_rows(segment.postings, shard.layout.docs, shard.host_rows())
        self._gpu.wait()
        self._quantised_for = bounds

    def are_set_for(self, scoring: Scoring) -> bool:
        return self._scoring is not None and self._scoring.name == scoring.name

    def are_quantised_for(self, scoring: Scoring) -> bool:
        return self._quantised_for is not None and covers(self._quantised_for, scoring)

    def requantise(self, segment: Segment, room: int, scoring: Scoring) -> None:
        """Quantise every shard's impacts anew. If that is interrupted, they are valid for no scoring."""
        self._quantised_for = self._scoring = None
        layouts = [each.layout for each in self.resident + self.on_host]
        builder = Builder(segment, layouts, self._staging, room, bounds := with_slack(scoring))
        for shard in self.resident:
            builder.requantise(shard)
        for on_host in self.on_host:
            builder.requantise_on_host(on_host, on_host.on(self._buffers[0]))
        self._gpu.wait()
        self._quantised_for = bounds

    def set_for(self, scoring: Scoring) -> None:
        """Give the shards what `refine` needs of a scoring, and wait until they have it."""
        last, self._scoring = self._scoring, None
        for shard in self.resident + self.on_host:
            arrays = {"by_length": scoring.by_length} if scoring.kind == BM25 else {}
            if last is None or not np.array_equal(last.deleted, scoring.deleted):
                arrays["deleted"] = bits_for(within(scoring.deleted, shard.layout.docs), len(shard.layout.docs))
            for name, values in arrays.items():
                if shard in self.resident:
                    self._staging.upload(shard.parts[name], values)
                else:
                    shard.parts[name].numpy()[: len(values)] = values
        self._gpu.wait()
        self._scoring = scoring

    def __iter__(self) -> Iterator[Shard]:
        return self._with_streaming() if self.on_host else iter(self.resident)

    def _with_streaming(self) -> Iterator[Shard]:
        with ThreadPoolExecutor(1) as copier:
            upcoming = submit(copier, self._upload, 0)
            yield from self.resident
            for number in range(1, len(self.on_host)):
                current, upcoming = upcoming.result(), submit(copier, self._upload, number)
                yield current
            yield upcoming.result()

    def _upload(self, number: int) -> Shard:
        source = self.on_host[number]
        shard = source.on(self._buffers[number % STREAM_BUFFERS])
        with self._streaming.gpu as gpu:
            self._streaming.upload(shard.buffer, source.buffer.numpy())
            gpu.wait()
        return shard

    def _shard(self, layout: Layout, buffer: Buffer) -> Shard:
        try:
            return Shard(layout, buffer, None if layout.holds_rows else self._gpu.allocate_pinned(layout.row_bytes))
        except OutOfGpuMemory:
            raise GpuSparseError(
                f"The documents' rows do not fit on {self._gpu}, and {layout.row_bytes:,} bytes of host memory cannot "
                "be pinned for them. Free some of either, or use --device cpu."
            ) from None
