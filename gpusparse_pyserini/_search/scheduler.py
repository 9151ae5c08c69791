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
from typing import Any, NamedTuple, TypeVar

Item = TypeVar("Item")

_WOKEN_AT_ONCE = 4  # more threads would only go back to sleep until the GIL is free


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


class Call:
    """One caller's request for the best k hits of some queries. Only calls of equal kinds share a batch."""

    __slots__ = ("characters", "is_alone", "k", "kind", "queries", "request", "result", "wake")

    def __init__(self, request: Any, kind: Any, queries: int, k: int, characters: int = 0) -> None:
        self.request, self.kind, self.queries, self.k, self.characters = request, kind, queries, k, characters
        self.result: Any = None
        self.is_alone = False  # it may have failed a batch, so it runs by itself and raises any error to its caller
        self.wake: Callable[[], object]  # called once, when it has its result or is first in the queue


Serve = Callable[[Sequence[Call]], Sequence[Any]]  # searches one batch, and gives each call's result


class Scheduler:
    """A queue of calls: either of threads, which use `run`, or of one event loop's tasks, which use `run_async`."""

    def __init__(self, room: Room) -> None:
        self._room = room
        self._queue: dict[Call, None] = {}  # in order of arrival. The first call is the one that searches
        self._to_wake: deque[Call] = deque()
        self._searching = 0  # the calls in the batch that is running
        self._lock, self._process = threading.Lock(), os.getpid()
        self._thread = ThreadPoolExecutor(1, "gpusparse-search")  # which starts only for an event loop
        self.batch_count = 0

    @property
    def waiting(self) -> int:
        return max(0, len(self._queue) - max(1, self._searching))

    def run(self, call: Call, serve: Serve) -> Any:
        """Return the call's result, which this thread's `serve` or another's makes."""
        if os.getpid() != self._process:  # the queue's threads did not survive the fork
            return serve([call])[0]
        turn, served = threading.Lock(), list[Call]()
        turn.acquire()
        call.wake = turn.release
        try:
            if self._join(call):
                turn.acquire()
            if call.result is None:
                self._search_for_all(call, serve, served)
        finally:  # Ctrl-C may bring it here from any point
            self._leave(call, served, _WOKEN_AT_ONCE if served else 1)  # each that wakes and leaves wakes one more
        return call.result

    async def run_async(self, call: Call, serve: Serve) -> Any:
        """Like `run`, with the search on the scheduler's own thread. A call cancelled in the queue is dropped."""
        import asyncio  # which only the server needs

        loop, served = asyncio.get_running_loop(), list[Call]()
        turn = asyncio.Event()
        call.wake = turn.set
        search = None
        try:
            if self._join(call):
                await turn.wait()
            if call.result is None:
                search = loop.run_in_executor(self._thread, self._search_for_all, call, serve, served)
                search.add_done_callback(lambda _: self._leave(call, served, len(served) + 1))
                await asyncio.shield(search)  # other calls' results depend on it
        finally:
            if search is None and call.result is None:
                self._leave(call, served, 1)
            del search  # an error's traceback has this frame, and the cycle would keep the whole request in memory
        return call.result

    def _join(self, call: Call) -> bool:
        """Queue a call, and return whether it must wait."""
        with self._lock:
            self._queue[call] = None
            return len(self._queue) > 1

    def _search_for_all(self, first: Call, serve: Serve, served: list[Call]) -> None:
        """Give results to the first call and to those that fit in its batch, which are added to `served`."""
        with self._lock:
            calls = self._fitting()
            self._searching = len(calls)
        self.batch_count += not first.is_alone
        self._share(calls, serve)
        served += [call for call in calls[1:] if call.result is not None]
        if first.result is None:
            [first.result] = serve([first])

    def _fitting(self) -> list[Call]:
        first = next(iter(self._queue))
        calls, queries, k, characters = [first], first.queries, first.k, first.characters
        for call in () if first.is_alone else islice(self._queue, 1, None):
            with_it = queries + call.queries, max(k, call.k), characters + call.characters
            if not call.is_alone and self._room.fits(*with_it) and call.kind == first.kind:
                calls.append(call)
                queries, k, characters = with_it
        return calls

    def _share(self, calls: list[Call], serve: Serve) -> None:
        """Search for several calls together. A batch that fails is halved until the calls at fault are alone."""
        if len(calls) == 1:
            calls[0].is_alone = True
            return
        try:
            results = serve(calls)
        except Exception:
            self._share(calls[: len(calls) // 2], serve)
            self._share(calls[len(calls) // 2 :], serve)
        else:
            for call, result in zip(calls, results, strict=True):
                call.result = result

    def _leave(self, own: Call, served: list[Call], most_woken: int) -> None:
        """Take a call and those that it served out of the queue, and wake some of the calls whose turn has come."""
        with self._lock:
            first = next(iter(self._queue), None)
            self._queue.pop(own, None)
            if own in self._to_wake:
                self._to_wake.remove(own)
            for call in served:
                if call in self._queue:
                    del self._queue[call]
                    self._to_wake.append(call)
            if (new_first := next(iter(self._queue), None)) is not first:
                self._searching = 0
                if new_first:
                    self._to_wake.append(new_first)  # last, so that more calls can join it meanwhile
            woken = [self._to_wake.popleft() for _ in range(min(len(self._to_wake), most_woken))]
        for call in woken:
            call.wake()
