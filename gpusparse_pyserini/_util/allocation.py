"""Buffers that may be too large for memory."""

import os
import tempfile

import numpy as np

from .errors import GpuSparseError
from .machine import memory_bytes


def large_bytes(count: int, purpose: str) -> np.ndarray:
    """A uint8 [count] array in memory, or in a mapped temporary file if it would take more than half of memory.

    `purpose` starts the error for a full disk, as in "Streaming the index".
    """
    if count <= memory_bytes() // 2:
        return np.empty(count, np.uint8)
    with tempfile.TemporaryFile() as file:
        try:
            os.posix_fallocate(file.fileno(), 0, count)  # a full disk would otherwise show as SIGBUS
        except OSError as error:
            raise GpuSparseError(
                f"{purpose} needs {count:,} bytes in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with that much space."
            ) from error
        return np.memmap(file, np.uint8, "r+")
