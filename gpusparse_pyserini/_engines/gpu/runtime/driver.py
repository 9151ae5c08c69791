"""What torch and Triton cannot do for us, with the driver's own calls: graphs, large tiles, quick copies, pinning.

torch builds graphs by capturing a stream. While that lasts, CUDA fails any thread of the program that synchronises
the device or draws random numbers, and the capture fails too. A graph that is built from nodes disturbs nothing.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import triton
from cuda.bindings import driver as cuda

from ...._util.arrays import next_power_of_two
from ...._util.errors import GpuSparseError
from ..load.shard import host_tensor

_SCRATCH_PARAMETERS = 2  # pointers that Triton appends to a kernel's own, and that ours never use


class Launch(NamedTuple):
    """One call of a Triton kernel."""

    compiled: Any  # what the call returned
    grid: tuple[int, int]
    arguments: tuple[Any, ...]  # all of them, in order
    tile_bytes: int = 0  # of dynamic shared memory, for a kernel in which Triton uses none

    def parameters(self) -> list[int]:
        """The addresses and integers that the machine code takes. Constants are compiled into it."""
        typed = zip(self.arguments, self.compiled.src.signature.values(), strict=True)
        passed = [value for value, kind in typed if kind != "constexpr"]
        own = [value.data_ptr() if isinstance(value, torch.Tensor) else int(value) for value in passed]
        return own + [0] * _SCRATCH_PARAMETERS

    def enqueue(self) -> None:
        """Launch the kernel on torch's current stream."""
        stream = current_stream(torch.cuda.current_device())
        call(cuda.cuLaunchKernel, self.compiled.function, *self._prepare(), stream, self._typed_parameters(), 0)

    def node(self) -> cuda.CUDA_KERNEL_NODE_PARAMS:
        node = cuda.CUDA_KERNEL_NODE_PARAMS()
        node.func, node.kernelParams = self.compiled.function, self._typed_parameters()
        node.gridDimX, node.gridDimY, node.gridDimZ, *block, node.sharedMemBytes = self._prepare()
        node.blockDimX, node.blockDimY, node.blockDimZ = block
        return node

    def _prepare(self) -> tuple[int, ...]:
        """Allow the kernel its shared memory. Returns the grid's sizes, the block's, and the bytes of that memory."""
        metadata = self.compiled.metadata
        if self.tile_bytes:
            assert not metadata.shared, "the tile would overlap Triton's own shared memory"
            limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            call(cuda.cuFuncSetAttribute, self.compiled.function, limit, self.tile_bytes)
        return *self.grid, 1, metadata.num_warps * metadata.warp_size, 1, 1, self.tile_bytes or metadata.shared

    def _typed_parameters(self) -> tuple[tuple, tuple]:
        values = tuple(self.parameters())
        return values, (ctypes.c_void_p,) * len(values)  # little-endian, so eight bytes serve for an int32 too


class Copy(NamedTuple):
    """A copy between pinned host memory and the device, in either direction."""

    source: torch.Tensor
    target: torch.Tensor

    def node(self) -> cuda.CUDA_MEMCPY3D:
        node, source, target = cuda.CUDA_MEMCPY3D(), self.source.data_ptr(), self.target.data_ptr()
        host, device = cuda.CUmemorytype.CU_MEMORYTYPE_HOST, cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE
        if self.source.is_cuda:
            node.srcMemoryType, node.srcDevice, node.dstMemoryType, node.dstHost = device, source, host, target
        else:
            node.srcMemoryType, node.srcHost, node.dstMemoryType, node.dstDevice = host, source, device, target
        node.WidthInBytes = node.srcPitch = node.dstPitch = self.source.nbytes
        node.Height = node.srcHeight = node.dstHeight = node.Depth = 1
        return node


class CudaGraph:
    """Steps that run one after another."""

    def __init__(self, steps: Sequence[Launch | Copy], device: torch.device) -> None:
        self._device = device
        self._steps = steps  # which keep their tensors and kernels alive
        self._context, graph = context_of(device), call(cuda.cuGraphCreate, 0)
        try:
            previous: list[cuda.CUgraphNode] = []
            for step in steps:
                arguments = (graph, previous, len(previous), step.node())
                if isinstance(step, Copy):
                    previous = [call(cuda.cuGraphAddMemcpyNode, *arguments, self._context)]
                else:
                    previous = [call(cuda.cuGraphAddKernelNode, *arguments)]
            self._executable = call(cuda.cuGraphInstantiateWithFlags, graph, 0)
        finally:
            cuda.cuGraphDestroy(graph)
        weakref.finalize(self, cuda.cuGraphExecDestroy, self._executable).atexit = False

    def launch(self, wait: bool) -> None:
        """Enqueue the steps on torch's current stream, and perhaps wait for them."""
        call(cuda.cuCtxSetCurrent, self._context)  # a new thread has none yet
        stream = current_stream(self._device.index)
        call(cuda.cuGraphLaunch, self._executable, stream)
        if wait:
            wait_for_stream(stream)


class Uplink:
    """Small copies to the GPU through one pinned buffer. torch's own calls take several times as long."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._context = device, context_of(device)
        self._buffer, self._address = np.empty(0, np.int32), 0
        self._copied = call(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        weakref.finalize(self, cuda.cuEventDestroy, self._copied).atexit = False

    def send(self, target: torch.Tensor, length: int, fill: Callable[[np.ndarray], object]) -> None:
        """Let `fill` write so many int32 values, and enqueue their copy to the start of `target`."""
        call(cuda.cuCtxSetCurrent, self._context)  # a new thread has none yet
        call(cuda.cuEventSynchronize, self._copied)
        if len(self._buffer) < length:
            self._buffer = host_tensor((next_power_of_two(length),), torch.int32, pinned=True).numpy()
            self._address = self._buffer.ctypes.data
        fill(self._buffer)
        stream = current_stream(self._device.index)
        call(cuda.cuMemcpyHtoDAsync, target.data_ptr(), self._address, 4 * length, stream)
        call(cuda.cuEventRecord, self._copied, stream)


def current_stream(device_index: int) -> int:
    """The handle of torch's current stream."""
    return triton.runtime.driver.active.get_current_stream(device_index)


def wait_for_stream(stream: int) -> None:
    call(cuda.cuStreamSynchronize, stream)


def context_of(device: torch.device) -> cuda.CUcontext:
    """The context of a device, which must be the current one."""
    torch.cuda.current_stream(device).query()  # which gives a new thread its context
    return call(cuda.cuCtxGetCurrent)


def pinned_bytes(count: int, device: torch.device) -> torch.Tensor:
    """Host memory that kernels can read. torch's own would be rounded up to a power of two, and never be freed."""
    if device.type != "cuda":
        return torch.empty(count, dtype=torch.uint8, device=device)
    torch.cuda.synchronize(device)  # which gives a new thread its context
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


def call(function: Callable[..., tuple], *arguments: Any) -> Any:
    """Call one of the driver's functions, and return its result if it has one. Raises an error if it fails."""
    result = function(*arguments)
    if status := result[0]:
        kind = torch.OutOfMemoryError if status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{function.__name__} failed with CUDA error {int(status)}")
    return result[-1]
