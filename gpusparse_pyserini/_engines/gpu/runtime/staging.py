"""Copying to and from the GPU through pinned memory, which is three times as fast as a copy from ordinary memory."""

from collections.abc import Callable
from functools import partial
from itertools import cycle

import numpy as np
import torch

from ...._util.arrays import bounded_ranges
from ...._util.threads import parallel_map
from ..load.shard import host_tensor

STEP_BYTES = 1 << 26  # the most that is worth sending at a time

_BYTES_PER_TASK = 1 << 22


class Staging:
    """Two buffers of `size` bytes, so that the host fills one while the GPU reads the other."""

    def __init__(self, device: torch.device, size: int) -> None:
        self._size, is_cuda = size, device.type == "cuda"
        self._turns = cycle(
            [(host_tensor((size,), torch.uint8, is_cuda), torch.cuda.Event() if is_cuda else None) for _ in range(2)]
        )

    def send(self, target: torch.Tensor, fill: Callable[[np.ndarray], object]) -> None:
        """Let `fill` write as many bytes as `target` has, and enqueue their copy to it."""
        buffer, copied = next(self._turns)
        if copied:
            copied.synchronize()
        fill(buffer[: target.nbytes].numpy())
        target.view(torch.uint8).copy_(buffer[: target.nbytes], non_blocking=True)
        if copied:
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
