"""Running one attempt for a batch of any size, within the memory that is left for searching."""

from collections.abc import Callable

import numpy as np
import torch

from ..._core.batch import QueryBatch
from ..._util.errors import GpuSparseError
from ..._util.ranges import bounded_ranges
from .attempt import Answers, Attempt, Sizes, Tuning, chooses_in_one_program
from .filters import FilterBits
from .graphs import Graphs
from .plan import Plan
from .residency import Shards
from .shard import Shard, host_tensor

_MAX_QUERIES_PER_LAUNCH = 1024  # the host plans the next launch while this one runs


class Launcher:
    def __init__(self, shards: Shards, tuning: Tuning, room: int) -> None:
        self._device, self._resident, self._tuning, self._room = shards.device, shards.resident, tuning, room
        self._is_cuda = self._device.type == "cuda"  # not so in Triton's interpreter
        self._graphs = Graphs(self._device, tuning) if self._is_cuda else None
        self._filter_bits = FilterBits(self._device, tuning.threads)

    def run(self, shard: Shard, queries: QueryBatch, units: np.ndarray, floors: np.ndarray, sizes: Sizes) -> Answers:
        """One attempt's answers. `units` and `floors` are [queries], and the queries are all exact or all bounded."""
        return self.start(shard, queries, units, floors, sizes, self._suits_a_graph(shard, queries, sizes))()

    def start(
        self,
        shard: Shard,
        queries: QueryBatch,
        units: np.ndarray,
        floors: np.ndarray,
        sizes: Sizes,
        use_graph: bool = False,
    ) -> Callable[[], Answers]:
        """Enqueue an attempt, and return a function that waits for its answers. A graph is waited for at once."""
        query_bytes = sizes.bytes_per_query + self._filter_bits.bytes_per_query(queries.filters, shard.layout)
        per_launch = max(1, min(self._room // query_bytes, _MAX_QUERIES_PER_LAUNCH))
        use_graph &= 4 * len(queries) * query_bytes <= self._room
        while True:
            try:
                if self._graphs and use_graph:
                    plan = Plan(shard.layout, queries, range(len(queries)), units, floors)
                    answers = self._graphs.run(shard, plan, sizes)
                    return lambda: answers  # noqa: B023 - it returns at once
                return self._launch(shard, queries, units, floors, sizes, per_launch)
            except torch.OutOfMemoryError:  # others may use this GPU too
                if per_launch == 1 and not use_graph:
                    raise GpuSparseError(
                        f"One query needs {query_bytes:,} bytes of GPU memory, and {free_bytes(self._device):,} are "
                        "free. Free some, lower --hits, or leave more room with a smaller --gpu-memory."
                    ) from None
                per_launch, use_graph = max(1, min(per_launch, len(queries)) // 2), False

    def _suits_a_graph(self, shard: Shard, queries: QueryBatch, sizes: Sizes) -> bool:
        return (
            len(queries) <= self._tuning.graph_queries
            and queries.filters is None
            and sizes.is_first
            and chooses_in_one_program(sizes, self._tuning)
            and shard in self._resident
        )

    def _launch(
        self, shard: Shard, queries: QueryBatch, units: np.ndarray, floors: np.ndarray, sizes: Sizes, per_launch: int
    ) -> Callable[[], Answers]:
        keys = host_tensor((len(queries), sizes.k), torch.int64, pinned=self._is_cuda)
        reports = []
        for start, stop in bounded_ranges(len(queries), per_launch):
            plan = Plan(shard.layout, queries, range(start, stop), units, floors)
            allowed = self._filter_bits.of(queries.filters[start:stop], shard.layout) if queries.filters else None
            attempt = Attempt(shard, self._tuning, self._upload(plan), plan.queries, sizes)
            keys[start:stop].copy_(attempt.run(plan.is_bounded, allowed), non_blocking=True)
            reports.append(attempt.report[:, : stop - start])
        report = host_tensor((2, len(queries)), torch.int32, pinned=self._is_cuda)
        report.copy_(torch.cat(reports, 1), non_blocking=True)
        done = torch.cuda.current_stream().record_event() if self._is_cuda else None

        def wait() -> Answers:
            if done:
                done.synchronize()
            return Answers(keys.numpy(), *report.numpy())

        return wait

    def _upload(self, plan: Plan) -> torch.Tensor:
        # A copy from pageable memory would wait for the previous launch.
        staged = host_tensor((plan.length,), torch.int64, pinned=self._is_cuda)
        plan.write(staged.numpy())
        return staged.to(self._device, non_blocking=True)


def free_bytes(device: torch.device) -> int:
    """The bytes that the driver has free, plus those that torch holds without using."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached
