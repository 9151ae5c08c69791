"""Copies between the host and a GPU through pinned memory, so that neither waits for the other."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import numpy.typing as npt

from ...._util.arrays import bounded_ranges, next_power_of_two
from ...._util.threads import parallel_map
from .buffer import NO_MEMORY, Buffer
from .gpu import Gpu

STEP_BYTES = 1 << 25  # the most that is worth sending at a time

_FEWEST_BYTES = 1 << 16  # that are worth pinning
_BYTES_PER_TASK = 1 << 22


class Staging:
    """Keeps the memory that it pins, since pinning takes longer than a copy. Large arrays go `step_bytes` at a time."""

    def __init__(self, gpu: Gpu, step_bytes: int = STEP_BYTES) -> None:
        self.gpu, self._step_bytes = gpu, min(step_bytes, STEP_BYTES)
        self._turns: list[tuple[Buffer, Callable[[], object]]] = [(NO_MEMORY, lambda: None)] * 2
        self._spare: dict[int, list[Buffer]] = defaultdict(list)  # for results, by size

    @contextmanager
    def turn(self, nbytes: int) -> Iterator[Buffer]:
        """Pinned memory for the work that the block enqueues. The host fills one buffer while the GPU reads another."""
        self._turns.reverse()
        buffer, wait = self._turns[0]
        wait()
        if len(buffer) < _pinned_size(nbytes):
            buffer = self.gpu.allocate_pinned(_pinned_size(nbytes))
        try:
            yield buffer[:nbytes]
        finally:
            self._turns[0] = buffer, self.gpu.mark()

    def send(self, target: Buffer, fill: Callable[[np.ndarray], object]) -> None:
        """Let `fill` write an array like the flat `target`, and enqueue its copy there."""
        with self.turn(target.nbytes) as buffer:
            fill(buffer.view(target.dtype).numpy())
            self.gpu.copy(target, buffer)

    def upload(self, target: Buffer, values: np.ndarray, dtype: npt.DTypeLike | None = None) -> None:
        """Enqueue the copy of a flat array of any size to the start of `target`, as its own type or as `dtype`."""
        target = target.view(dtype or values.dtype)
        for start, stop in bounded_ranges(len(values), self._step_bytes // target.dtype.itemsize):
            self.send(target[start:stop], partial(_copy, values=values[start:stop]))

    def fetch(self, out: np.ndarray, source: Buffer) -> None:
        """Copy bytes from the GPU into an array, and wait for them."""
        for start, stop in bounded_ranges(len(out), self._step_bytes):
            with self.turn(stop - start) as buffer:
                self.gpu.copy(buffer, source[start:stop])
                self.gpu.wait()
                _copy(out[start:stop], buffer.numpy())

    def for_results(self, dtype: npt.DTypeLike, *shape: int) -> Buffer:
        """Pinned memory that only the GPU writes. It is used again once every view of it is gone."""
        spare = self._spare[size := _pinned_size(math.prod(shape) * np.dtype(dtype).itemsize)]
        memory = spare.pop() if spare else self.gpu.allocate_pinned(size)
        return Buffer(memory.address, shape, _Loan(memory, spare), True, np.dtype(dtype))


class _Loan:
    def __init__(self, memory: Buffer, spare: list[Buffer]) -> None:
        self._memory, self._spare = memory, spare

    def __del__(self) -> None:
        self._spare.append(self._memory)


def _pinned_size(nbytes: int) -> int:
    return next_power_of_two(max(nbytes, _FEWEST_BYTES))


def _copy(out: np.ndarray, values: np.ndarray) -> None:
    parts = [slice(*bounds) for bounds in bounded_ranges(len(out), _BYTES_PER_TASK // out.itemsize)]
    parallel_map(lambda part: np.copyto(out[part], values[part]), parts)
