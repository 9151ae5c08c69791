"""Gathering the calls that threads make at the same time into one batch.

There is no worker and no timer. A call that finds no other runs at once. Calls that come meanwhile wait, and when it
has ended, the first of them searches for all.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._engines.base import Engine
from .._index.forward import DocumentRows
from .._query.batch import QueryBatch, join_batches

_MAX_GATHERED_KEYS = 1 << 20  # every query gets the largest k, so a deep call should not deepen many others
_WOKEN_AT_ONCE = 4  # more would only go back to sleep until the GIL is free


class Call:
    """One thread's request for the best k of `count` queries."""

    __slots__ = ("count", "is_alone", "k", "kind", "request", "result", "turn")

    def __init__(self, request: Any, count: int, k: int, kind: Any = None) -> None:
        self.request, self.count, self.k = request, count, k
        self.kind = kind  # only calls of equal kinds share a batch
        self.result: Any = None
        self.is_alone = False  # after its batch has failed, so that an error reaches only the call that causes it
        self.turn = threading.Lock()  # released when it has its result, or is first in the queue
        self.turn.acquire()


Serve = Callable[[Sequence[Call]], Sequence[Any]]  # gives each call's result


class Gatherer:
    def __init__(self) -> None:
        self._queue: deque[Call] = deque()  # the first call is the one that is searching
        self._to_wake: deque[Call] = deque()  # calls whose turn has come; each that leaves wakes one more
        self._lock, self._process = threading.Lock(), os.getpid()

    def run(self, call: Call, serve: Serve) -> Any:
        """Return the call's result, which this thread's `serve` or another's makes. All must do the same."""
        if os.getpid() != self._process:  # the queue's threads did not survive the fork
            return serve([call])[0]
        served: Sequence[Call] = ()
        try:
            with self._lock:
                self._queue.append(call)
                must_wait = len(self._queue) > 1
            if must_wait:
                call.turn.acquire()
            if call.result is None:
                served = self._serve_with_others(call, serve) if must_wait else ()
            if call.result is None:
                [call.result] = serve([call])
        finally:
            self._leave(call, served)
        return call.result

    def _serve_with_others(self, first: Call, serve: Serve) -> Sequence[Call]:
        """Give results to the first call and to those that can join it, if any can, and return the latter."""
        with self._lock:
            calls = _fitting(self._queue)
        try:
            for call, result in zip(calls, serve(calls) if len(calls) > 1 else [None], strict=True):
                call.result = result
        except Exception:
            for call in calls:
                call.is_alone = True
            return ()
        return calls[1:]

    def _leave(self, own: Call, served: Sequence[Call]) -> None:
        """Take a thread's own call and those that it served out of the queue. Ctrl-C may bring it here at any point."""
        with self._lock:
            first = self._queue[0] if self._queue else None
            for calls in (self._queue, self._to_wake):
                if own in calls:
                    calls.remove(own)
            for call in served:
                if call in self._queue:
                    self._queue.remove(call)
                    self._to_wake.append(call)
            if self._queue and self._queue[0] is not first:
                self._to_wake.append(self._queue[0])  # last, so that more calls can join it meanwhile
            woken = [self._to_wake.popleft() for _ in range(min(len(self._to_wake), _WOKEN_AT_ONCE if served else 1))]
        for call in woken:
            call.turn.release()


def _fitting(queue: deque[Call]) -> list[Call]:
    """The first call, and the others that fit in a batch with it."""
    first, *others = queue
    calls, count, k = [first], first.count, first.k
    for call in [] if first.is_alone else others:
        fits = (count + call.count) * max(k, call.k) <= _MAX_GATHERED_KEYS
        if fits and call.kind == first.kind and not call.is_alone:
            calls.append(call)
            count, k = count + call.count, max(k, call.k)
    return calls


class GatheringEngine(Engine):
    """Wraps an engine that runs one search at a time, and takes little longer for many queries than for one."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._gatherer, self.part_size = engine, Gatherer(), engine.part_size

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        return self._gatherer.run(Call(queries, len(queries), k, queries.scoring), self._serve)

    def start(self, queries: QueryBatch, k: int) -> Callable[[], np.ndarray]:
        return self._engine.start(queries, k)

    def rows(self, docs: np.ndarray) -> DocumentRows:
        return self._engine.rows(docs)

    def score(self, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray) -> np.ndarray:
        return self._engine.score(queries, starts, docs)

    def close(self) -> None:
        self._engine.close()

    def __str__(self) -> str:
        return str(self._engine)

    def _serve(self, calls: Sequence[Call]) -> list[np.ndarray]:
        if len(calls) == 1:
            return [self._engine.search(calls[0].request, calls[0].k)]
        keys = self._engine.search(join_batches([call.request for call in calls]), max(call.k for call in calls))
        parts = np.split(keys, np.cumsum([call.count for call in calls[:-1]]))
        return [part[:, : call.k] for part, call in zip(parts, calls, strict=True)]
