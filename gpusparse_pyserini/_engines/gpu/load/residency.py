"""Keeping in GPU memory the shards that fit, and streaming the others through it."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import accumulate

import torch

from ...._index.forward import fill_rows
from ...._index.index import Index
from ...._query.similarity import Similarity
from ...._util.machine import large_bytes
from ...._util.threads import in_background, submit
from ..runtime.device import side_stream, synchronize
from ..runtime.pinned import STEP_BYTES, Staging, pinned_bytes
from ..runtime.toolchain import KernelCall, load_side_by_side
from .building import Builder
from .layout import Layout
from .memory import STREAM_BUFFERS, resident_count
from .shard import Shard

_log = logging.getLogger(__name__)
_NOT_QUANTISED = object()


class Shards:
    """An index's shards. Iterating gives each in GPU memory, and a streamed one is valid until the next is taken."""

    def __init__(self, layouts: list[Layout], device: torch.device, room: int) -> None:
        """Allocate the shards. They are empty until `fill` is called."""
        resident = resident_count(layouts, room)
        assert resident is not None
        streamed = layouts[resident:]
        self.device = device
        self.quantised_for: object = _NOT_QUANTISED  # a similarity, or None for impact search
        self.resident = [self._shard(layout, self._bytes(layout.nbytes)) for layout in layouts[:resident]]
        ends = list(accumulate((layout.nbytes for layout in streamed), initial=0))
        buffer = torch.from_numpy(large_bytes(ends[-1], "Streaming the index"))
        self.on_host = [self._shard(layout, buffer[start:]) for layout, start in zip(streamed, ends, strict=False)]
        self._buffers = [self._bytes(max(layout.nbytes for layout in streamed)) for _ in streamed[:STREAM_BUFFERS]]
        if not layouts[0].holds_rows:
            _log.info("The documents' rows do not fit on %s, so they stay in host memory.", device)
        if streamed:
            _log.info("%d of the index's %d shards will be streamed through %s.", len(streamed), len(layouts), device)

    def fill(
        self, index: Index, room: int, similarity: Similarity | None, search_calls: Callable[[Shard], list[KernelCall]]
    ) -> None:
        """Build every shard on the GPU, using `room` further bytes there. The `search_calls` compile meanwhile."""
        passing = [each.on(self._buffers[0]) for each in self.on_host]
        shards = self.resident + passing
        builder = Builder(index, [shard.layout for shard in shards], self.device, room, similarity)
        later_calls = search_calls(shards[0])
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
        synchronize(self.device)
        self.quantised_for = similarity

    def requantise(self, index: Index, room: int, similarity: Similarity | None) -> None:
        """Quantise every shard's impacts for another similarity. If that is interrupted, they are valid for none."""
        self.quantised_for = _NOT_QUANTISED
        synchronize(self.device)  # a search that another thread has started may still be running
        builder = Builder(index, [each.layout for each in self.resident + self.on_host], self.device, room, similarity)
        for shard in self.resident:
            builder.requantise(shard)
        for on_host in self.on_host:
            builder.requantise_on_host(on_host, on_host.on(self._buffers[0]))
        synchronize(self.device)
        self.quantised_for = similarity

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
        shard = source.on(self._buffers[number % STREAM_BUFFERS])
        with side_stream(self.device):
            staging.copy(shard.buffer, source.buffer.numpy())
        return shard

    def _shard(self, layout: Layout, buffer: torch.Tensor) -> Shard:
        return Shard(layout, buffer, None if layout.holds_rows else pinned_bytes(layout.row_bytes, self.device))

    def _bytes(self, count: int) -> torch.Tensor:
        return torch.empty(count, dtype=torch.uint8, device=self.device)
