"""Arrays that are written from start to end, in a file or in memory."""

from pathlib import Path

import numpy as np

from .manifest import map_array

_COPY_BLOCK = 1 << 24


class GrowingArray:
    """With no path, it stays in memory."""

    def __init__(self, path: Path | None, dtype: str) -> None:
        self.path, self.dtype, self.length, self.last = path, dtype, 0, 0
        self._parts: list[np.ndarray] = []
        if path:
            path.touch()

    def append(self, values: np.ndarray) -> None:
        if not len(values):
            return
        if self.path:
            with self.path.open("ab") as file:
                file.write(np.ascontiguousarray(values, self.dtype).data)
        else:
            self._parts.append(values.astype(self.dtype))
        self.length, self.last = self.length + len(values), int(values[-1])

    def append_offsets(self, lengths: np.ndarray) -> None:
        self.append(self.last + np.cumsum(lengths, dtype=np.int64))

    def widen(self, dtype: str) -> None:
        narrow = self.values()
        if self.path:
            self.path.unlink()  # the mapping outlives the name
            self.path.touch()
        self.dtype, self.length, self._parts = dtype, 0, []
        for start in range(0, len(narrow), _COPY_BLOCK):
            self.append(narrow[start : start + _COPY_BLOCK])

    def values(self) -> np.ndarray:
        if self.path:
            return map_array(self.path, self.dtype)
        if len(self._parts) != 1:
            self._parts = [np.concatenate([np.empty(0, self.dtype), *self._parts])]
        return self._parts[0]
