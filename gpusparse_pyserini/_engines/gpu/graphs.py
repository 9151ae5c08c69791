"""Repeating an attempt as a CUDA graph, which spares a batch the time that Python takes to launch its kernels."""

import math
from collections import OrderedDict
from typing import NamedTuple

import torch

from ..._util.ranges import next_power_of_two
from .attempt import Allocate, Answers, Attempt, Sizes, Tuning
from .driver import Copy, CudaGraph, Launch
from .plan import Plan
from .shard import Shard, host_tensor

_MIN_PLAN_LENGTH = 1024
_KEPT_GRAPHS = 64
_FEW_KEYS = 1 << 12  # which the host copies again in less time than torch takes to copy them once


class _Shape(NamedTuple):
    """A graph serves every plan that is no larger than its shape."""

    shard: Shard
    queries: int
    plan_length: int
    sizes: Sizes
    is_bounded: bool


class _Graph:
    def __init__(self, shape: _Shape, tuning: Tuning, allocate: Allocate) -> None:
        """Run an attempt on an empty plan, which loads its kernels, and make a graph of the same launches."""
        device_plan = allocate("plan", torch.int64, (shape.plan_length,)).zero_()
        attempt = Attempt(shape.shard, tuning, device_plan, shape.queries, shape.sizes, allocate)
        self._shape, self._device, self._keys = shape, device_plan.device, attempt.run(shape.is_bounded, None)
        plan, report = (host_tensor(each.shape, each.dtype, pinned=True) for each in (device_plan, attempt.report))
        self._plan, self._report = plan.numpy(), report.numpy()
        steps: list[Copy | Launch] = [Copy(plan, device_plan), *attempt.launches, Copy(attempt.report, report)]
        self._few_keys = None
        if self._keys.numel() <= _FEW_KEYS:
            steps.append(Copy(self._keys, keys := host_tensor(self._keys.shape, torch.int64, pinned=True)))
            self._few_keys = keys.numpy()
        self._graph = CudaGraph(steps)

    def run(self, plan: Plan) -> Answers:
        plan.write(self._plan)
        self._graph.launch(self._device, wait=self._few_keys is not None)
        if self._few_keys is not None:
            keys = self._few_keys[: plan.queries].copy()
        else:
            pinned = host_tensor((plan.queries, self._shape.sizes.k), torch.int64, pinned=True)
            keys = pinned.copy_(self._keys[: plan.queries]).numpy()  # which waits for the graph
        report = self._report[:, : plan.queries].copy()
        return Answers(keys, report[0], report[1])  # unpacking an array takes a microsecond longer


class Graphs:
    """The most recently used graphs. They run one at a time, so they share their device memory."""

    def __init__(self, device: torch.device, tuning: Tuning) -> None:
        self._device, self._tuning = device, tuning
        self._graphs: OrderedDict[_Shape, _Graph] = OrderedDict()
        self._buffers: dict[str, torch.Tensor] = {}  # of bytes, by purpose

    def run(self, shard: Shard, plan: Plan, sizes: Sizes) -> Answers:
        plan_length = next_power_of_two(max(plan.length, _MIN_PLAN_LENGTH))
        shape = _Shape(shard, next_power_of_two(plan.queries), plan_length, sizes, plan.is_bounded)
        if shape not in self._graphs:
            self._graphs[shape] = _Graph(shape, self._tuning, self._allocate)
            if len(self._graphs) > _KEPT_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shape)
        return self._graphs[shape].run(plan)

    def _allocate(self, purpose: str, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if purpose in self._buffers and len(self._buffers[purpose]) < size:
            self._graphs.clear()  # or they would keep the smaller buffer alive
            del self._buffers[purpose]
        if purpose not in self._buffers:
            self._buffers[purpose] = torch.empty(next_power_of_two(size), dtype=torch.uint8, device=self._device)
        return self._buffers[purpose][:size].view(dtype).view(shape)
