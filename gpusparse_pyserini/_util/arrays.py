"""Cutting work into ranges, the offsets of CSR arrays, and other steps on NumPy arrays.

In a CSR array, rows lie end to end, and row r has the entries `starts[r] : starts[r + 1]`.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np


def ceil_div(dividend: Any, divisor: int) -> Any:
    """Divide an integer, or an array of them, and round up."""
    return -(-dividend // divisor)


def round_up(count: int, step: int) -> int:
    """The smallest multiple of `step` that is at least `count`."""
    return ceil_div(count, step) * step


def next_power_of_two(count: int) -> int:
    """The smallest power of two that is at least `count`."""
    return 1 << (count - 1).bit_length()


def even_ranges(length: int, parts: int) -> list[tuple[int, int]]:
    """Cut range(length) into at most `parts` non-empty (start, stop) pairs."""
    parts = min(parts, length)
    if parts <= 1:
        return [(0, length)] if length else []
    return list(pairwise(length * part // parts for part in range(parts + 1)))


def bounded_ranges(length: int, most: int) -> list[tuple[int, int]]:
    """Cut range(length) into even (start, stop) pairs of at most `most` items. A length of 0 gives one empty pair."""
    most = max(1, most)
    if length <= most:
        return [(0, length)]
    return even_ranges(length, ceil_div(length, most))


def balanced_ranges(starts: np.ndarray, size: int) -> list[tuple[int, int]]:
    """Cut the rows of a CSR array into (start, stop) pairs of about `size` entries each."""
    rows = len(starts) - 1
    if starts[-1] - starts[0] <= size:
        return even_ranges(rows, 1)
    cuts = np.searchsorted(starts, np.arange(starts[0] + size, starts[-1], size))
    return list(pairwise(np.unique([0, *cuts, rows]).tolist()))


def starts_of(lengths: np.ndarray | list[int]) -> np.ndarray:
    """The int64 [rows + 1] offsets of rows with these lengths."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def are_offsets(starts: np.ndarray, total: int) -> bool:
    """Whether they can be the offsets of rows with `total` entries."""
    return len(starts) > 0 and starts[0] == 0 and starts[-1] == total and bool((starts[1:] >= starts[:-1]).all())


def join_starts(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The offsets of one or more CSR arrays that are laid end to end."""
    return starts_of(np.concatenate([starts[1:] - starts[:-1] for starts in parts]))


def gather_rows(starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Like `gather_ranges`, for the chosen `rows` of the CSR array with the offsets `starts`."""
    return gather_ranges(starts[rows], starts[rows + 1])


def gather_ranges(starts: np.ndarray, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lay the ranges `starts[i] : stops[i]` end to end. Return their new offsets, and each entry's old position."""
    lengths = stops - starts
    new_starts = starts_of(lengths)
    return new_starts, np.repeat(starts - new_starts[:-1], lengths) + np.arange(new_starts[-1])


def split_range(whole: range, count: int) -> list[range]:
    """Cut a range into at most `count` even ones. An empty range stays whole."""
    return [whole[start:stop] for start, stop in even_ranges(len(whole), count)] or [whole]


def distinct(values: np.ndarray) -> np.ndarray:
    """The distinct values, ascending. `np.unique` hashes before it sorts, which takes many times as long."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def is_among(values: np.ndarray, ascending: np.ndarray) -> np.ndarray:
    """Whether each value is in `ascending`. `np.isin` would read all of that, however few the values are."""
    if not len(ascending):
        return np.zeros(len(values), bool)
    return ascending.take(ascending.searchsorted(values), mode="clip") == values


def pack_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An int64 for each pair. They sort by `first`, then by `second`."""
    return (first.astype(np.int64, copy=False) << 32) + second


def unpack_pairs(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pack_pairs`, where no `second` is negative."""
    return packed >> 32, packed & 0xFFFFFFFF


def bits_for(places: np.ndarray, count: int) -> np.ndarray:
    """At least `count` bits as bytes, lowest first, of which those at `places` are set."""
    if len(places) > count // 64:  # `at` takes as long for a place as packing does for this many
        is_set = np.zeros(count + 1, bool)
        is_set[places] = True
        return np.packbits(is_set, bitorder="little")
    bits = np.zeros(count // 8 + 1, np.uint8)
    np.bitwise_or.at(bits, places >> 3, (1 << (places & 7)).astype(np.uint8))
    return bits


def set_bits(bits: np.ndarray, count: int) -> np.ndarray:
    """The inverse of `bits_for`: the int32 places below `count`, ascending."""
    used = np.flatnonzero(bits != 0)
    among_used = np.flatnonzero(np.unpackbits(bits[used], bitorder="little").view(bool))
    places = (8 * used[among_used >> 3] + (among_used & 7)).astype(np.int32)
    return places[places < count]


def within(ascending: np.ndarray, numbers: range) -> np.ndarray:
    """Those of some int32 values that are in a range, counted from its start."""
    start, stop = ascending.searchsorted(np.array([numbers.start, numbers.stop], ascending.dtype))
    return ascending[start:stop] - np.int32(numbers.start)


def narrowed(counts: np.ndarray) -> np.ndarray:
    """Values that are not negative, in the least of uint8, uint16, uint32 and int64 that holds them."""
    largest = int(counts.max(initial=0))
    return counts.astype(np.int64 if largest >> 32 else np.min_scalar_type(largest), copy=False)


class LazyArray:
    """An array that is indexed by arrays, and whose values are worked out when they are first asked for."""

    def __init__(self, length: int, dtype: type, values_at: Callable[[np.ndarray], np.ndarray]) -> None:
        self._values: np.ndarray = np.zeros(length, dtype)
        self._is_known, self._values_at = np.zeros(length, bool), values_at

    def __getitem__(self, places: Any) -> Any:
        if not (is_known := self._is_known.take(places)).all():
            new = distinct(np.asarray(places)[~is_known])
            self._values[new] = self._values_at(new)
            self._is_known[new] = True
        return self._values.take(places)

    def __reduce__(self) -> tuple:
        return np.asarray, (self[np.arange(len(self._values))],)
