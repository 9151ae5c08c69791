"""Starting Triton, and compiling and launching kernels. It builds small C modules for both, which can fail."""

import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from ..._util.devices import UnusableGpu
from ..._util.errors import brief_reason
from ..._util.threads import side_by_side

KERNEL_OPTIONS = {"enable_fp_fusion": False}  # a fused multiply-add would round differently from Lucene

_BUILD_ERRORS = (RuntimeError, subprocess.CalledProcessError, FileNotFoundError)
_preparing = threading.Lock()  # or each thread would hash the files again


class KernelCall(NamedTuple):
    kernel: Any
    grid: tuple[int, int]
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    def launch(self) -> Any:
        """Enqueue the kernel, and return its compiled form."""
        try:
            return self.kernel[self.grid](*self.arguments, **KERNEL_OPTIONS, **self.options)
        except _BUILD_ERRORS as error:
            _explain_build_error(error)
            raise


def compile_side_by_side(calls: Sequence[KernelCall], device: Any) -> None:
    """Compile and load kernels for a GPU, or fetch them from Triton's cache. An empty grid runs nothing."""
    import torch

    def compile_one(call: KernelCall) -> None:
        with torch.cuda.device(device):
            call._replace(grid=(0, 0)).launch()

    if device.type == "cuda":
        prepare_triton()
        side_by_side(compile_one, calls)


def prepare_triton() -> None:
    """Let Triton hash its own files, which it does before its first kernel. That needs neither torch nor the GIL."""
    with _preparing, suppress(ImportError):  # `start_triton` explains it
        from triton.runtime.cache import triton_key

        triton_key()


def start_triton() -> None:
    """Raises UnusableGpu if Triton is missing, or cannot build its driver."""
    try:
        import triton
    except ImportError as error:
        raise UnusableGpu(f"Triton cannot be imported: {brief_reason(error)}. Run `pip install triton`.") from error
    try:
        triton.runtime.driver.active.get_current_device()
    except _BUILD_ERRORS as error:
        _explain_build_error(error)
        raise


def _explain_build_error(error: Exception) -> None:
    """Raise UnusableGpu if one of _BUILD_ERRORS came from the C compiler."""
    if not isinstance(error, RuntimeError) or "C compiler" in str(error):
        raise UnusableGpu(
            "Triton needs a C compiler and Python.h, and it failed to build its C code. "
            "Install gcc and Python's headers (python3-dev on Debian), or set CC."
        ) from error
