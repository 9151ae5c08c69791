"""Triton builds small C modules as it starts and as it first launches a kernel. This explains a failure to."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager

from ..._util.devices import UnusableGpu
from ..._util.errors import brief_reason


def start_triton() -> None:
    """Raises UnusableGpu if Triton is missing, or cannot build its driver."""
    try:
        import triton
    except ImportError as error:
        raise UnusableGpu(f"Triton cannot be imported: {brief_reason(error)}. Run `pip install triton`.") from error
    with compiler_errors():
        triton.runtime.driver.active.get_current_device()


@contextmanager
def compiler_errors() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, subprocess.CalledProcessError, FileNotFoundError) as error:
        if isinstance(error, RuntimeError) and "C compiler" not in str(error):
            raise
        raise UnusableGpu(
            f"Triton needs a C compiler and Python.h, and its build failed: {brief_reason(error)[-200:]}. "
            "Install gcc and Python's headers (python3-dev on Debian), or set CC."
        ) from error
