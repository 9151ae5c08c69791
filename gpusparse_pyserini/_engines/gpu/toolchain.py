"""Triton builds small C modules as it starts and as it first launches a kernel. This explains a failure to."""

import subprocess

from ..._util.devices import UnusableGpu
from ..._util.errors import brief_reason

BUILD_ERRORS = (RuntimeError, subprocess.CalledProcessError, FileNotFoundError)


def start_triton() -> None:
    """Raises UnusableGpu if Triton is missing, or cannot build its driver."""
    try:
        import triton
    except ImportError as error:
        raise UnusableGpu(f"Triton cannot be imported: {brief_reason(error)}. Run `pip install triton`.") from error
    try:
        triton.runtime.driver.active.get_current_device()
    except BUILD_ERRORS as error:
        explain_build_error(error)
        raise


def explain_build_error(error: Exception) -> None:
    """Raise UnusableGpu if one of BUILD_ERRORS came from the C compiler."""
    if not isinstance(error, RuntimeError) or "C compiler" in str(error):
        raise UnusableGpu(
            "Triton needs a C compiler and Python.h, and it failed to build its C code. "
            "Install gcc and Python's headers (python3-dev on Debian), or set CC."
        ) from error
