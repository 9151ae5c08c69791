"""Calls to NVIDIA's driver, and the life of what they create."""

import os
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

from cuda.bindings import driver as cuda

from ...._util.devices import UnusableGpu, describe_status, started_torch
from ...._util.errors import GpuSparseError
from .buffer import OutOfGpuMemory


def call(function: Callable[..., tuple], *arguments: Any) -> Any:
    """Call one of the driver's functions, and return its last result. Raises an error if it fails."""
    result = function(*arguments)
    if result[0]:
        if result[0] == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY and empty_torchs_cache():
            result = function(*arguments)
        if status := result[0]:
            kind = OutOfGpuMemory if status == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY else GpuSparseError
            raise kind(f"{function.__name__} failed on the GPU ({describe_status(status)}).")
    return result[-1]


def empty_torchs_cache() -> bool:
    """In a training program, torch may hold all free memory. Returns whether there was a torch to ask."""
    if torch_cuda := started_torch():
        torch_cuda.empty_cache()
    return torch_cuda is not None


@cache
def primary_context(number: int) -> cuda.CUcontext:
    """The context of a GPU that torch and other libraries use too. It is kept until the process ends."""
    status, context = cuda.cuDevicePrimaryCtxRetain(number)
    if status:
        raise UnusableGpu(f"cuda:{number} cannot start ({describe_status(status)}). See who uses it in `nvidia-smi`.")
    return context


def release_with(owner: object, release: Callable[..., object], *arguments: Any) -> None:
    """Call `release` once `owner` is gone, unless the process is ending, or is a fork, which owns nothing."""
    process = os.getpid()
    weakref.finalize(owner, lambda: os.getpid() == process and release(*arguments)).atexit = False
