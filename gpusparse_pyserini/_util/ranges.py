"""Compiled functions, and the threads that run them side by side."""

from itertools import pairwise

import numpy as np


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
