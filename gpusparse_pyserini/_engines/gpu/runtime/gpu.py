"""A GPU with one stream: all that the engine asks of a device."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from cuda.bindings import driver as cuda

from ...._util.devices import UnusableGpu, capability_of, driver_version
from ...._util.errors import GpuSparseError
from .buffer import Buffer, OutOfGpuMemory
from .cache import binaries
from .calls import Copy, KernelCall, Variant
from .compiler import Binary, Target
from .driver import call, empty_torchs_cache, primary_context, release_with

_MAPPED = cuda.CU_MEMHOSTALLOC_PORTABLE | cuda.CU_MEMHOSTALLOC_DEVICEMAP
_WITH_PRIORITIES = cuda.CUgraphInstantiate_flags.CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY


class _Kernel(NamedTuple):
    function: cuda.CUfunction
    threads: int
    shared_bytes: int


class _Handle:
    """Stands for something that the driver made, which is released when this is dropped."""


_loading = threading.Lock()
_loaded: dict[int, dict[Variant, _Kernel]] = {}  # by GPU. Like its context, they last as long as the process


class Gpu:
    """Work is enqueued on a stream of its own, and runs in order. Call its methods inside `with gpu`, from one thread.

    The block makes the GPU current and then restores the thread's own, so the program's other CUDA code sees no change.
    """

    def __init__(self, number: int) -> None:
        self._number, self._context, self.capability = number, primary_context(number), capability_of(number)
        self._kernels = _loaded.setdefault(number, {})
        with self:
            self._stream = call(cuda.cuStreamCreate, cuda.CUstream_flags.CU_STREAM_NON_BLOCKING)
        release_with(self, cuda.cuStreamDestroy, self._stream)

    def __str__(self) -> str:
        return f"cuda:{self._number}"

    def __enter__(self) -> Self:
        call(cuda.cuCtxPushCurrent, self._context)
        return self

    def __exit__(self, *exception: Any) -> None:
        cuda.cuCtxPopCurrent()

    def beside(self) -> "Gpu":
        """The same GPU with another stream, whose work overlaps this one's."""
        return Gpu(self._number)

    def free_bytes(self, wanted: int = 0) -> int:
        """The free memory. If that is less than `wanted`, torch first gives up what it holds without using."""
        free = cuda.cuMemGetInfo()[1] or 0
        return self.free_bytes() if free < wanted and empty_torchs_cache() else free

    def allocate(self, nbytes: int) -> Buffer:
        address = call(cuda.cuMemAlloc, max(1, nbytes))
        return Buffer(int(address), (nbytes,), self._owner(cuda.cuMemFree, address))

    def allocate_pinned(self, nbytes: int) -> Buffer:
        """Host memory that kernels can read and write, and that is copied three times as fast as other memory."""
        address = call(cuda.cuMemHostAlloc, max(1, nbytes), _MAPPED)
        return Buffer(int(address), (nbytes,), self._owner(cuda.cuMemFreeHost, address), is_on_host=True)

    def fill(self, buffer: Buffer, byte: int = 0) -> None:
        call(cuda.cuMemsetD8Async, buffer.address, byte, buffer.nbytes, self._stream)

    def copy(self, target: Buffer, source: Buffer) -> None:
        """Enqueue a `Copy`. A source in host memory that is not pinned is read before this returns."""
        assert source.nbytes <= target.nbytes
        copy = cuda.cuMemcpyHtoDAsync if source.is_on_host else cuda.cuMemcpyDtoHAsync
        call(copy, target.address, source.address, source.nbytes, self._stream)

    def load(self, calls: Sequence[KernelCall]) -> list[_Kernel]:
        """The kernels of some calls. Those that are not in the cache are compiled together, on several cores."""
        variants = [each.variant() for each in calls]
        if not all(map(self._kernels.__contains__, variants)):
            with _loading:
                missing = {key: each for key, each in zip(variants, calls, strict=True) if key not in self._kernels}
                for variant, binary in binaries(missing, Target(self.capability, driver_version()[0])).items():
                    self._kernels[variant] = _load(binary, missing[variant])
        return [self._kernels[variant] for variant in variants]

    def launch(self, *calls: KernelCall) -> None:
        for each, (function, threads, shared_bytes) in zip(calls, self.load(calls), strict=True):
            if all(each.grid):
                parameters = _parameter_table(each)
                call(
                    cuda.cuLaunchKernel,
                    function,
                    *each.grid,
                    1,
                    threads,
                    1,
                    1,
                    shared_bytes,
                    self._stream,
                    parameters,
                    0,
                )

    def graph(self, steps: Sequence[KernelCall | Copy]) -> Callable[[], object]:
        """A function that enqueues all of the steps with one call of the driver.

        It is built node by node. Capturing a stream would fail any other thread that synchronises the device meanwhile.
        """
        kernels = iter(self.load([step for step in steps if isinstance(step, KernelCall)]))
        graph, last = call(cuda.cuGraphCreate, 0), list[cuda.CUgraphNode]()
        try:
            for step in steps:
                if isinstance(step, Copy):
                    last = [call(cuda.cuGraphAddMemcpyNode, graph, last, len(last), _copy_node(step), self._context)]
                else:
                    parameters = _parameter_table(step)  # which must live until the driver has copied it
                    node = _kernel_node(step, next(kernels), parameters)
                    last = [call(cuda.cuGraphAddKernelNode, graph, last, len(last), node)]
                    if not step.gives_way:
                        _raise_priority(last[0])
            executable = call(cuda.cuGraphInstantiate, graph, _WITH_PRIORITIES)
        finally:
            cuda.cuGraphDestroy(graph)
        launch = partial(call, cuda.cuGraphLaunch, executable, self._stream)
        release_with(launch, lambda _buffers: cuda.cuGraphExecDestroy(executable), steps)
        return launch

    def mark(self) -> Callable[[], object]:
        """A function that waits for the work that has been enqueued so far."""
        event = call(cuda.cuEventCreate, cuda.CUevent_flags.CU_EVENT_DISABLE_TIMING)
        release_with(wait := partial(call, cuda.cuEventSynchronize, event), cuda.cuEventDestroy, event)
        call(cuda.cuEventRecord, event, self._stream)
        return wait

    def wait(self) -> None:
        call(cuda.cuStreamSynchronize, self._stream)

    def _owner(self, free: Callable[[Any], object], address: Any) -> _Handle:
        release_with(owner := _Handle(), self._free, free, address)
        return owner

    def _free(self, free: Callable[[Any], object], address: Any) -> None:
        """This runs on whichever thread drops the memory. After an error on the GPU, there is nothing to be done."""
        if not cuda.cuCtxPushCurrent(self._context)[0]:
            cuda.cuStreamSynchronize(self._stream)
            free(address)
            cuda.cuCtxPopCurrent()


def _load(binary: Binary, kernel_call: KernelCall) -> _Kernel:
    assert not (binary.shared_bytes and kernel_call.tile_bytes), "the tile would overlap Triton's own shared memory"
    try:
        module = call(cuda.cuModuleLoadData, binary.cubin)
    except OutOfGpuMemory:
        raise
    except GpuSparseError as error:
        version = ".".join(map(str, driver_version()))
        raise UnusableGpu(f"the driver, for CUDA {version}, cannot load Triton's code. {error} Update it.") from error
    function = call(cuda.cuModuleGetFunction, module, kernel_call.name.partition(".")[2].encode())
    shared_bytes = binary.shared_bytes or kernel_call.tile_bytes
    limit = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    call(cuda.cuFuncSetAttribute, function, limit, shared_bytes)
    return _Kernel(function, binary.threads, shared_bytes)


def _parameter_table(kernel_call: KernelCall) -> np.ndarray:
    """The address of each parameter, and then the parameters. Little-endian, so eight bytes serve an int32 too."""
    values = kernel_call.parameters()
    table = np.empty(2 * len(values), np.int64)
    first = table.__array_interface__["data"][0] + 8 * len(values)
    table[:] = [*range(first, first + 8 * len(values), 8), *values]
    return table


def _kernel_node(step: KernelCall, kernel: _Kernel, parameters: np.ndarray) -> cuda.CUDA_KERNEL_NODE_PARAMS:
    node = cuda.CUDA_KERNEL_NODE_PARAMS()
    node.func, node.blockDimX, node.sharedMemBytes = kernel
    node.gridDimX, node.gridDimY = step.grid
    node.gridDimZ = node.blockDimY = node.blockDimZ = 1
    node.kernelParams = parameters
    return node


def _raise_priority(node: cuda.CUgraphNode) -> None:
    value = cuda.CUkernelNodeAttrValue()
    value.priority = -1  # the default is 0, and less is sooner
    call(cuda.cuGraphKernelNodeSetAttribute, node, cuda.CUkernelNodeAttrID.CU_LAUNCH_ATTRIBUTE_PRIORITY, value)


def _copy_node(step: Copy) -> cuda.CUDA_MEMCPY3D:
    node, source, target = cuda.CUDA_MEMCPY3D(), step.source.address, step.target.address
    host, device = cuda.CUmemorytype.CU_MEMORYTYPE_HOST, cuda.CUmemorytype.CU_MEMORYTYPE_DEVICE
    if step.source.is_on_host:
        node.srcMemoryType, node.srcHost, node.dstMemoryType, node.dstDevice = host, source, device, target
    else:
        node.srcMemoryType, node.srcDevice, node.dstMemoryType, node.dstHost = device, source, host, target
    node.WidthInBytes = node.srcPitch = node.dstPitch = step.source.nbytes
    node.Height = node.srcHeight = node.dstHeight = node.Depth = 1
    return node
