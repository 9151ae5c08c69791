"""The kinds of number that callers may pass, and the check of an argument against its kind."""

import math
import numbers
import operator
import sys
from contextlib import suppress
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from .errors import InputError

Number = Annotated[float, Meta(description="a number")]
Count = Annotated[int, Meta(ge=0, description="a whole number of at least 0")]
Positive = Annotated[int, Meta(ge=1, description="a whole number of at least 1")]
Share = Annotated[float, Meta(ge=0, le=1, description="a number from 0 to 1")]
Coefficient = Annotated[float, Meta(ge=0, lt=2**24, description="a number of at least 0 and below 2**24")]
Parameter = Annotated[float, Meta(ge=0, le=1e38, description="a number from 0 to 1e38")]  # which fits a float32
Scale = Annotated[float, Meta(gt=0, le=sys.float_info.max, description="a number above 0, such as 100")]


def checked(name: str, value: Any, kind: Any) -> Any:
    """Return `value` as a Python number if it is of one of the kinds above. Otherwise raise an error about `name`."""
    try:
        return msgspec.convert(_as_builtin(value), kind)
    except (TypeError, msgspec.ValidationError):
        raise InputError(f"{name} must be {kind.__metadata__[0].description}, not {value!r}.") from None


def checked_positive(name: str, value: Any) -> int:
    """`checked` for a `Positive`, which may also come as a whole float or as a string."""
    if type(value) is int and value > 0:  # as nearly always, in a call that may take only 100 microseconds
        return value
    with suppress(ValueError, OverflowError):
        if isinstance(value, float | str) and 0 < int(value) == float(value):
            return int(value)
    return checked(name, value, Positive)


def checked_float(name: str, value: Any, kind: Any) -> float:
    """`checked`, after `float()` has read a string, as Pyserini's does for k1, b, mu and boosts."""
    with suppress(ValueError):
        value = float(value) if isinstance(value, str) else value
    return checked(name, value, kind)


def _as_builtin(value: Any) -> int | float:
    """msgspec takes no NumPy number. Raises TypeError for NaN and for what is not a number."""
    if isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral) and not math.isnan(value):
        return float(value)
    return int(operator.index(value))
