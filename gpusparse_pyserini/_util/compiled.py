"""Decorators for the loops that numba compiles to machine code."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Compile a function on its first call. It runs without the GIL and without bounds checks."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(function, cache=True, **options)
    except RuntimeError:  # nowhere to write the cache
        return numba.njit(function, **options)


def usable_when_compiled(function: Function) -> Function:
    """Let compiled loops call a function that stays plain Python for all other callers."""
    return register_jitable(error_model="numpy")(function)
