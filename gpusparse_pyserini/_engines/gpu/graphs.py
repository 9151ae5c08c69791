"""CUDA graphs for small batches, whose kernels take less time than Python takes to launch them."""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch

from .attempt import Answers, Attempt, Sizes, Tuning
from .shard import Shard

_MIN_PLAN_LENGTH = 2048
_KEPT_GRAPHS = 64


class _Graph:
    """An attempt with its copies to and from the host, for up to so many queries."""

    def __init__(
        self, shard: Shard, tuning: Tuning, queries: int, plan_length: int, sizes: Sizes, bounded: bool, pool: Any
    ) -> None:
        plan = torch.zeros(plan_length, dtype=torch.int32, pin_memory=True)
        keys = torch.empty(queries, sizes.k, dtype=torch.int64, pin_memory=True)
        report = torch.empty(2, -(-queries // 4) * 4, dtype=torch.int32, pin_memory=True)
        self._plan, self._keys, self._report = plan.numpy(), keys.numpy(), report.numpy()

        def enqueue() -> None:
            attempt = Attempt(shard, tuning, plan.to(shard.buffer.device, non_blocking=True), queries, sizes)
            keys.copy_(attempt.run(bounded, None), non_blocking=True)
            report.copy_(attempt.report, non_blocking=True)

        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            enqueue()  # on an empty plan, to load the kernels: a graph cannot record that
            torch.cuda.current_stream().synchronize()
            self._graph.capture_begin(pool, capture_error_mode="thread_local")
            try:
                enqueue()
            finally:
                self._graph.capture_end()

    def run(self, plan: np.ndarray, queries: int) -> Answers:
        self._plan[: len(plan)] = plan
        self._graph.replay()
        torch.cuda.current_stream().synchronize()
        return Answers(self._keys[:queries].copy(), *self._report[:, :queries].copy())


class Graphs:
    """The most recently used graphs. They run one at a time, so they share their memory."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning, self._pool = tuning, torch.cuda.graph_pool_handle()
        self._graphs: OrderedDict[tuple, _Graph] = OrderedDict()

    def run(self, shard: Shard, plan: np.ndarray, queries: int, sizes: Sizes, bounded: bool) -> Answers:
        shape = (_round_up(queries), _round_up(max(len(plan), _MIN_PLAN_LENGTH)), sizes, bounded)
        key = (shard, shape)
        if key not in self._graphs:
            self._graphs[key] = _Graph(shard, self._tuning, *shape, self._pool)
            if len(self._graphs) > _KEPT_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(key)
        return self._graphs[key].run(plan, queries)


def _round_up(count: int) -> int:
    return 1 << (count - 1).bit_length()
