"""Running work on several threads."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")


Result = TypeVar("Result")


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool per process, since threads do not survive a fork."""
    return ThreadPoolExecutor(core_count(), "gpusparse")


def parallel_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `work` on all cores. It must not call `parallel_map` itself.

    numba's own `prange` would do, but its default scheduler aborts when two threads enter it.
    """
    items = list(items)
    if len(items) <= 1:
        return list(map(work, items))
    return list(_pool(os.getpid()).map(work, items))


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Like `parallel_map`, on threads of its own, for work that waits on a device or calls `parallel_map`."""
    if len(items) == 1:
        return [work(items[0])]
    with ThreadPoolExecutor(min(len(items), 32)) as threads:
        return list(threads.map(work, items))
