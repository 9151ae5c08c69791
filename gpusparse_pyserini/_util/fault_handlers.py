"""Keeping the process's handlers of memory and arithmetic faults, which Python's `signal` cannot see."""

import ctypes
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_SIGACTION_BYTES = 512  # more than C's `struct sigaction` takes anywhere


@contextmanager
def keeping_fault_handlers() -> Iterator[None]:
    """Undo what the block does to them. A JVM causes such faults on purpose, and dies without its own handlers."""
    sigaction = ctypes.CDLL(None).sigaction
    saved = {number: ctypes.create_string_buffer(_SIGACTION_BYTES) for number in _FAULTS}
    for number, action in saved.items():
        sigaction(number, None, action)
    try:
        yield
    finally:
        for number, action in saved.items():
            sigaction(number, action, None)
