"""Many strings held as two arrays, with no Python object for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from .._util.compiled import compiled
from .._util.ranges import starts_of

_NEWLINE = ord("\n")
_KEY_BYTES = 7
_FNV_BASIS, _FNV_PRIME = 0xCBF29CE484222325 - (1 << 64), 0x100000001B3


@dataclass(frozen=True)
class StringTable:
    """String i is the UTF-8 in text[starts[i] : starts[i + 1]]."""

    text: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, strings: Iterable[str]) -> "StringTable":
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), starts_of(list(map(len, encoded))))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> str:
        return _decode(self.text[self.starts[row] : self.starts[row + 1]])

    def take(self, rows: np.ndarray) -> "StringTable":
        return StringTable(*_gather(self.text, self.starts, rows))

    def tolist(self) -> list[str]:
        strings = _decode(_end_with_newlines(self.text, self.starts)).split("\n")[:-1]
        if len(strings) == len(self):
            return strings
        return [_decode(self.text[start:stop]) for start, stop in pairwise(self.starts)]

    def toarray(self) -> np.ndarray:
        """The strings as a NumPy array of `StringDType`."""
        lengths = np.diff(self.starts)
        width = max(1, lengths.max(initial=0))
        # A cast from padded bytes is several times faster, but drops NULs and reads only ASCII.
        if width > 64 or self.text.max(initial=0) > 127 or not self.text.all():
            return np.array(self.tolist(), np.dtypes.StringDType())
        padded = np.zeros((len(self), width), np.uint8)
        padded[np.arange(width) < lengths[:, None]] = self.text
        return padded.view(f"S{width}").ravel().astype(np.dtypes.StringDType())

    def rows_of(self, wanted: "StringTable") -> np.ndarray:
        """The first row with each wanted string, or -1. The first call builds a hash table."""
        return _look_up(self.text, self.starts, self._slots, wanted.text, wanted.starts)

    @cached_property
    def _slots(self) -> np.ndarray:
        return _hash_rows(self.text, self.starts, np.full(2 << len(self).bit_length(), -1, np.int32))

    def byte_order(self) -> np.ndarray:
        """The rows sorted by their UTF-8 bytes; equal strings keep their order."""
        order = np.arange(len(self), dtype=np.int32)
        _sort_by_bytes(self.text, self.starts, order)
        return order

    def find(self, wanted: "StringTable", order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each wanted string, the start and stop of its equals in `order`, our `byte_order`."""
        return _equal_ranges(self.text, self.starts, order, wanted.text, wanted.starts)


def _decode(text: np.ndarray) -> str:
    return str(text.data, "utf-8", "replace")


@compiled
def _gather(text: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    new_starts = np.zeros(len(rows) + 1, np.int64)
    sources = np.empty(len(rows), np.int64)
    for i, row in enumerate(rows):
        sources[i] = starts[row]
        new_starts[i + 1] = new_starts[i] + starts[row + 1] - starts[row]
    new_text = np.empty(new_starts[-1], np.uint8)
    for i, source in enumerate(sources):
        for offset in range(new_starts[i + 1] - new_starts[i]):
            new_text[new_starts[i] + offset] = text[source + offset]
    return new_text, new_starts


@compiled
def _end_with_newlines(text: np.ndarray, starts: np.ndarray) -> np.ndarray:
    lines = np.full(len(text) + len(starts) - 1, _NEWLINE, np.uint8)
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            lines[at + row] = text[at]
    return lines


@compiled
def _hash_rows(text: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> np.ndarray:
    for row in range(len(starts) - 1):
        slot = hash_bytes(text, starts[row], starts[row + 1]) & len(slots) - 1
        while slots[slot] >= 0:
            slot = slot + 1 & len(slots) - 1
        slots[slot] = row
    return slots


@compiled
def _look_up(
    text: np.ndarray, starts: np.ndarray, slots: np.ndarray, wanted: np.ndarray, wanted_starts: np.ndarray
) -> np.ndarray:
    rows = np.empty(len(wanted_starts) - 1, np.int32)
    for i in range(len(rows)):
        start, size = wanted_starts[i], wanted_starts[i + 1] - wanted_starts[i]
        slot = hash_bytes(wanted, start, start + size) & len(slots) - 1
        while slots[slot] >= 0:
            row, same = slots[slot], 0
            if starts[row + 1] - starts[row] == size:
                while same < size and text[np.uint64(starts[row] + same)] == wanted[np.uint64(start + same)]:
                    same += 1
                if same == size:
                    break
            slot = slot + 1 & len(slots) - 1
        rows[i] = slots[slot]
    return rows


@compiled
def hash_bytes(text: np.ndarray, start: int, stop: int) -> int:
    """FNV-1a."""
    hashed = _FNV_BASIS
    for at in range(start, stop):
        hashed = (hashed ^ text[np.uint64(at)]) * _FNV_PRIME
    return hashed ^ hashed >> 32


@compiled
def _sort_key(text: np.ndarray, start: int, stop: int) -> int:
    """The next seven bytes, then how many remain, up to eight: a prefix sorts before its extensions."""
    key = 0
    for at in range(start, start + _KEY_BYTES):
        key = key << 8 | (text[at] if at < stop else 0)
    return key << 4 | min(stop - start, _KEY_BYTES + 1)


@compiled
def _sort_by_bytes(text: np.ndarray, starts: np.ndarray, order: np.ndarray) -> None:
    unsorted = [(0, len(order), 0)]
    while unsorted:
        first, last, depth = unsorted.pop()
        rows = order[first:last]
        keys = np.empty(len(rows), np.int64)
        for i, row in enumerate(rows):
            keys[i] = _sort_key(text, starts[row] + depth, starts[row + 1])
        by_key = np.argsort(keys, kind="mergesort")
        order[first:last] = rows[by_key]
        run = 0
        for i in range(1, len(rows) + 1):
            if i == len(rows) or keys[by_key[i]] != keys[by_key[run]]:
                if i - run > 1 and keys[by_key[run]] & 15 > _KEY_BYTES:
                    unsorted.append((first + run, first + i, depth + _KEY_BYTES))
                run = i


@compiled
def _compare(left: np.ndarray, right: np.ndarray) -> int:
    for at in range(min(len(left), len(right))):
        if left[at] != right[at]:
            return -1 if left[at] < right[at] else 1
    return len(left) - len(right)


@compiled
def _equal_ranges(
    text: np.ndarray, starts: np.ndarray, order: np.ndarray, wanted: np.ndarray, wanted_starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    firsts = np.empty(len(wanted_starts) - 1, np.int64)
    lasts = np.empty_like(firsts)
    for i in range(len(firsts)):
        string = wanted[wanted_starts[i] : wanted_starts[i + 1]]
        low, high = 0, len(order)
        while low < high:
            middle = (low + high) // 2
            if _compare(text[starts[order[middle]] : starts[order[middle] + 1]], string) < 0:
                low = middle + 1
            else:
                high = middle
        while high < len(order) and not _compare(text[starts[order[high]] : starts[order[high] + 1]], string):
            high += 1
        firsts[i], lasts[i] = low, high
    return firsts, lasts
