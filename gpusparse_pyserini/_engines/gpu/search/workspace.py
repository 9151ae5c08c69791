"""The GPU memory of attempts, and the CUDA graphs that repeat one without the time that Python takes to launch it."""

from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from ...._util.arrays import next_power_of_two
from ..load.shard import Shard
from ..runtime.buffer import NO_MEMORY, Buffer
from ..runtime.calls import Copy, KernelCall
from ..runtime.staging import Staging
from .attempt import Attempt, RequestLimits
from .request import Request
from .sizes import Sizes, Tuning
from .transfers import Answers, answers_in, download_at_once

_SHORTEST_REQUEST = 1024
_TABLES_PER_REQUEST = 8  # about the ratio of their lengths, so that one size gives all of a graph's limits
_KEPT_GRAPHS = 64
_FEW_KEYS = 1 << 12  # up to this many, copies inside the graph are quicker than copies around it


class _Shape(NamedTuple):
    """A graph serves every request that is no larger than its shape."""

    shard: Shard
    queries: int
    size: int
    sizes: Sizes
    kind: int
    filter_bits: Buffer | None


class _Graph:
    """An attempt as a graph. If it has few keys, the graph includes the copies, and is waited for at once."""

    def __init__(self, attempt: Attempt, staging: Staging) -> None:
        self._attempt, self._staging, self._waits = attempt, staging, len(attempt.output) <= _FEW_KEYS
        steps: list[Copy | KernelCall] = [*attempt.calls]
        if self._waits:
            request, output = (staging.for_results(each.dtype, len(each)) for each in (attempt.request, attempt.output))
            staging.gpu.wait()  # since the host writes the request, no earlier copy to that memory may be under way
            self._request, self._output = request.numpy(), output.numpy()
            steps = [Copy(attempt.request, request), *steps, Copy(output, attempt.output)]
        self._launch = staging.gpu.graph(steps)

    def start(self, request: Request) -> Callable[[], Answers]:
        if not self._waits:
            self._staging.send(self._attempt.request[: request.sent_length], request.write)
            self._launch()
            return download_at_once(self._staging, self._attempt, request.queries)
        request.write(self._request)
        self._launch()
        self._staging.gpu.wait()
        answers = answers_in(self._output.copy(), self._attempt, request.queries)
        return lambda: answers


class Workspace:
    """Attempts run one after another, so they all share one buffer, which grows up to `room` bytes."""

    def __init__(self, staging: Staging, tuning: Tuning, room: int) -> None:
        self._staging, self._tuning, self._room = staging, tuning, room
        self._graphs: OrderedDict[_Shape, _Graph] = OrderedDict()  # the most recently used
        self._memory = NO_MEMORY

    def attempt(
        self, shard: Shard, limits: RequestLimits, sizes: Sizes, kind: int, filter_bits: Buffer | None
    ) -> Attempt:
        arguments = shard, self._tuning, limits, sizes, kind, filter_bits
        attempt = Attempt(self._memory, *arguments)
        if (needed := attempt.nbytes) <= len(self._memory):
            return attempt
        del attempt  # so that the smaller buffer is freed first
        self.clear()
        self._memory = self._staging.gpu.allocate(max(needed, min(next_power_of_two(needed), self._room)))
        return Attempt(self._memory, *arguments)

    def start_graph(
        self, shard: Shard, request: Request, sizes: Sizes, filter_bits: Buffer | None
    ) -> Callable[[], Answers]:
        """Launch an attempt as a graph, and return a function that waits for its answers."""
        queries, length, chunks, table_length = RequestLimits.of(request)
        size = next_power_of_two(max(length, chunks, table_length // _TABLES_PER_REQUEST + 1, _SHORTEST_REQUEST))
        shape = _Shape(shard, next_power_of_two(queries), size, sizes, request.kind, filter_bits)
        if (graph := self._graphs.get(shape)) is None:
            limits = RequestLimits(shape.queries, size, size, _TABLES_PER_REQUEST * size)
            attempt = self.attempt(shard, limits, sizes, request.kind, filter_bits)
            graph = self._graphs[shape] = _Graph(attempt, self._staging)
            if len(self._graphs) > _KEPT_GRAPHS:
                self._graphs.popitem(last=False)
        self._graphs.move_to_end(shape)
        return graph.start(request)

    def clear(self) -> None:
        self._graphs.clear()
        self._memory = NO_MEMORY
