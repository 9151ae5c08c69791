"""Running one attempt for a batch of any size, within the memory that is left for searching."""

from collections.abc import Callable

import numpy as np

from ...._query.batch import DocSet, QueryBatch
from ...._util.arrays import bounded_ranges, next_power_of_two
from ...._util.errors import GpuSparseError
from ..load.residency import Shards
from ..load.shard import Shard
from ..runtime.buffer import OutOfGpuMemory
from ..runtime.staging import Staging
from .attempt import Attempt, RequestLimits
from .filters import ShardFilters
from .filters_loops import sort_out
from .request import Request
from .sizes import MOST_QUERIES, Sizes, Tuning
from .transfers import Answers, Download
from .workspace import Workspace

_MOST_IN_A_GRAPH = 1024  # queries, which it has room for up to a power of two
_BYTES_PER_TERM = 256  # in a query's entries, table and chunks


class Launcher:
    def __init__(self, shards: Shards, staging: Staging, tuning: Tuning, room: int) -> None:
        self._resident, self.staging, self.tuning, self._room = shards.resident, staging, tuning, room
        self._workspace, self._filters = Workspace(staging, tuning, room), ShardFilters(staging, tuning)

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
        query_bytes += 4 * shard.layout.filter_words if long_filters > 1 else 0
        per_launch = max(1, min(self._room // query_bytes, MOST_QUERIES))
        is_usual = sizes.is_first and shard in self._resident and not long_filters
        as_graph = is_usual and next_power_of_two(len(queries)) <= min(per_launch, _MOST_IN_A_GRAPH)
        while True:
            try:
                if as_graph:
                    request, _ = self._request(shard, queries, range(len(queries)), floors, sizes)
                    return self._workspace.start_graph(shard, request, sizes)
                download = Download(self.staging, len(queries), sizes.k or sizes.capacity)
                for start, stop in bounded_ranges(len(queries), per_launch):
                    download.add(self._launch(shard, queries, range(start, stop), floors, sizes))
                return download.finish()
            except OutOfGpuMemory:  # others may use this GPU too
                if per_launch == 1 and not as_graph:
                    free = self.staging.gpu.free_bytes()
                    raise GpuSparseError(
                        f"One query needs {query_bytes:,} bytes of GPU memory, and {free:,} are free. "
                        "Free some, lower --hits, or leave more room with a smaller --gpu-memory."
                    ) from None
                per_launch, as_graph = max(1, min(per_launch, len(queries)) // 2), False

    def _launch(self, shard: Shard, queries: QueryBatch, part: range, floors: np.ndarray, sizes: Sizes) -> Attempt:
        request, long_filters = self._request(shard, queries, part, floors, sizes)
        bits = self._filters.kept_bits(long_filters[0], shard.layout) if len(long_filters) == 1 else len(long_filters)
        attempt = self._workspace.attempt(shard, RequestLimits.of(request), sizes, request.kind, bits)
        if len(long_filters) > 1 and attempt.filter_bits:
            self._filters.write_bits(attempt.filter_bits, long_filters, shard.layout)
        self.staging.send(attempt.request[: request.sent_length], request.write)
        self.staging.gpu.launch(*attempt.calls)
        return attempt

    def _request(
        self, shard: Shard, queries: QueryBatch, part: range, floors: np.ndarray, sizes: Sizes
    ) -> tuple[Request, list[DocSet]]:
        """The request for some of the queries, and those of their filters that need bits."""
        if not queries.filters:
            return Request(shard.layout, queries, part, floors, None), []
        restrictions = self._filters.restrictions(
            queries.filters[part.start : part.stop], shard.layout, sizes.is_listed
        )
        return Request(shard.layout, queries, part, floors, restrictions), restrictions.long
