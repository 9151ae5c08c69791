"""CUDA graphs, which spare a batch the time that Python takes to launch its kernels."""

from collections import OrderedDict
from typing import Any, NamedTuple

import torch

from .attempt import Answers, Attempt, Sizes, Tuning
from .plan import Plan
from .shard import Shard

_MIN_PLAN_LENGTH = 1024
_KEPT_GRAPHS = 64


class _Shape(NamedTuple):
    """A graph serves every plan that is no larger."""

    shard: Shard
    queries: int
    plan_length: int
    sizes: Sizes
    is_bounded: bool


class _Graph:
    def __init__(self, shape: _Shape, tuning: Tuning, pool: Any) -> None:
        """Record an attempt on the current stream."""
        plan = torch.zeros(shape.plan_length, dtype=torch.int64, pin_memory=True)
        report = torch.empty(2, -(-shape.queries // 4) * 4, dtype=torch.int32, pin_memory=True)
        self._plan, self._report, self._device = plan.numpy(), report.numpy(), shape.shard.buffer.device

        def enqueue() -> torch.Tensor:
            attempt = Attempt(shape.shard, tuning, plan.to(self._device, non_blocking=True), shape.queries, shape.sizes)
            keys = attempt.run(shape.is_bounded, None)
            report.copy_(attempt.report, non_blocking=True)
            return keys

        enqueue()  # on an empty plan, to load the kernels: a graph cannot record that
        torch.cuda.current_stream().synchronize()
        self._graph = torch.cuda.CUDAGraph()
        self._graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            self.keys = enqueue()
        finally:
            self._graph.capture_end()
        self.pool = self._graph.pool()

    def run(self, plan: Plan) -> Answers:
        plan.write(self._plan)
        self._graph.replay()
        keys = torch.empty(plan.queries, self.keys.shape[1], dtype=torch.int64, pin_memory=True)
        keys.copy_(self.keys[: plan.queries])  # which waits for the graph
        return Answers(keys.numpy(), *self._report[:, : plan.queries].copy())


class Graphs:
    """The most recently used graphs. They run one at a time, so they share all memory but that of their keys."""

    def __init__(self, device: torch.device, tuning: Tuning, room_for_keys: int) -> None:
        self._tuning, self._room_for_keys = tuning, room_for_keys
        self._stream = torch.cuda.Stream(device)  # torch shares memory only within a stream
        self._graphs: OrderedDict[_Shape, _Graph] = OrderedDict()

    def run(self, shard: Shard, plan: Plan, sizes: Sizes) -> Answers:
        plan_length = _round_up(max(plan.length, _MIN_PLAN_LENGTH))
        shape = _Shape(shard, _round_up(plan.queries), plan_length, sizes, plan.is_bounded)
        if shape not in self._graphs:
            pool = next((graph.pool for graph in self._graphs.values()), None)
            with torch.cuda.stream(self._stream):
                self._graphs[shape] = _Graph(shape, self._tuning, pool)
            while len(self._graphs) > 1 and self._are_too_many():
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shape)
        return self._graphs[shape].run(plan)

    def _are_too_many(self) -> bool:
        held = sum(graph.keys.nbytes for graph in self._graphs.values())
        return len(self._graphs) > _KEPT_GRAPHS or held > self._room_for_keys


def _round_up(count: int) -> int:
    return 1 << (count - 1).bit_length()
