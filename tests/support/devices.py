"""The device on which tests run the GPU engine: a GPU if there is one, and otherwise Triton's interpreter."""

from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace

import numpy as np

from gpusparse_pyserini._engines.gpu.runtime.buffer import Buffer, OutOfGpuMemory
from gpusparse_pyserini._engines.gpu.runtime.calls import Constant, Copy
from gpusparse_pyserini._engines.gpu.runtime.compiler import kernel_named
from gpusparse_pyserini._engines.gpu.runtime.gpu import Gpu
from gpusparse_pyserini._util.devices import UnusableGpu, named_gpus

HAS_GPU = False
with suppress(UnusableGpu):
    HAS_GPU = bool(named_gpus(None))

_GARBAGE = 0x7F  # in new memory, so that a kernel cannot rely on zeros


class InterpretedGpu:
    """`Gpu` on host memory. Triton's interpreter runs each kernel at once, so there is never anything to wait for."""

    capability = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        pass

    def beside(self):
        return self

    def free_bytes(self, wanted=0):
        return 1 << 40

    def allocate(self, nbytes):
        return Buffer.of(np.full(nbytes, _GARBAGE, np.uint8))

    allocate_pinned = allocate

    def fill(self, buffer, byte=0):
        buffer.view(np.uint8).numpy()[:] = byte

    def copy(self, target, source):
        target.view(np.uint8).numpy()[: source.nbytes] = source.view(np.uint8).numpy()

    def load(self, calls):
        return [each.variant() for each in calls]  # which checks their types and alignment

    def launch(self, *calls):
        for each, variant in zip(calls, self.load(calls), strict=True):
            kernel_named(each.name)[each.grid](*map(_for_the_interpreter, each.arguments, variant.arguments))

    def graph(self, steps):
        runs = [partial(self.copy, *step) if isinstance(step, Copy) else partial(self.launch, step) for step in steps]
        return lambda: [run() for run in runs]

    def mark(self):
        return self.wait

    def wait(self):
        pass


def _for_the_interpreter(argument, type_name):
    import triton.language as tl

    if isinstance(argument, Buffer):
        return SimpleNamespace(data_ptr=lambda: argument.address, dtype=tl.str_to_ty(type_name, None).element_ty)
    return argument.value if isinstance(argument, Constant) else argument


def new_gpu():
    return Gpu(0) if HAS_GPU else InterpretedGpu()


def read(gpu, buffer):
    """A copy of a buffer, as an array."""
    array = np.empty(buffer.shape, buffer.dtype)
    with gpu:
        gpu.copy(Buffer.of(array), buffer)
        gpu.wait()
    return array


def free_bytes():
    with Gpu(0) as gpu:
        return gpu.free_bytes()


@contextmanager
def gpu_memory_taken(leaving=0):
    """Hold all of the GPU's memory but about `leaving` bytes, as another program might."""
    with Gpu(0) as gpu:
        spared, held = gpu.allocate(leaving), []
        for bits in range(37, 20, -1):
            with suppress(OutOfGpuMemory):
                while True:
                    held.append(gpu.allocate(1 << bits))
        del spared
    try:
        yield
    finally:
        held.clear()
