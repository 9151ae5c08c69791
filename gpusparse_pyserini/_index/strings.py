"""Columns of strings, with no Python object for each. Arrow sorts, compares and cuts them."""

import importlib
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from types import ModuleType

import numpy as np
import pyarrow as pa

from .._util.arrays import bounded_ranges
from .._util.threads import once, parallel_map
from . import strings_loops

_COMPARISONS_PER_TASK = 1 << 17


@dataclass(frozen=True)
class StringTable:
    """String i is the UTF-8 in `text[starts[i] : starts[i + 1]]`, which is the layout of Arrow's `large_binary`."""

    text: np.ndarray  # uint8
    starts: np.ndarray  # int64 or uint32 [strings + 1], from 0

    @classmethod
    def of(cls, strings: Iterable[str]) -> "StringTable":
        return cls.of_lists([strings])[1]

    @classmethod
    def of_lists(cls, lists: Iterable[Iterable[str]]) -> tuple[np.ndarray, "StringTable"]:
        """The int64 [lists + 1] offsets of the lists, and all of their strings. Raises TypeError for any other item."""
        offsets, text, starts = strings_loops.encode_lists(lists)
        return offsets, cls(text, starts)

    @classmethod
    def joined(cls, tables: Iterable["StringTable"]) -> "StringTable":
        return cls._from_arrow(pa.concat_arrays([table.as_arrow() for table in tables]))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> str:
        return str(self.text[self.starts[row] : self.starts[row + 1]].data, "utf-8", "replace")

    def take(self, rows: np.ndarray) -> "StringTable":
        return StringTable(*strings_loops.take([self], np.ascontiguousarray(rows, np.int64)))

    def slice(self, start: int, stop: int) -> "StringTable":
        starts = self.starts[start : stop + 1]
        return StringTable(self.text[starts[0] : starts[-1]], starts - starts[0] if starts[0] else starts)

    def tolist(self) -> list[str]:
        return strings_loops.as_list(self)

    def to_numpy(self) -> np.ndarray:
        """An array of `StringDType`."""
        is_ascii = self.text.max(initial=0) < 128  # other bytes may not be UTF-8
        return strings_loops.as_array(self if is_ascii else StringTable.of(self.tolist()))

    def byte_order(self) -> np.ndarray:
        """The int32 rows, sorted by their strings' bytes. Equal strings keep their order."""
        return as_numpy(compute().sort_indices(self.as_arrow())).astype(np.int32)

    def codes(self) -> np.ndarray:
        """An int32 for each string. Equal strings get the same number, and different strings different ones."""
        return as_numpy(self.as_arrow().dictionary_encode().indices)

    def repeats(self, order: np.ndarray, per_task: int = _COMPARISONS_PER_TASK) -> np.ndarray:
        """The rows in a sorted `order` whose string equals the one before."""

        def among(bounds: tuple[int, int]) -> np.ndarray:
            rows = order[max(0, bounds[0] - 1) : bounds[1]]
            ordered = self.take(rows).as_arrow()
            return rows[1:][as_numpy(compute().equal(ordered[1:], ordered[:-1]))]

        return np.concatenate(parallel_map(among, bounded_ranges(len(order), per_task)))

    def has_repeats(self) -> bool:
        return strings_loops.hash_rows(self)[1]

    def cut_at(self, delimiter: str) -> "StringTable":
        """Each string up to its first `delimiter`, if it has one."""
        pieces = compute().split_pattern(self.as_arrow(), delimiter.encode(errors="surrogatepass"), max_splits=1)
        return self._from_arrow(pieces.values.take(pieces.offsets[:-1]))

    # Arrow's own lookup hashes the whole column again in every call, so `rows_of` and `find` do not use it.

    def rows_of(self, wanted: "StringTable") -> np.ndarray:
        """The first row with each wanted string, or -1. The first call builds a hash table."""
        return strings_loops.look_up(self, self.slots, wanted)

    def find(self, wanted: "StringTable", order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The int32 rows of each wanted string in turn, each with its place in `wanted`. `order` is `byte_order()`."""
        return strings_loops.find(self, order, wanted)

    def find_one(self, wanted: str, order: np.ndarray) -> list[int]:
        """The rows of `find` for one string, in a fifth of its time."""
        return strings_loops.find_one(self, order, wanted.encode(errors="surrogatepass"))

    @once
    def slots(self) -> np.ndarray:
        """A hash table of the rows."""
        return strings_loops.hash_rows(self)[0]

    # Arrays cross to Arrow and back as bare buffers: its own conversions import pandas, which takes half a second.

    def as_arrow(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.starts.astype(np.int64, copy=False)), pa.py_buffer(self.text)]
        return pa.Array.from_buffers(pa.large_binary(), len(self), buffers)

    @classmethod
    def _from_arrow(cls, array: pa.Array) -> "StringTable":
        _, offsets, text = array.buffers()
        starts = np.frombuffer(offsets, np.int64, len(array) + 1)
        return cls(np.frombuffer(text, np.uint8, starts[-1]), starts)


class StringTables:
    """Tables whose rows are numbered end to end, with no copy made."""

    def __init__(self, tables: Sequence[StringTable]) -> None:
        self.tables, self._firsts = tables, list(accumulate(map(len, tables), initial=0))

    def __len__(self) -> int:
        return self._firsts[-1]

    def __getitem__(self, row: int) -> str:
        number = bisect_right(self._firsts, row) - 1
        return self.tables[number][row - self._firsts[number]]

    def take(self, rows: np.ndarray) -> StringTable:
        return StringTable(*strings_loops.take(self.tables, np.ascontiguousarray(rows, np.int64)))

    def tolist(self) -> list[str]:
        return [string for table in self.tables for string in table.tolist()]

    def whole(self) -> StringTable:
        return self.tables[0] if len(self.tables) == 1 else StringTable.joined(self.tables)


def compute() -> ModuleType:
    """Arrow's functions. Importing them would add a tenth to the time of a small search command, which needs none."""
    return importlib.import_module("pyarrow.compute")


def as_numpy(array: pa.Array) -> np.ndarray:
    """Integers or booleans, with no null and no offset."""
    if array.type == pa.bool_():
        return as_numpy(array.cast(pa.uint8())).view(bool)
    return np.frombuffer(array.buffers()[1] or b"", str(array.type), len(array))


def as_arrow(integers: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.type_for_alias(integers.dtype.name), len(integers), [None, pa.py_buffer(integers)])
