"""Reading the invalid JSON that Python writes."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

Object = TypeVar("Object")

DECODE_ERRORS = (ValueError, RecursionError, msgspec.DecodeError)


def decode_leniently(decode: Callable[[Any], Object], text: str | bytes, nan: object = None) -> Object:
    """`decode(text)`, where NaN becomes `nan`, and a lone surrogate U+FFFD."""
    try:
        return decode(text)
    except DECODE_ERRORS:
        with suppress(*DECODE_ERRORS):
            value = json.loads(text, parse_constant=lambda _: nan)
            text = whole_characters(json.dumps(value, ensure_ascii=False))
    return decode(text)


def whole_characters(text: str) -> str:
    """Replace each lone surrogate, such as a cut emoji leaves, with U+FFFD, as Lucene does."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
