"""CUDA graphs, and launches with dynamic shared memory, through NVIDIA's driver API.

torch builds a graph by capturing a stream. During a capture, CUDA fails any other thread that synchronises the device
or draws random numbers, and the capture fails too. So graphs are built here node by node, which disturbs no thread.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from cuda.bindings import driver as cuda

from .device import current_stream

_SCRATCH_PARAMETERS = 2  # pointers that Triton appends to a kernel's own, and that ours never use


class Launch(NamedTuple):
    """One call of a Triton kernel."""

    compiled: Any  # Triton's CompiledKernel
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
    """Launches and copies that run one after another, and are enqueued with one call."""

    def __init__(self, steps: Sequence[Launch | Copy], device: torch.device) -> None:
        self._device = device
        self._steps = steps  # to keep their tensors and kernels alive
        self._context, graph = context_of(device), call(cuda.cuGraphCreate, 0)
        try:
            previous: list[cuda.CUgraphNode] = []
            for step in steps:
                arguments = (graph, previous, len(previous), step.node())
                if isinstance(step, Copy):
                    previous = [call(cuda.cuGraphAddMemcpyNode, *arguments, self._context)]
                else:
                    previous = [call(cuda.cuGraphAddKernelNode, *arguments)]
            self._executable = call(cuda.cuGraphInstantiate, graph, 0)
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


def wait_for_stream(stream: int) -> None:
    call(cuda.cuStreamSynchronize, stream)


def context_of(device: torch.device) -> cuda.CUcontext:
    """The context of a device, which must be the current one."""
    torch.cuda.current_stream(device).query()  # this gives a new thread its context
    return call(cuda.cuCtxGetCurrent)


def call(function: Callable[..., tuple], *arguments: Any) -> Any:
    """Call one of the driver's functions, and return its result if it has one. Raises an error if it fails."""
    result = function(*arguments)
    if status := result[0]:
        kind = torch.OutOfMemoryError if status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY else RuntimeError
        raise kind(f"{function.__name__} failed with CUDA error {int(status)}")
    return result[-1]
