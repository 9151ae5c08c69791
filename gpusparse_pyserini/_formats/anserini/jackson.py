"""JSON values as the Jackson library prints them, which is how Anserini indexes and stores them."""

import json
import math
import re
from decimal import Decimal
from typing import Any

_ESCAPE = re.compile(r"\\u00(..)|\\.")


def as_text(value: Any) -> str:
    """`JsonNode.asText`, which gives "null" for null, and nothing for an array or an object."""
    if isinstance(value, str):
        return value
    return "" if isinstance(value, list | dict) else pretty(value)


def pretty(value: Any, indent: str = "\n") -> str:
    """`JsonNode.toPrettyString`. Each member of an object has a line, and an array's items share one."""
    if isinstance(value, str):
        return _string(value)
    if isinstance(value, dict):
        inner = indent + "  "
        members = ",".join([f"{inner}{_string(name)} : {pretty(member, inner)}" for name, member in value.items()])
        return f"{{{members}{indent}}}" if value else "{ }"
    if isinstance(value, list):
        return f"[ {', '.join([pretty(item, indent) for item in value])} ]" if value else "[ ]"
    if isinstance(value, float) and math.isfinite(value):
        return _double(value)
    return str(value) if type(value) is int else json.dumps(value)


def _string(text: str) -> str:
    quoted = json.encoder.encode_basestring(text)
    if "\\u" not in quoted:
        return quoted
    return _ESCAPE.sub(lambda escape: f"\\u00{escape[1].upper()}" if escape[1] else escape[0], quoted)


def _double(number: float) -> str:
    """Java's `Double.toString`. It has Python's digits but at least two, and other bounds for writing an exponent."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    digits, exponent = f"{Decimal(repr(number)).normalize():e}".split("e")
    if "." not in digits:
        digits, exponent = f"{number:.1e}".split("e")
    return f"{digits}E{int(exponent)}"
