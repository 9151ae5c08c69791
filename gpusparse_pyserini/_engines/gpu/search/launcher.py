"""Running one attempt for a batch of any size, within the memory that is left for searching."""

from collections.abc import Callable

import numpy as np

from ...._query.batch import QueryBatch
from ...._util.arrays import bounded_ranges, next_power_of_two
from ...._util.errors import GpuSparseError
from ..load.layout import Layout
from ..load.residency import Shards
from ..load.shard import Shard
from ..runtime.buffer import Buffer, OutOfGpuMemory
from ..runtime.staging import Staging
from .attempt import Attempt, RequestLimits
from .filters import FilterTable, filters_that_fit
from .filters_loops import list_documents, sort_out
from .request import Request
from .sizes import MOST_QUERIES, Sizes, Tuning
from .transfers import Answers, Download
from .workspace import Workspace

_MOST_IN_A_GRAPH = 1024  # queries, which it has room for up to a power of two
_BYTES_PER_TERM = 256  # in a query's entries, table and chunks
_FILTER_SHARE = 4  # the bits of long filters may take one in so many bytes of the room


class Launcher:
    def __init__(self, shards: Shards, staging: Staging, tuning: Tuning, room: int) -> None:
        layouts, filter_room = [shard.layout for shard in shards.resident + shards.on_host], room // _FILTER_SHARE
        self._resident, self.staging, self.tuning, self._room = shards.resident, staging, tuning, room - filter_room
        self._workspace = Workspace(staging, tuning, self._room)
        self._tables, self._table_size = dict[Layout, FilterTable](), filters_that_fit(layouts, tuning, filter_room)

    def has_rows_of(self, shard: Shard) -> bool:
        """Whether a shard's rows of the forward index stay in GPU memory."""
        return shard.layout.holds_rows and shard in self._resident

    def release_memory(self) -> None:
        self._workspace.clear()

    def start(self, shard: Shard, queries: QueryBatch, floors: np.ndarray, sizes: Sizes) -> Callable[[], Answers]:
        """Enqueue an attempt, and return a function that waits for its answers. `floors` is float32 [queries]."""
        filters = () if sizes.is_listed else queries.filters or ()
        long_filters = len(sort_out(filters, self.tuning.most_excluded)[0])
        query_bytes = sizes.bytes_per_query(self.tuning) + _BYTES_PER_TERM * len(queries.terms) // len(queries)
        most = MOST_QUERIES if long_filters <= self._table_size else self._table_size
        per_launch, is_usual = max(1, min(self._room // query_bytes, most)), sizes.is_first and shard in self._resident
        as_graph = is_usual and next_power_of_two(len(queries)) <= min(per_launch, _MOST_IN_A_GRAPH)
        while True:
            try:
                if as_graph:
                    request, bits = self._request(shard, queries, range(len(queries)), floors, long_filters > 0)
                    return self._workspace.start_graph(shard, request, sizes, bits)
                download = Download(self.staging, len(queries), sizes.k or sizes.capacity)
                for start, stop in bounded_ranges(len(queries), per_launch):
                    request, bits = self._request(shard, queries, range(start, stop), floors, long_filters > 0)
                    download.add(self._launch(shard, request, sizes, bits))
                return download.finish()
            except OutOfGpuMemory:  # others may use this GPU too
                if per_launch == 1 and not as_graph:
                    free = self.staging.gpu.free_bytes()
                    raise GpuSparseError(
                        f"One query needs {query_bytes:,} bytes of GPU memory, and {free:,} are free. "
                        "Free some, lower --hits, or leave more room with a smaller --gpu-memory."
                    ) from None
                per_launch, as_graph = max(1, min(per_launch, len(queries)) // 2), False

    def _launch(self, shard: Shard, request: Request, sizes: Sizes, filter_bits: Buffer | None) -> Attempt:
        attempt = self._workspace.attempt(shard, RequestLimits.of(request), sizes, request.kind, filter_bits)
        self.staging.send(attempt.request[: request.sent_length], request.write)
        self.staging.gpu.launch(*attempt.calls)
        return attempt

    def _request(
        self, shard: Shard, queries: QueryBatch, part: range, floors: np.ndarray, has_long_filters: bool
    ) -> tuple[Request, Buffer | None]:
        """The request for some of the queries, and the table that has their long filters."""
        layout, filters = shard.layout, queries.filters and queries.filters[part.start : part.stop]
        if not (filters and has_long_filters):
            listed = list_documents(filters, {}, layout.docs) if filters else None
            return Request(layout, queries, part, floors, listed), None
        if (table := self._tables.get(layout)) is None:
            table = self._tables[layout] = FilterTable(layout, self.staging, self.tuning, self._table_size)
        rows = table.rows_of(sort_out(filters, self.tuning.most_excluded)[0])
        return Request(layout, queries, part, floors, list_documents(filters, rows, layout.docs)), table.words
