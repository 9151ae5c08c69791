"""Running one attempt for a batch of any size, within the memory that is left for searching."""

from collections.abc import Callable

import numpy as np
import torch

from ...._query.batch import QueryBatch
from ...._util.arrays import bounded_ranges
from ...._util.errors import GpuSparseError
from ..load.residency import Shards
from ..load.shard import Shard
from ..runtime.device import free_bytes
from ..runtime.pinned import Uploader
from .attempt import Attempt, RequestLimits
from .filters import ShardFilters
from .graphs import Graphs
from .request import Request
from .sizes import MOST_QUERIES, Sizes, Tuning
from .transfers import Answers, Download, upload

_BYTES_PER_TERM = 256  # in a query's entries, table and chunks


class Launcher:
    def __init__(self, shards: Shards, tuning: Tuning, room: int) -> None:
        self._device, self._resident, self.tuning, self._room = shards.device, shards.resident, tuning, room
        self._uploader = Uploader(self._device) if self._device.type == "cuda" else None  # not in the interpreter
        self._graphs = Graphs(self._device, tuning, self._uploader) if self._uploader else None
        self._filters = ShardFilters(self._device, tuning)

    def has_rows_of(self, shard: Shard) -> bool:
        """Whether a shard's rows of the forward index stay in GPU memory."""
        return shard.layout.holds_rows and shard in self._resident

    def release_memory(self) -> None:
        """Free the graphs and their buffers."""
        if self._graphs:
            self._graphs.clear()

    def start(self, shard: Shard, queries: QueryBatch, floors: np.ndarray, sizes: Sizes) -> Callable[[], Answers]:
        """Enqueue an attempt, and return a function that waits for its answers. `floors` is float32 [queries]."""
        long_filters = len(self._filters.long_ones(queries.filters)) if queries.filters and not sizes.is_listed else 0
        query_bytes = sizes.bytes_per_query(self.tuning) + _BYTES_PER_TERM * len(queries.terms) // len(queries)
        query_bytes += shard.layout.tiles * self.tuning.tile // 8 if long_filters > 1 else 0
        per_launch = max(1, min(self._room // query_bytes, MOST_QUERIES))
        as_graph = not long_filters and 2 * len(queries) <= per_launch and self._suits_a_graph(shard, sizes)
        while True:
            try:
                if self._graphs and as_graph:
                    request, _ = self._request(shard, queries, range(len(queries)), floors, sizes)
                    return self._graphs.start(shard, request, sizes)
                download = Download(len(queries), sizes.k or sizes.capacity, self._device)
                for start, stop in bounded_ranges(len(queries), per_launch):
                    download.add(self._launch(shard, queries, range(start, stop), floors, sizes), stop - start)
                return download.wait
            except torch.OutOfMemoryError:  # others may use this GPU too
                if per_launch == 1 and not as_graph:
                    raise GpuSparseError(
                        f"One query needs {query_bytes:,} bytes of GPU memory, and {free_bytes(self._device):,} are "
                        "free. Free some, lower --hits, or leave more room with a smaller --gpu-memory."
                    ) from None
                per_launch, as_graph = max(1, min(per_launch, len(queries)) // 2), False

    def _suits_a_graph(self, shard: Shard, sizes: Sizes) -> bool:
        return sizes.is_first and not sizes.needs_torch(self.tuning) and shard in self._resident

    def _launch(self, shard: Shard, queries: QueryBatch, part: range, floors: np.ndarray, sizes: Sizes) -> Attempt:
        request, filter_bits = self._request(shard, queries, part, floors, sizes)
        attempt = Attempt(shard, self.tuning, RequestLimits.of(request), sizes, request.kind, filter_bits)
        upload(request, attempt, self._uploader)
        attempt.run()
        return attempt

    def _request(
        self, shard: Shard, queries: QueryBatch, part: range, floors: np.ndarray, sizes: Sizes
    ) -> tuple[Request, torch.Tensor | None]:
        """The request for some of the queries, and the bits of their filters."""
        if not queries.filters:
            return Request(shard.layout, queries, part, floors, None), None
        restrictions = self._filters.restrictions(
            queries.filters[part.start : part.stop], shard.layout, sizes.is_listed
        )
        return Request(shard.layout, queries, part, floors, restrictions), restrictions.bits
