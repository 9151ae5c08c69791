"""Running work on several threads."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any, Generic, TypeVar

from .machine import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_SIDE_BY_SIDE = 32
_BRIEF_TURN_SECONDS = 0.0002


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`list(map(work, items))` on all cores. `work` must not call `parallel_map` itself."""
    items = list(items)
    return list(map(work, items) if len(items) <= 1 else streamed_map(work, items, ahead=len(items)))


def streamed_map(
    work: Callable[[Item], Result], items: Iterable[Item], pool: ThreadPoolExecutor | None = None, ahead: int = 0
) -> Iterator[Result]:
    """Yield `parallel_map`'s results as they come. Only `ahead` items, by default one a core, are begun early."""
    pool, futures = pool or _pool(os.getpid()), deque[Future[Result]]()
    try:
        for item in items:
            futures.append(submit(pool, work, item))
            if len(futures) > (ahead or core_count()):
                yield futures.popleft().result()
        while futures:
            yield futures.popleft().result()
    finally:  # after Ctrl-C too, which should not wait for the rest
        for future in futures:
            future.cancel()


class Tasks:
    """Work for all cores that the caller need not wait for until `finish`. It must not call `parallel_map`."""

    def __init__(self) -> None:
        self._pending: list[tuple[Future, Callable[[], object]]] = []

    def add(self, work: Callable[[Item], object], items: Iterable[Item]) -> None:
        self._pending += [(submit(_pool(os.getpid()), work, item), partial(work, item)) for item in items]

    def finish(self) -> None:
        """Wait for all. The caller takes over the tasks that no other thread has begun."""
        while self._pending:
            future, task = self._pending.pop()
            if future.cancel():
                task()
            else:
                future.result()


class InOrder(Generic[Result]):
    """Like `streamed_map`, for a caller that is handed its items one by one."""

    def __init__(self) -> None:
        self._futures = deque[Future[Result]]()

    def add(self, work: Callable[[Item], Result], item: Item) -> list[Result]:
        """Start some work. Once every core has some, wait for the earliest, and return that in a list."""
        self._futures.append(submit(_pool(os.getpid()), work, item))
        return [self._futures.popleft().result()] if len(self._futures) > core_count() else []

    def finish(self) -> Iterator[Result]:
        while self._futures:
            yield self._futures.popleft().result()


class once(cached_property[Result]):  # noqa: N801
    """A cached property that gives racing threads the same object, so that compiled code may keep pointers into it."""

    def __get__(self, instance: Any, owner: Any = None) -> Result:  # type: ignore[override]
        return vars(instance).setdefault(self.attrname, self.func(instance))


class ProcessLock:
    """A lock that a forked child finds open, even if another thread held it at the fork."""

    def __init__(self) -> None:
        self._locks: dict[int, threading.Lock] = {}

    def __enter__(self) -> None:
        self._locks.setdefault(os.getpid(), threading.Lock()).acquire()

    def __exit__(self, *exception: object) -> None:
        self._locks[os.getpid()].release()


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `parallel_map`, on threads of its own, for work that waits on a device or calls `parallel_map`."""
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(min(len(items), _MAX_SIDE_BY_SIDE)) as threads:
        return list(streamed_map(work, items, threads, len(items)))


@contextmanager
def in_background(work: Callable[[], Result]) -> Iterator[Future[Result]]:
    """Run `work` on a thread of its own during the block. The block's end waits for it, and raises its error."""
    with ThreadPoolExecutor(1) as thread:
        future = submit(thread, lambda _: work(), None)
        yield future
        future.result()


@contextmanager
def brief_turns() -> Iterator[None]:
    """Hand the GIL on sooner. By default a thread waits 5 ms after each NumPy call while another one runs Python."""
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_BRIEF_TURN_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def submit(pool: ThreadPoolExecutor, work: Callable[[Item], Result], item: Item) -> Future[Result]:
    """`pool.submit`. Python shuts every pool once the main thread has returned, so then the caller does the work."""
    try:
        return pool.submit(work, item)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    done: Future[Result] = Future()
    done.set_result(work(item))
    return done


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), "gpusparse")
