"""What torch and Triton cannot do for us, with the driver's own calls: graphs, large tiles, quick copies, pinning.

torch builds graphs by capturing a stream. While that lasts, CUDA fails any thread of the program that synchronises
the device or draws random numbers, and the capture fails too. A graph that is built from nodes disturbs nothing.
"""

import ctypes
import weakref
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import triton

from ...._util.arrays import next_power_of_two
from ...._util.errors import GpuSparseError
from ..load.packing import LANES
from ..load.shard import host_tensor

_HOST_MEMORY, _DEVICE_MEMORY = 1, 2  # CUmemorytype
_OUT_OF_MEMORY = 2  # CUresult
_MAX_DYNAMIC_SHARED_BYTES = 8  # CUfunction_attribute
_PORTABLE_AND_MAPPED = 3  # flags of cuMemHostAlloc
_UNTIMED = 2  # a flag of cuEventCreate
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
        """Launch it on torch's current stream."""
        node, _values = _kernel_node(self)
        stream = c_void_p(current_stream(torch.cuda.current_device()))
        shape = (*node.grid, *node.block, node.shared_bytes)
        _call("cuLaunchKernel", c_void_p(node.function), *shape, stream, node.parameters, None)


class Copy(NamedTuple):
    """A copy between pinned host memory and the device, in either direction."""

    source: torch.Tensor
    target: torch.Tensor


class _KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS, version 1."""

    _fields_ = [
        ("function", c_void_p),
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared_bytes", c_uint),
        ("parameters", ctypes.POINTER(c_void_p)),
        ("extra", c_void_p),
    ]


class CudaGraph:
    """Steps that run one after another."""

    def __init__(self, steps: Sequence[Launch | Copy], device: torch.device) -> None:
        self._device = device
        self._steps = steps  # which keep their tensors and kernels alive
        self._context, self._executable, graph = _context_of(device), c_void_p(), c_void_p()
        _call("cuGraphCreate", byref(graph), 0)
        try:
            previous = c_void_p()
            for step in steps:
                node = c_void_p()
                place = (byref(node), graph, byref(previous) if previous else None, c_size_t(bool(previous)))
                if isinstance(step, Copy):
                    _call("cuGraphAddMemcpyNode", *place, _copy_node(step), self._context)
                else:
                    kernel, _values = _kernel_node(step)
                    _call("cuGraphAddKernelNode", *place, byref(kernel))
                previous = node
            _call("cuGraphInstantiateWithFlags", byref(self._executable), graph, c_uint64(0))
        finally:
            _driver().cuGraphDestroy(graph)
        weakref.finalize(self, _driver().cuGraphExecDestroy, self._executable).atexit = False

    def launch(self, wait: bool) -> None:
        """Enqueue the steps on torch's current stream, and perhaps wait for them."""
        _call("cuCtxSetCurrent", self._context)  # a new thread has none yet
        stream = current_stream(self._device.index)
        _call("cuGraphLaunch", self._executable, c_void_p(stream))
        if wait:
            wait_for_stream(stream)


class Uplink:
    """Small copies to the GPU through one pinned buffer. torch's own calls take several times as long."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._context, self._copied = device, _context_of(device), c_void_p()
        self._buffer, self._address = np.empty(0, np.int32), c_void_p()
        _call("cuEventCreate", byref(self._copied), _UNTIMED)
        weakref.finalize(self, _driver().cuEventDestroy_v2, self._copied).atexit = False

    def send(self, target: torch.Tensor, length: int, fill: Callable[[np.ndarray], object]) -> None:
        """Let `fill` write so many int32 values, and enqueue their copy to the start of `target`."""
        _call("cuCtxSetCurrent", self._context)  # a new thread has none yet
        _call("cuEventSynchronize", self._copied)
        if len(self._buffer) < length:
            self._buffer = host_tensor((next_power_of_two(length),), torch.int32, pinned=True).numpy()
            self._address = c_void_p(self._buffer.ctypes.data)
        fill(self._buffer)
        stream = c_void_p(current_stream(self._device.index))
        _call("cuMemcpyHtoDAsync_v2", c_uint64(target.data_ptr()), self._address, c_size_t(4 * length), stream)
        _call("cuEventRecord", self._copied, stream)


def current_stream(device_index: int) -> int:
    """The handle of torch's current stream."""
    return triton.runtime.driver.active.get_current_stream(device_index)


def wait_for_stream(stream: int) -> None:
    _call("cuStreamSynchronize", c_void_p(stream))


def _context_of(device: torch.device) -> c_void_p:
    """The context of a device, which must be the current one."""
    context = c_void_p()
    torch.cuda.current_stream(device).query()  # which gives a new thread its context
    _call("cuCtxGetCurrent", byref(context))
    return context


def _kernel_node(launch: Launch) -> tuple[_KernelNode, list[c_uint64]]:
    """A launch as the driver takes it, and the values of its parameters, which the caller must keep alive."""
    values = [c_uint64(value) for value in launch.parameters()]  # little-endian, so these serve as int32 too
    addresses = (c_void_p * len(values))(*map(ctypes.addressof, values))
    facts = launch.compiled.metadata
    if launch.tile_bytes:
        assert not facts.shared, "the tile would overlap Triton's own shared memory"
        _call("cuFuncSetAttribute", c_void_p(launch.compiled.function), _MAX_DYNAMIC_SHARED_BYTES, launch.tile_bytes)
    threads, shared = facts.num_warps * LANES, launch.tile_bytes or facts.shared
    return _KernelNode(launch.compiled.function, (*launch.grid, 1), (threads, 1, 1), shared, addresses), values


def _copy_node(copy: Copy) -> ctypes.Array:
    """CUDA_MEMCPY3D, whose fields all take eight bytes."""

    def side(tensor: torch.Tensor) -> list[int]:
        address = tensor.data_ptr()
        memory = [_DEVICE_MEMORY, 0, address] if tensor.is_cuda else [_HOST_MEMORY, address, 0]
        return [0, 0, 0, 0, *memory, 0, 0, tensor.nbytes, 1]  # x, y, z, level; memory; array, reserved, pitch, height

    fields = [*side(copy.source), *side(copy.target), copy.source.nbytes, 1, 1]  # then width, height and depth
    return (c_uint64 * len(fields))(*fields)


def pinned_bytes(count: int, device: torch.device) -> torch.Tensor:
    """Host memory that kernels can read. torch's own would be rounded up to a power of two, and never be freed."""
    if device.type != "cuda":
        return torch.empty(count, dtype=torch.uint8, device=device)
    address = c_void_p()
    torch.cuda.synchronize(device)  # which gives a new thread its context
    try:
        _call("cuMemHostAlloc", byref(address), c_size_t(count), _PORTABLE_AND_MAPPED)
    except torch.OutOfMemoryError:
        raise GpuSparseError(
            f"The documents' rows do not fit on {device}, and {count:,} bytes of host memory cannot be pinned for "
            "them. Free some of either, or use --device cpu."
        ) from None
    memory = (ctypes.c_uint8 * count).from_address(address.value or 0)
    weakref.finalize(memory, _driver().cuMemFreeHost, address).atexit = False
    return torch.frombuffer(memory, dtype=torch.uint8)


@cache
def _driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _call(function: str, *arguments: Any) -> None:
    if status := getattr(_driver(), function)(*arguments):
        kind = torch.OutOfMemoryError if status == _OUT_OF_MEMORY else RuntimeError
        raise kind(f"{function} failed with CUDA error {status}")
