"""Arrays in a GPU's memory, or in the host's where a GPU can reach them."""

import math
from types import SimpleNamespace

import numpy as np
import numpy.typing as npt

from ...._util.errors import GpuSparseError

_BYTE = np.dtype(np.uint8)


class OutOfGpuMemory(GpuSparseError):
    """The GPU has too little free memory, or too little of the host's can be pinned."""


class Buffer:
    """A contiguous array at an address. Its memory lives for as long as `owner` does, which every view holds."""

    __slots__ = ("address", "dtype", "is_on_host", "nbytes", "owner", "shape")

    def __init__(
        self, address: int, shape: tuple[int, ...], owner: object, is_on_host: bool = False, dtype: np.dtype = _BYTE
    ) -> None:
        self.address, self.shape, self.owner, self.is_on_host, self.dtype = address, shape, owner, is_on_host, dtype
        self.nbytes = math.prod(shape) * dtype.itemsize

    @classmethod
    def of(cls, array: np.ndarray) -> "Buffer":
        assert array.flags.c_contiguous
        return cls(array.__array_interface__["data"][0], array.shape, array, True, array.dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> "Buffer":
        start, stop, _ = rows.indices(len(self))
        row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        return self.at(start * row_bytes, self.dtype, stop - start, *self.shape[1:])

    def view(self, dtype: npt.DTypeLike) -> "Buffer":
        """The same bytes, as a flat array of another type."""
        return self.at(0, dtype, self.nbytes // np.dtype(dtype).itemsize)

    def at(self, offset: int, dtype: npt.DTypeLike, *shape: int) -> "Buffer":
        """An array that starts so many bytes into this one. The caller checks that it fits before it is used."""
        return Buffer(self.address + offset, shape, self.owner, self.is_on_host, np.dtype(dtype))

    def numpy(self) -> np.ndarray:
        assert self.is_on_host
        interface = {"data": (self.address, False), "shape": self.shape, "typestr": self.dtype.str, "version": 3}
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=self.owner))


NO_MEMORY = Buffer(0, (0,), None)
