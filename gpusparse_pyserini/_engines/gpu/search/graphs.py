"""Repeating an attempt as a CUDA graph, which spares a batch the time that Python takes to launch its kernels."""

import math
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

import torch

from ...._util.arrays import next_power_of_two
from ..load.shard import Shard
from ..runtime.device import current_stream
from ..runtime.driver import Copy, CudaGraph, Launch, wait_for_stream
from ..runtime.pinned import Uploader, host_tensor
from ..runtime.toolchain import load_side_by_side
from .attempt import Allocate, Attempt, RequestLimits
from .request import Request
from .sizes import Sizes, Tuning
from .transfers import Answers, answers_in, download_at_once, upload

_SHORTEST_REQUEST = 1024
_TABLES_PER_REQUEST = 8  # about the ratio of their lengths, so that one size gives all of a graph's limits
_KEPT_GRAPHS = 64
_FEW_KEYS = 1 << 12  # up to this many, a copy inside the graph and another on the host are quicker than torch's one


class _Shape(NamedTuple):
    """A graph serves every request that is no larger than its shape."""

    shard: Shard
    queries: int
    size: int
    sizes: Sizes
    kind: int


class _Graph:
    """An attempt as a graph. If it has few keys, the graph includes the copies, and is waited for at once."""

    def __init__(self, shape: _Shape, tuning: Tuning, allocate: Allocate) -> None:
        limits = RequestLimits(shape.queries, shape.size, shape.size, _TABLES_PER_REQUEST * shape.size)
        self._attempt = attempt = Attempt(shape.shard, tuning, limits, shape.sizes, shape.kind, allocate=allocate)
        self._device, output = attempt.request.device, attempt.output
        steps: list[Copy | Launch] = [*load_side_by_side(attempt.calls, self._device)]
        self.waits = len(output) <= _FEW_KEYS
        if self.waits:
            request, copy = (host_tensor(each.shape, each.dtype, pinned=True) for each in (attempt.request, output))
            self._request, self._output = request.numpy(), copy.numpy()
            steps = [Copy(request, attempt.request), *steps, Copy(output, copy)]
        self._graph = CudaGraph(steps, self._device)

    def start(self, request: Request, uploader: Uploader) -> Callable[[], Answers]:
        if not self.waits:
            upload(request, self._attempt, uploader)
            self._graph.launch(wait=False)
            return download_at_once(self._attempt, request.queries)
        request.write(self._request)
        self._graph.launch(wait=True)
        answers = answers_in(self._output.copy(), self._attempt, request.queries)
        return lambda: answers


class Graphs:
    """The most recently used graphs. They run one at a time, so they share their device memory."""

    def __init__(self, device: torch.device, tuning: Tuning, uploader: Uploader) -> None:
        self._device, self._tuning, self._uploader = device, tuning, uploader
        self._graphs: OrderedDict[_Shape, _Graph] = OrderedDict()
        self._buffers: dict[str, torch.Tensor] = {}  # of bytes, by purpose
        self._busy_stream: int | None = None  # where a graph may still be running

    def start(self, shard: Shard, request: Request, sizes: Sizes) -> Callable[[], Answers]:
        """Launch an attempt, and return a function that waits for its answers."""
        stream = current_stream(self._device.index)
        if self._busy_stream is not None and self._busy_stream != stream:
            wait_for_stream(self._busy_stream)
        queries, length, chunks, table_length = RequestLimits.of(request)
        size = next_power_of_two(max(length, chunks, table_length // _TABLES_PER_REQUEST + 1, _SHORTEST_REQUEST))
        shape = _Shape(shard, next_power_of_two(queries), size, sizes, request.kind)
        if (graph := self._graphs.get(shape)) is None:
            graph = self._graphs[shape] = _Graph(shape, self._tuning, self._allocate)
            if len(self._graphs) > _KEPT_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shape)
        self._busy_stream = None if graph.waits else stream
        return graph.start(request, self._uploader)

    def clear(self) -> None:
        self._graphs.clear()
        self._buffers.clear()

    def _allocate(self, purpose: str, dtype: torch.dtype, shape: tuple[int, ...]) -> torch.Tensor:
        size = math.prod(shape) * dtype.itemsize
        if purpose in self._buffers and len(self._buffers[purpose]) < size:
            self._graphs.clear()  # they would keep the smaller buffer alive
            del self._buffers[purpose]
        if purpose not in self._buffers:
            self._buffers[purpose] = torch.empty(next_power_of_two(size), dtype=torch.uint8, device=self._device)
        return self._buffers[purpose][:size].view(dtype).view(shape)
