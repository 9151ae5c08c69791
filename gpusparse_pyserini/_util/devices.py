"""Which GPUs the option `device` stands for, and whether they can be used. torch is imported only for a GPU."""

import ctypes
import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from .errors import GpuSparseError, InputError, brief_reason
from .threads import in_background

if TYPE_CHECKING:
    import torch

_log = logging.getLogger(__name__)

DEVICE_NAMES = re.compile(r"cpu|all|cuda(:\d+)?(,cuda(:\d+)?)*", re.ASCII)
_OLDEST_CAPABILITY = (7, 0)
_NO_DEVICE_STATUSES = (0, 34, 100)  # CUDA_SUCCESS, CUDA_ERROR_STUB_LIBRARY and CUDA_ERROR_NO_DEVICE
_SHARED_MEMORY_ATTRIBUTE = 81  # CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR


class UnusableGpu(GpuSparseError):
    """Its message says why, and what to do."""


class NoGpu(UnusableGpu):
    """There is none, which needs no explanation unless one was asked for."""


def named_gpus(device: Any) -> list["torch.device"]:
    """The GPUs that `device` names, where None names the current one. Raises UnusableGpu if torch cannot use them."""
    names = "cuda" if device is None else str(device).replace(" ", "")
    if names == "cpu":
        return []
    if "torch" in sys.modules:
        return _ask_torch(names)
    if not _gpu_count():  # torch would take seconds to say so
        raise _no_gpu()
    with _context_made_meanwhile(int(names.partition(",")[0][5:] or 0)):
        return _ask_torch(names)


def usable_gpus(device: Any, job: str, start: Callable[[], object] = lambda: None) -> list["torch.device"]:
    """`named_gpus`, after `start()`. If they cannot be used, that is an error only where the user asked for them."""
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
        raise _unseen_by_torch(torch.__version__, torch.version.cuda) if _gpu_count() else _no_gpu()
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
    """Why the driver lists none."""
    driver, reason = _driver(), ctypes.c_char_p()
    if driver is None or (status := driver.cuInit(0)) in _NO_DEVICE_STATUSES:
        return NoGpu("NVIDIA's driver is missing, or finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES.")
    driver.cuGetErrorString(status, ctypes.byref(reason))
    problem = (reason.value or b"").decode(errors="replace")
    return UnusableGpu(f"NVIDIA's driver cannot start (error {status}: {problem}). Check `nvidia-smi`.")


def _unseen_by_torch(torch_version: str, torch_cuda: str | None) -> UnusableGpu:
    """Why torch finds none of the GPUs that the driver lists."""
    if torch_cuda is None:
        return UnusableGpu(f"torch {torch_version} is built without CUDA. Install a CUDA build of it.")
    driver, version = _driver(), ctypes.c_int()
    assert driver is not None
    driver.cuDriverGetVersion(ctypes.byref(version))
    major, minor = divmod(version.value // 10, 100)
    if major >= int(torch_cuda.partition(".")[0]):
        return UnusableGpu(f"torch {torch_version} cannot start CUDA. Call `torch.cuda.init()` to see why.")
    return UnusableGpu(
        f"NVIDIA's driver is too old: it supports CUDA {major}.{minor}, and torch {torch_version} is built for "
        f"{torch_cuda}. Update the driver, or install a torch for CUDA {major}."
    )


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed. This starts nothing, so it is quick, and a fork may follow."""
    return _driver() is not None


def least_shared_memory() -> int:
    """The fewest bytes of shared memory that a multiprocessor of this machine's GPUs has, or 0 if it has none."""
    driver, size, sizes = _driver(), ctypes.c_int(), []
    for number in range(_gpu_count()):
        assert driver is not None
        driver.cuDeviceGetAttribute(ctypes.byref(size), _SHARED_MEMORY_ATTRIBUTE, number)
        sizes.append(size.value)
    return min(sizes, default=0)


def _gpu_count() -> int:
    driver, count = _driver(), ctypes.c_int()
    has_failed = driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if has_failed else count.value


@contextmanager
def _context_made_meanwhile(number: int) -> Iterator[None]:
    """Make a GPU's context on another thread, for torch to find ready. A failure is left for torch to report."""
    driver, context = _driver(), ctypes.c_void_p()
    assert driver is not None
    try:
        with in_background(lambda: driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), number)):
            yield
    finally:
        if context:
            driver.cuDevicePrimaryCtxRelease_v2(number)


@cache
def _driver() -> ctypes.CDLL | None:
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
