"""Compiled functions, and the threads that run them side by side."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")
Result = TypeVar("Result")


def compiled(function: Function) -> Function:
    """Compile on first call, to run without the GIL and without bounds checks."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # nowhere to write the cache
        return numba.njit(function, **options)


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


def even_ranges(length: int, parts: int) -> list[tuple[int, int]]:
    """Cut range(length) into at most `parts` non-empty (start, stop) pairs."""
    parts = min(parts, length)
    if parts <= 1:
        return [(0, length)] if length else []
    return list(pairwise(length * part // parts for part in range(parts + 1)))


def balanced_ranges(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut the rows of a CSR array into (start, stop) pairs of about `size` entries each."""
    rows = len(starts) - 1
    if starts[-1] - starts[0] <= size:
        return even_ranges(rows, 1)
    cuts = np.searchsorted(starts, np.arange(starts[0] + size, starts[-1], size))
    return list(pairwise(np.unique([0, *cuts, rows]).tolist()))


def starts_of(lengths: np.ndarray | list[int]) -> np.ndarray:
    """The CSR offsets of rows with these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def gather_rows(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets of the chosen CSR rows when laid end to end, and where their entries come from."""
    return gather_ranges(starts[rows], starts[rows + 1])


def gather_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`gather_rows` for any ranges."""
    lengths = stops - starts
    new_starts = starts_of(lengths)
    return new_starts, np.repeat(starts - new_starts[:-1], lengths) + np.arange(new_starts[-1])
