"""Numbers for the millions of terms of a corpus, with no Python object for any of them."""

import numpy as np

from ..._index.strings import StringTable
from ..._util.arrays import next_power_of_two
from .numbering_loops import add_strings


class Numbering:
    """Gives each string a number on first sight, from 0 up."""

    def __init__(self) -> None:
        self._room, self._count = StringTable.of([]), 0
        self._slots = np.empty(0, np.int32)

    def numbers(self, strings: StringTable) -> np.ndarray:
        known = self.strings()
        count, size = len(known) + len(strings), len(known.text) + len(strings.text)
        if count >= len(self._room) or size > len(self._room.text):
            count, size = next_power_of_two(count + 1), next_power_of_two(size)
            self._room = StringTable(np.empty(size, np.uint8), np.zeros(count + 1, np.int64))
            self._slots = np.full(2 * count, -1, np.int32)
            add_strings(self._room, 0, self._slots, known)
        numbers, self._count = add_strings(self._room, self._count, self._slots, strings)
        return numbers

    def strings(self) -> StringTable:
        return self._room.slice(0, self._count)
