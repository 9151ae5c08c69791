"""Columns of strings, with no Python object for each. Arrow takes, sorts and decodes them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._util.compiled import compiled
from .._util.ranges import starts_of

_FNV_BASIS, _FNV_PRIME = 0xCBF29CE484222325 - (1 << 64), 0x100000001B3


@dataclass(frozen=True)
class StringTable:
    """String i is the UTF-8 in `text[starts[i] : starts[i + 1]]`, which is the layout of Arrow's `large_binary`."""

    text: np.ndarray  # uint8
    starts: np.ndarray  # int64 [strings + 1], from 0

    @classmethod
    def of(cls, strings: Iterable[str]) -> "StringTable":
        encoded = [string.encode(errors="surrogatepass") for string in strings]
        return cls(np.frombuffer(b"".join(encoded), np.uint8), starts_of(list(map(len, encoded))))

    @classmethod
    def joined(cls, tables: Iterable["StringTable"]) -> "StringTable":
        return cls._from_arrow(pa.concat_arrays([cls._as_arrow(table) for table in tables]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> str:
        return str(self.text[self.starts[row] : self.starts[row + 1]].data, "utf-8", "replace")

    def few(self, rows: np.ndarray) -> list[str]:
        """`take(rows).tolist()`, which for a few rows takes less time this way than a call to Arrow does."""
        text, starts = self.text.data, self.starts.data
        return [str(text[starts[row] : starts[row + 1]], "utf-8", "replace") for row in rows.tolist()]

    def take(self, rows: np.ndarray) -> "StringTable":
        return self._from_arrow(self._taken(rows))

    def tolist(self) -> list[str]:
        try:
            return self._as_arrow().view(pa.large_string()).to_pylist()
        except UnicodeDecodeError:  # a Lucene term may be any bytes
            return self.few(np.arange(len(self)))

    def toarray(self) -> np.ndarray:
        """The strings as a NumPy array of `StringDType`."""
        lengths = np.diff(self.starts)
        width = max(1, lengths.max(initial=0))
        # A cast from padded bytes is more than twice as fast, but drops NULs and reads only ASCII.
        if width > 64 or self.text.max(initial=0) > 127 or not self.text.all():
            return np.array(self.tolist(), np.dtypes.StringDType())
        padded = np.zeros((len(self), width), np.uint8)
        padded[np.arange(width) < lengths[:, None]] = self.text
        return padded.view(f"S{width}").ravel().astype(np.dtypes.StringDType())

    def byte_order(self) -> np.ndarray:
        """The int32 rows, sorted by their strings' bytes. Equal strings keep their order."""
        return _as_numpy(pc.sort_indices(self._as_arrow()), np.int64).astype(np.int32)

    def codes(self) -> np.ndarray:
        """An int32 for each string, which is the same exactly where the strings are."""
        return _as_numpy(self._as_arrow().dictionary_encode().indices, np.int32)

    def repeats(self, order: np.ndarray) -> np.ndarray:
        """The rows in a sorted `order` whose string equals the one before."""
        ordered = self._taken(order)
        return order[1:][_as_numpy(pc.equal(ordered[1:], ordered[:-1]).cast(pa.uint8()), np.bool_)]

    def cut_at(self, delimiter: str) -> "StringTable":
        """Each string up to its first `delimiter`, if it has one."""
        pieces = pc.split_pattern(self._as_arrow(), delimiter.encode(errors="surrogatepass"), max_splits=1)
        return self._from_arrow(pieces.values.take(pieces.offsets[:-1]))

    # Arrow's own lookup hashes the whole column again in every call, so these two are compiled here.

    def rows_of(self, wanted: "StringTable") -> np.ndarray:
        """The first row with each wanted string, or -1. The first call builds a hash table."""
        return _look_up(self.text, self.starts, self._slots, wanted.text, wanted.starts)

    def find(self, wanted: "StringTable", order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each wanted string, the start and stop of its equals in `order`, which is `byte_order()`."""
        return _equal_ranges(self.text, self.starts, order, wanted.text, wanted.starts)

    @cached_property
    def _slots(self) -> np.ndarray:
        return _hash_rows(self.text, self.starts, np.full(2 << len(self).bit_length(), -1, np.int32))

    # Arrays cross to Arrow and back as bare buffers: its own conversions import pandas, which takes half a second.

    def _as_arrow(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.starts), pa.py_buffer(self.text)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    @classmethod
    def _from_arrow(cls, array: pa.Array) -> "StringTable":
        _, offsets, text = array.buffers()
        starts = np.frombuffer(offsets, np.int64, len(array) + 1)
        return cls(np.frombuffer(text, np.uint8, starts[-1]), starts)

    def _taken(self, rows: np.ndarray) -> pa.Array:
        buffers = [None, pa.py_buffer(np.ascontiguousarray(rows, np.int64))]
        return pc.call_function("array_take", [self._as_arrow(), pa.Array.from_buffers(pa.int64(), len(rows), buffers)])


def _as_numpy(array: pa.Array, dtype: type) -> np.ndarray:
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array))


@compiled
def _hash_rows(text: np.ndarray, starts: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Put each string's row into `slots`, an open-addressed table that starts as -1, and return it."""
    for row in range(len(starts) - 1):
        slot = _hash_bytes(text, starts[row], starts[row + 1]) & len(slots) - 1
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
        slot = _hash_bytes(wanted, start, start + size) & len(slots) - 1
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
def _hash_bytes(text: np.ndarray, start: int, stop: int) -> int:
    """The FNV-1a hash of `text[start:stop]`."""
    hashed = _FNV_BASIS
    for at in range(start, stop):
        hashed = (hashed ^ text[np.uint64(at)]) * _FNV_PRIME
    return hashed ^ hashed >> 32


@compiled
def _compare(left: np.ndarray, right: np.ndarray) -> int:
    """Negative, 0 or positive as the bytes `left` sort before, with or after `right`."""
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
