"""Starting Triton, and compiling and launching kernels. Triton builds small C modules for both, which can fail."""

import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ...._util.devices import UnusableGpu
from ...._util.errors import brief_reason
from ...._util.threads import side_by_side

if TYPE_CHECKING:
    from .driver import Launch

KERNEL_OPTIONS = {"enable_fp_fusion": False}  # a fused multiply-add would round differently from Lucene

_BUILD_ERRORS = (RuntimeError, subprocess.CalledProcessError, FileNotFoundError)
_preparing = threading.Lock()  # without it, each thread would hash Triton's files again


class KernelCall(NamedTuple):
    kernel: Any
    grid: tuple[int, int]
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    tile_bytes: int = 0  # of shared memory, which Triton does not know of

    def launch(self) -> None:
        """Enqueue the kernel."""
        if self.tile_bytes:
            self.load().enqueue()
        else:
            self._call(self.grid)

    def load(self) -> "Launch":
        """Compile the kernel for the current GPU, or fetch it from Triton's cache. An empty grid runs nothing."""
        from .driver import Launch

        return Launch(self._call((0, 0)), self.grid, self.arguments, self.tile_bytes)

    def _call(self, grid: tuple[int, int]) -> Any:
        try:
            return self.kernel[grid](*self.arguments, **KERNEL_OPTIONS, **self.options)
        except _BUILD_ERRORS as error:
            _explain_build_error(error)
            raise


def load_side_by_side(calls: Sequence[KernelCall], device: Any) -> list["Launch"]:
    """Load kernels for a GPU, compiling them on several threads. Returns nothing for Triton's interpreter."""
    from .device import on_device

    def load(call: KernelCall) -> "Launch":
        with on_device(device):
            return call.load()

    def variant(call: KernelCall) -> tuple:
        typed = zip(call.arguments, call.kernel.params, strict=True)
        return call.kernel, *(argument for argument, parameter in typed if parameter.is_constexpr)

    if device.type != "cuda":
        return []
    prepare_triton()
    side_by_side(load, list({variant(call): call for call in calls}.values()))
    return list(map(load, calls))


def prepare_triton() -> None:
    """Let Triton hash its own files, which it does before its first kernel. That needs neither torch nor the GIL."""
    with _preparing, suppress(ImportError):  # `start_triton` reports a missing Triton
        from triton.runtime.cache import triton_key

        triton_key()


def start_triton() -> None:
    """Start Triton. Raises UnusableGpu if it is missing, or cannot build its driver."""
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
