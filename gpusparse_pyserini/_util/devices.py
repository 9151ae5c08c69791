"""Which GPUs the option `device` stands for, and whether they can be used.

cuda-bindings is imported only where NVIDIA's driver is installed, and torch only where that lists a GPU.
"""

import ctypes
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .errors import GpuSparseError, InputError, brief_reason
from .threads import in_background

if TYPE_CHECKING:
    import torch

_log = logging.getLogger(__name__)

DEVICE_NAMES = re.compile(r"cpu|all|cuda(:\d+)?(,cuda(:\d+)?)*", re.ASCII)
_OLDEST_CAPABILITY = (7, 0)
_OLDEST_DRIVER = (12, 0)  # the CUDA version from which cuda-bindings can call a driver
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE


class UnusableGpu(GpuSparseError):
    """A GPU cannot be used. The message says why, and what to do."""


class NoGpu(UnusableGpu):
    """The machine has no GPU, which needs no explanation unless the user asked for one."""


def named_gpus(device: Any) -> list["torch.device"]:
    """The GPUs that `device` names, where None names the current one. Raises UnusableGpu if torch cannot use them."""
    names = "cuda" if device is None else str(device).replace(" ", "")
    if names == "cpu":
        return []
    if "torch" in sys.modules or _has_old_driver():
        return _ask_torch(names)
    if not _gpu_count():  # torch would take seconds to say so
        raise _no_gpu()
    with _context_made_meanwhile(int(names.partition(",")[0][5:] or 0)):
        return _ask_torch(names)


def usable_gpus(device: Any, job: str, start: Callable[[], object] = lambda: None) -> list["torch.device"]:
    """Find `named_gpus` and call `start`. An unusable GPU is an error if the user asked for it, or else a warning."""
    try:
        if gpus := named_gpus(device):
            start()
    except UnusableGpu as error:
        if device is not None:
            names = str(device).replace(" ", "")
            raise GpuSparseError(f"The device {names} was asked for, but {error} Or use the device cpu.") from error
        _log.warning(
            f"No GPU found, so the {job} runs on the CPU."
            if isinstance(error, NoGpu)
            else f"The {job} runs on the CPU, since {error}"
        )
        return []
    return gpus


def _ask_torch(names: str) -> list["torch.device"]:
    import torch

    if not torch.cuda.is_available():
        if _gpu_count() or _has_old_driver():
            raise _unseen_by_torch(torch.__version__, torch.version.cuda)
        raise _no_gpu()
    if torch.version.hip is not None:
        raise UnusableGpu("torch has an AMD GPU, and only NVIDIA's are supported.")
    with _starting_cuda():
        present, current = torch.cuda.device_count(), torch.cuda.current_device()
    numbers = range(present) if names == "all" else [int(name[5:] or current) for name in names.split(",")]
    if max(numbers) >= present:
        raise InputError(f"There is no cuda:{max(numbers)}. Give a device from cuda:0 to cuda:{present - 1}.")
    for number in numbers:
        with _starting_cuda():
            capability = torch.cuda.get_device_capability(number)
        if capability < _OLDEST_CAPABILITY:
            raise UnusableGpu(
                f"cuda:{number} has compute capability {capability[0]}.{capability[1]}, and 7.0 is needed."
            )
        with _starting_cuda():
            torch.zeros(1, device=torch.device("cuda", number))  # a GPU may be listed, yet busy or unknown to torch
    return [torch.device("cuda", number) for number in numbers]


def _no_gpu() -> UnusableGpu:
    """The error that says why the driver lists no GPU."""
    if cuda := _cuda():
        (status,), statuses = cuda.cuInit(0), cuda.CUresult
        if status not in (statuses.CUDA_SUCCESS, statuses.CUDA_ERROR_STUB_LIBRARY, statuses.CUDA_ERROR_NO_DEVICE):
            problem = (cuda.cuGetErrorString(status)[1] or b"").decode(errors="replace")
            return UnusableGpu(f"NVIDIA's driver cannot start (error {int(status)}: {problem}). Check `nvidia-smi`.")
    return NoGpu("NVIDIA's driver is missing, or finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")


def _unseen_by_torch(torch_version: str, torch_cuda: str | None) -> UnusableGpu:
    """The error that says why torch finds no GPU, although a driver is installed."""
    if torch_cuda is None:
        return UnusableGpu(f"torch {torch_version} is built without CUDA. Install a CUDA build of it.")
    major, minor = _driver_version()
    if major >= int(torch_cuda.partition(".")[0]):
        return UnusableGpu(f"torch {torch_version} cannot start CUDA. Call `torch.cuda.init()` to see why.")
    return UnusableGpu(
        f"NVIDIA's driver is too old: it supports CUDA {major}.{minor}, and torch {torch_version} is built for "
        f"{torch_cuda}. Update the driver, or install a torch for CUDA {major}."
    )


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed. This starts nothing, so it is quick, and a fork may follow."""
    return _library() is not None


def least_shared_memory() -> int:
    """The fewest bytes of shared memory that a multiprocessor of this machine's GPUs has, or 0 if it has none."""
    if not (cuda := _cuda()):
        return 0
    attribute = cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR
    return min((cuda.cuDeviceGetAttribute(attribute, number)[1] or 0 for number in range(_gpu_count())), default=0)


def _gpu_count() -> int:
    cuda = _cuda()
    return 0 if not cuda or cuda.cuInit(0)[0] else cuda.cuDeviceGetCount()[1] or 0


@contextmanager
def _context_made_meanwhile(number: int) -> Iterator[None]:
    """Make a GPU's context on another thread, for torch to find ready. A failure is left for torch to report."""
    from cuda.bindings import driver as cuda

    with in_background(lambda: cuda.cuDevicePrimaryCtxRetain(number)[0]) as status:
        try:
            yield
        finally:
            if status.result() == cuda.CUresult.CUDA_SUCCESS:
                cuda.cuDevicePrimaryCtxRelease(number)


def _cuda() -> ModuleType | None:
    """NVIDIA's driver API, or None if the driver is missing, a stub or too old. Its functions return a status first."""
    if _driver_version() < _OLDEST_DRIVER:
        return None
    from cuda.bindings import driver

    return driver


def _has_old_driver() -> bool:
    """Whether there may be a GPU behind a driver that is too old for cuda-bindings to ask."""
    library = _library()
    return library is not None and (0, 0) < _driver_version() < _OLDEST_DRIVER and library.cuInit(0) != _NO_DEVICE


def _driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports, or (0, 0) if the driver is missing or a stub.

    cuda-bindings cannot ask this of a stub or of a driver for CUDA 11, and takes 70 ms to import.
    """
    library, version = _library(), ctypes.c_int()
    if library is None or library.cuDriverGetVersion(ctypes.byref(version)):
        return 0, 0
    return divmod(version.value // 10, 100)


@cache
def _library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None


@contextmanager
def _starting_cuda() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, AssertionError) as error:
        raise UnusableGpu(f"CUDA cannot start: {brief_reason(error)}.") from error
