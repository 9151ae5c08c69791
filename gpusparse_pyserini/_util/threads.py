"""Running work on several threads."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from .machine import core_count

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_SIDE_BY_SIDE = 32


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`list(map(work, items))` on all cores. `work` must not call `parallel_map` itself.

    numba's own `prange` would do, but its default scheduler aborts when two threads enter it.
    """
    items = list(items)
    return list(map(work, items)) if len(items) <= 1 else _map_on(_pool(os.getpid()), work, items)


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `parallel_map`, on threads of its own, for work that waits on a device or calls `parallel_map`."""
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(min(len(items), _MAX_SIDE_BY_SIDE)) as threads:
        return _map_on(threads, work, items)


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


def _map_on(pool: ThreadPoolExecutor, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    futures: list[Future[Result]] = []
    try:
        futures.extend(submit(pool, work, item) for item in items)
        return [future.result() for future in futures]
    except BaseException:  # Ctrl-C too, which should not wait for the rest
        for future in futures:
            future.cancel()
        raise


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), "gpusparse")
