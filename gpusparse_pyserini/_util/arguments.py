"""Checks of the numbers that callers pass."""

import math
import numbers
import operator
from typing import Any

from .errors import InputError


def check_positive(name: str, value: Any) -> int:
    try:
        number = int(value) if isinstance(value, float | str) else operator.index(value)
    except (TypeError, ValueError, OverflowError):
        number = 0
    if number < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return number


def check_number(name: str, value: Any) -> None:
    if not isinstance(value, numbers.Real) or math.isnan(value):
        raise InputError(f"{name} must be a number, not {value!r}.")
