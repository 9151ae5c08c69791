"""Deciding which queries are searched together: small calls share a batch, and long jobs are cut into steps.

There is no timer. A call that finds no other runs at once. Calls that come meanwhile wait in a queue, and then the
first of them searches for itself and for all that fit in its batch.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from operator import length_hint
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from .._util.arrays import bounded_ranges
from .._util.machine import core_count
from .turns import Turn

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future  # only the server imports asyncio

Item = TypeVar("Item")

_WOKEN_AT_ONCE = 4  # which hides the time that a thread takes to wake. Each spins until it is the next to run
_MOST_PARTS = 12  # of a batch. Larger parts suit a GPU better


class Room(NamedTuple):
    """The most that one batch holds. It always has room for one query."""

    queries: int
    hits: int
    characters: int | None = None  # or terms, of a query that is not text

    def fits(self, queries: int, k: int, characters: int) -> bool:
        return queries <= self.queries and queries * k <= self.hits and characters <= (self.characters or characters)


@dataclass(frozen=True)
class BatchSizes:
    shared: Room = Room(2048, 1 << 18, 1 << 20)  # other callers wait for such a batch, so it is small
    job: Room = Room(1 << 15, 1 << 23)  # bounds the analysed terms and the hits that a long job holds
    encoding: Room = Room(2048, 1 << 23, 1 << 25)  # enough to fill a GPU's batches
    most_shared_queries: int = 128  # a thread with more keeps the engine busy alone, and does its own host work
    feedback_task_hits: int = 1200  # a task then holds the GIL for little of its time, and stays in the cache


def steps(items: Iterable[Item], k: int, room: Room, size: Callable[[Item], int] = length_hint) -> Iterator[list[Item]]:
    """Cut a job into the lists of queries that fill one batch after another. An empty job has one empty step."""
    most, step, characters = max(1, min(room.queries, room.hits // k)), list[Item](), 0
    for item in items:
        own = size(item) if room.characters else 0
        if len(step) == most or (step and room.characters and characters + own > room.characters):
            yield step
            step, characters = [], 0
        step.append(item)
        characters += own
    yield step


def parts(count: int, most: int, part_size: int | None) -> list[tuple[int, int]]:
    """Cut a batch into ranges of at most `most` queries, for an engine with this `part_size`.

    The host works on one part while the engine searches another. They cannot overlap on the first and the last, so
    those are small.
    """
    if not part_size or 2 * count <= 3 * part_size or most < part_size:
        return bounded_ranges(count, most)
    end = part_size // 2
    inner = bounded_ranges(count - 2 * end, min(most, max(part_size, count // _MOST_PARTS)))
    return [(0, end), *((end + start, end + stop) for start, stop in inner), (count - end, count)]


Serve = Callable[[Sequence["Call"]], Sequence[Any]]  # searches one batch, and gives each call's result


class Call(msgspec.Struct, eq=False):
    """A request for the best k hits of some queries. To share a batch, `kind` and `serve` must agree."""

    queries: Sequence[Any]
    filter: Any
    k: int
    kind: Any
    serve: Serve
    characters: int = 0
    result: Any = None
    is_alone: bool = False  # it may have failed a batch, so it runs by itself and raises any error to its caller
    has_begun: bool = False  # for an event loop's call: whether it is searching on the scheduler's thread
    turn: Any = None  # the Turn or the future that it waits for: until it has its result, or is first in the queue


class Scheduler:
    """A queue of calls: either of threads, which use `run`, or of one event loop's tasks, which use `run_async`."""

    def __init__(self, room: Room) -> None:
        self._room, self._most_woken = room, max(1, min(_WOKEN_AT_ONCE, core_count() - 1))
        self._queue: dict[Call, None] = {}  # in order of arrival. The first call is the one that searches
        self._to_wake: deque[Call] = deque()
        self._searching = 0  # the calls in the batch that is running
        self._lock, self._process = threading.Lock(), os.getpid()
        self._thread = ThreadPoolExecutor(1, "gpusparse-search")  # which starts only for an event loop
        self.batch_count = 0  # of an event loop's calls

    @property
    def waiting(self) -> int:
        return max(0, len(self._queue) - max(1, self._searching))

    def run(self, call: Call) -> Any:
        """Return the call's result, which this thread or another makes."""
        if os.getpid() != self._process:  # the queue's threads did not survive the fork
            return call.serve([call])[0]
        call.turn = Turn()
        served: list[Call] = []
        try:
            if not self._join(call):
                return call.serve([call])[0]
            call.turn.wait()
            if call.result is None:
                self._search_for_all(call, served)
        finally:  # Ctrl-C may bring it here from any point
            for other in self._leave(call, served, self._most_woken if served else 1):  # and each wakes one more
                other.turn.give()
        return call.result

    async def run_async(self, call: Call, loop: "AbstractEventLoop") -> Any:
        """Like `run`, with the search on the scheduler's own thread. A call cancelled in the queue is dropped."""
        call.turn = loop.create_future()
        try:
            if not self._join(call):
                self._begin(call, loop)
            await call.turn
        finally:
            call.turn = None  # an error's traceback has the call, so this would be a cycle that holds the request
            if call.result is None and not call.has_begun:
                self._leave_async(call, [], loop)
        return call.result

    def _begin(self, first: Call, loop: "AbstractEventLoop") -> None:
        """Start a batch for an event loop. It runs to its end even if `first` is cancelled."""

        def finish(search: "Future[None]") -> None:
            self._leave_async(first, served, loop)
            _answer(first, search.exception())

        served: list[Call] = []
        first.has_begun = True
        self.batch_count += not first.is_alone
        loop.run_in_executor(self._thread, self._search_for_all, first, served).add_done_callback(finish)

    def _leave_async(self, own: Call, served: list[Call], loop: "AbstractEventLoop") -> None:
        for call in self._leave(own, served, len(served) + 1):
            if call.result is None:
                self._begin(call, loop)
            else:
                _answer(call)

    def _join(self, call: Call) -> bool:
        """Queue a call, and return whether it must wait."""
        with self._lock:
            self._queue[call] = None
            return len(self._queue) > 1

    def _search_for_all(self, first: Call, served: list[Call]) -> None:
        """Give results to the first call and to those that fit in its batch, which are added to `served`."""
        with self._lock:
            calls = self._fitting()
            self._searching = len(calls)
        if len(calls) > 1:
            self._share(calls)
            served += [call for call in calls[1:] if call.result is not None]
        if first.result is None:
            [first.result] = first.serve([first])

    def _fitting(self) -> list[Call]:
        first = next(iter(self._queue))
        calls, queries, k, characters = [first], len(first.queries), first.k, first.characters
        for call in () if first.is_alone else islice(self._queue, 1, None):
            with_it = queries + len(call.queries), max(k, call.k), characters + call.characters
            is_alike = call.serve == first.serve and call.kind == first.kind
            if is_alike and not call.is_alone and self._room.fits(*with_it):
                calls.append(call)
                queries, k, characters = with_it
        return calls

    def _share(self, calls: list[Call]) -> None:
        """Search for several calls together. A batch that fails is halved until the calls at fault are alone."""
        if len(calls) == 1:
            calls[0].is_alone = True
            return
        try:
            results = calls[0].serve(calls)
        except Exception:
            self._share(calls[: len(calls) // 2])
            self._share(calls[len(calls) // 2 :])
        else:
            for call, result in zip(calls, results, strict=True):
                call.result = result

    def _leave(self, own: Call, served: list[Call], most_woken: int) -> list[Call]:
        """Take a call and those that it served out of the queue, and return some of the calls whose turn has come."""
        with self._lock:
            queue, to_wake = self._queue, self._to_wake
            if own in to_wake:
                to_wake.remove(own)
            if own in queue:  # or else the call that served it has taken it out
                was_first = own is next(iter(queue))
                del queue[own]
                for call in filter(queue.__contains__, served):
                    del queue[call]
                    to_wake.append(call)
                if was_first:
                    self._searching = 0
                    to_wake += islice(queue, 1)  # last, so that more calls can join it meanwhile
            return [to_wake.popleft() for _ in range(min(len(to_wake), most_woken))]


def _answer(call: Call, error: BaseException | None = None) -> None:
    """Resume the task that waits for a call, unless it was cancelled."""
    if call.turn is not None and not call.turn.done():
        call.turn.set_exception(error) if error else call.turn.set_result(None)
