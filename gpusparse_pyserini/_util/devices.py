"""Which GPUs the option `device` stands for, and why one cannot be used."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from .errors import GpuSparseError, InputError

_log = logging.getLogger(__name__)

DEVICE_NAMES = re.compile(r"cpu|all|cuda(:\d+)?(,cuda(:\d+)?)*", re.ASCII)
_OLDEST_CAPABILITY = 70


class UnusableGpu(GpuSparseError):
    """A GPU cannot be used. The message says why, and what to do."""


class NoGpu(UnusableGpu):
    """The machine has no GPU, which needs no explanation unless the user asked for one."""

    def __str__(self) -> str:
        return "NVIDIA's driver is missing, or finds no GPU. Check `nvidia-smi` and CUDA_VISIBLE_DEVICES."


def named_gpus(device: Any) -> list[int]:
    """The numbers of the GPUs that `device` names. None names the first, or the current one if torch has started."""
    names = "cuda" if device is None else str(device).replace(" ", "")
    if names == "cpu":
        return []
    present, current = _gpu_count(), torch_cuda.current_device() if (torch_cuda := started_torch()) else 0
    numbers = list(range(present)) if names == "all" else [int(name[5:] or current) for name in names.split(",")]
    if max(numbers) >= present:
        raise InputError(f"There is no cuda:{max(numbers)}. Give a device from cuda:0 to cuda:{present - 1}.")
    for number in numbers:
        if (capability := capability_of(number)) < _OLDEST_CAPABILITY:
            raise UnusableGpu(f"cuda:{number} has compute capability {capability / 10}, and 7.0 is needed.")
    return numbers


@contextmanager
def unless_unusable(device: Any, job: str) -> Iterator[None]:
    """If the block finds a GPU unusable, that is an error if the user asked for it. Otherwise it is a warning."""
    try:
        yield
    except UnusableGpu as error:
        if device is not None:
            names = str(device).replace(" ", "")
            raise GpuSparseError(f"The device {names} was asked for, but {error} Or use the device cpu.") from error
        _log.warning(
            f"No GPU found, so the {job} runs on the CPU."
            if isinstance(error, NoGpu)
            else f"The {job} runs on the CPU, since {error}"
        )


def started_torch() -> ModuleType | None:
    """`torch.cuda`, if the program has started CUDA through it."""
    torch_cuda: Any = sys.modules.get("torch.cuda")
    return torch_cuda if getattr(torch_cuda, "is_initialized", bool)() else None  # a thread may be importing it


def capability_of(number: int) -> int:
    """A GPU's compute capability, as 90 for 9.0."""
    return 10 * _attribute(number, "COMPUTE_CAPABILITY_MAJOR") + _attribute(number, "COMPUTE_CAPABILITY_MINOR")


def least_shared_memory() -> int:
    """The fewest bytes of shared memory that a multiprocessor of this machine's GPUs has, or 0 if it has none."""
    with suppress(UnusableGpu):
        return min(_attribute(number, "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR") for number in range(_gpu_count()))
    return 0


def driver_version() -> tuple[int, int]:
    """The newest CUDA that the driver supports."""
    return divmod(_started_driver().cuDriverGetVersion()[1] // 10, 100)


def describe_status(status: Any) -> str:
    """One of the driver's errors, by its number and the driver's own words."""
    from cuda.bindings import driver as cuda

    return f"error {int(status)}: {(cuda.cuGetErrorString(status)[1] or b'unknown').decode(errors='replace')}"


def _gpu_count() -> int:
    if not (count := _started_driver().cuDeviceGetCount()[1]):
        raise NoGpu
    return count


def _attribute(number: int, name: str) -> int:
    cuda = _started_driver()
    return cuda.cuDeviceGetAttribute(getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}"), number)[1]


def _started_driver() -> ModuleType:
    """NVIDIA's driver API, whose functions return a status first. Raises UnusableGpu if it cannot start."""
    try:
        from cuda.bindings import driver as cuda

        (status,), statuses = cuda.cuInit(0), cuda.CUresult
    except ImportError as error:
        raise (
            NoGpu() if sys.platform != "linux" else UnusableGpu(f"{error}. Run `pip install cuda-bindings`.")
        ) from error
    except RuntimeError as error:  # the library is missing, is a stub, or lacks the function that CUDA 12 added
        if "cuGetProcAddress_v2" in str(error):
            raise UnusableGpu("NVIDIA's driver is too old: CUDA 12 is needed. Update it to 525 or newer.") from error
        raise NoGpu from error
    if status in (statuses.CUDA_ERROR_STUB_LIBRARY, statuses.CUDA_ERROR_NO_DEVICE):
        raise NoGpu
    if status == statuses.CUDA_ERROR_NOT_INITIALIZED:
        raise UnusableGpu("CUDA cannot start in a fork of a process that used it. Use multiprocessing's spawn method.")
    if status:
        raise UnusableGpu(f"NVIDIA's driver cannot start ({describe_status(status)}). Check `nvidia-smi`.")
    return cuda
