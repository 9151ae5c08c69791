"""Pinned host memory, and copies through it, which are three times as fast as copies from ordinary memory."""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle

import numpy as np
import torch
from cuda.bindings import driver as cuda

from ...._util.arrays import bounded_ranges, next_power_of_two
from ...._util.errors import GpuSparseError
from ...._util.threads import parallel_map
from .device import Event, current_stream
from .driver import call, context_of

STEP_BYTES = 1 << 26  # the most that is worth sending at a time

_BYTES_PER_TASK = 1 << 22


def host_tensor(shape: Sequence[int], dtype: torch.dtype, pinned: bool) -> torch.Tensor:
    """An empty tensor in host memory, even where the program has made CUDA torch's default device."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=pinned)


def pinned_bytes(count: int, device: torch.device) -> torch.Tensor:
    """Host memory that kernels can read. torch's own would be rounded up to a power of two, and never be freed."""
    if device.type != "cuda":
        return torch.empty(count, dtype=torch.uint8, device=device)
    torch.cuda.synchronize(device)  # this gives a new thread its context
    try:
        address = call(cuda.cuMemHostAlloc, count, cuda.CU_MEMHOSTALLOC_PORTABLE | cuda.CU_MEMHOSTALLOC_DEVICEMAP)
    except torch.OutOfMemoryError:
        raise GpuSparseError(
            f"The documents' rows do not fit on {device}, and {count:,} bytes of host memory cannot be pinned for "
            "them. Free some of either, or use --device cpu."
        ) from None
    memory = (ctypes.c_uint8 * count).from_address(address)
    weakref.finalize(memory, cuda.cuMemFreeHost, address).atexit = False
    return torch.frombuffer(memory, dtype=torch.uint8)


class Uploader:
    """Small copies to the GPU through one pinned buffer. torch's own calls take several times as long."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._context = device, context_of(device)
        self._buffer, self._address = np.empty(0, np.int32), 0
        self._copied = call(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        weakref.finalize(self, cuda.cuEventDestroy, self._copied).atexit = False

    def send(self, target: torch.Tensor, length: int, fill: Callable[[np.ndarray], object]) -> None:
        """Let `fill` write `length` int32 values, and enqueue their copy to the start of `target`."""
        call(cuda.cuCtxSetCurrent, self._context)  # a new thread has none yet
        call(cuda.cuEventSynchronize, self._copied)
        if len(self._buffer) < length:
            self._buffer = host_tensor((next_power_of_two(length),), torch.int32, pinned=True).numpy()
            self._address = self._buffer.ctypes.data
        fill(self._buffer)
        stream = current_stream(self._device.index)
        call(cuda.cuMemcpyHtoDAsync, target.data_ptr(), self._address, 4 * length, stream)
        call(cuda.cuEventRecord, self._copied, stream)


class Staging:
    """Large copies through two pinned buffers of `size` bytes. The host fills one while the GPU reads the other."""

    def __init__(self, device: torch.device, size: int) -> None:
        self._size, is_cuda = size, device.type == "cuda"
        self._turns = cycle([(host_tensor((size,), torch.uint8, is_cuda), Event(device)) for _ in range(2)])

    def send(self, target: torch.Tensor, fill: Callable[[np.ndarray], object]) -> None:
        """Let `fill` write as many bytes as `target` has, and enqueue their copy to it."""
        buffer, copied = next(self._turns)
        copied.wait()
        fill(buffer[: target.nbytes].numpy())
        target.view(torch.uint8).copy_(buffer[: target.nbytes], non_blocking=True)
        copied.record()

    def copy(self, target: torch.Tensor, values: np.ndarray) -> None:
        """Enqueue the copy of an array of any size to the start of `target`."""
        for start, stop in bounded_ranges(len(values), self._size // values.itemsize):
            self.send(target[start:stop], partial(_copy, values=values[start:stop]))

    def fetch(self, values: np.ndarray, source: torch.Tensor) -> None:
        """Copy bytes from the GPU into an array, and wait for them."""
        buffer, _ = next(self._turns)
        for start, stop in bounded_ranges(len(values), self._size):
            _copy(values[start:stop], buffer[: stop - start].copy_(source[start:stop]).numpy())


def _copy(out: np.ndarray, values: np.ndarray) -> None:
    source = values.view(np.uint8)
    parts = [slice(*bounds) for bounds in bounded_ranges(len(out), _BYTES_PER_TASK)]
    parallel_map(lambda part: np.copyto(out[part], source[part]), parts)
