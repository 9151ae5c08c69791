"""Reading a filter on documents' fields, in the syntax that Chroma and Pinecone share."""

import json
import reprlib
from collections.abc import Iterator, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .._index.segments.metadata import Kind
from .._index.segments.metadata_loops import WHOLE_CHARACTERS
from .._util.errors import InputError, brief_reason

ORDERINGS = {"$gt": "greater", "$gte": "greater_equal", "$lt": "less", "$lte": "less_equal"}  # with Arrow's names
DEEPEST = 16  # levels of `$and` and `$or`

_OPERATORS = ("$eq", "$ne", "$in", "$nin", *ORDERINGS)
_EXAMPLE = '{"tenant": "acme", "year": {"$gte": 2020}}'


class Comparison(NamedTuple):
    field: str
    operator: str  # "$in", "$nin" or one of the ORDERINGS
    kind: Kind | None  # None if there are no values
    values: tuple[Any, ...]


class Junction(NamedTuple):
    operator: str  # "$and" or "$or"
    parts: tuple["Condition", ...]


Condition = Comparison | Junction


def parse(where: Any, depth: int = 0) -> Condition:
    """Raises an error for anything doubtful, since a filter that is misread may show documents that it should hide."""
    if not isinstance(where, Mapping) or not where:
        raise InputError(
            f"A filter on fields is a dict with one or more, such as {_EXAMPLE}, not {reprlib.repr(where)}."
        )
    parts: list[Condition] = []
    for name, given in where.items():
        if name in ("$and", "$or"):
            if not isinstance(given, list | tuple) or not given:
                raise InputError(f"{name} takes a list of one or more filters, not {reprlib.repr(given)}.")
            if depth == DEEPEST:
                raise InputError(f"The filter nests $and and $or more than {DEEPEST} deep. Flatten it.")
            parts.append(Junction(name, tuple(parse(each, depth + 1) for each in given)))
        elif not isinstance(name, str) or name.startswith("$"):
            raise InputError(f"A filter has {reprlib.repr(name)} where it needs a field's name, $and or $or.")
        else:
            tests = given if isinstance(given, Mapping) and given else {"$eq": given}
            parts += [_comparison(name, operator, operand) for operator, operand in tests.items()]
    return parts[0] if len(parts) == 1 else Junction("$and", tuple(parts))


def from_json(text: str | bytes) -> Any:
    """Decode a filter. A plain decoder would keep only the last of two conditions on a field."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(whole := dict(pairs)) < len(pairs):
            raise InputError("An object in the filter has a key twice. Join the two conditions with $and.")
        return whole

    try:
        return json.loads(text, object_pairs_hook=without_repeats)
    except InputError:
        raise
    except (ValueError, RecursionError) as error:
        raise InputError(f"The filter is not JSON ({brief_reason(error)}). Give one such as {_EXAMPLE}.") from None


def comparisons(condition: Condition) -> Iterator[Comparison]:
    if isinstance(condition, Comparison):
        yield condition
    else:
        for part in condition.parts:
            yield from comparisons(part)


def _comparison(field: str, operator: Any, operand: Any) -> Comparison:
    place = f"The filter on {reprlib.repr(field)}"
    if operator not in _OPERATORS:
        raise InputError(
            f"{place} has the unknown operator {reprlib.repr(operator)}. Choose from {', '.join(_OPERATORS)}."
        )
    is_list = isinstance(operand, list | tuple | set | frozenset) or (isinstance(operand, np.ndarray) and operand.ndim)
    if bool(is_list) != (operator in ("$in", "$nin")):
        raise InputError(
            f"{place} gives {operator} {reprlib.repr(operand)}. $in and $nin take a list, and the others one value."
        )
    typed = [_typed(place, value) for value in (operand if is_list else [operand])]
    kind = typed[0][0] if typed else None
    if any(each != kind for each, _ in typed):
        raise InputError(f"{place} has a list of mixed types. Give values of one type, or join two filters with $or.")
    if operator in ORDERINGS and (kind == "boolean" or (kind == "string" and len(operand) > WHOLE_CHARACTERS)):
        raise InputError(
            f"{place} gives {operator} {reprlib.repr(operand)}. Give a number, or a string of up to {WHOLE_CHARACTERS} "
            "characters."
        )
    operator = {"$eq": "$in", "$ne": "$nin"}.get(operator, operator)
    return Comparison(field, operator, kind, tuple(value for _, value in typed))


def _typed(place: str, value: Any) -> tuple[Kind, Any]:
    if isinstance(value, str):
        return "string", str.__str__(value)  # of an Enum's member, `str` would give the name
    if isinstance(value, bool | np.bool_):
        return "boolean", bool(value)
    if isinstance(value, Real) and value == value:
        return "number", int(value) if isinstance(value, Integral) else float(value)
    raise InputError(
        f"{place} has the value {reprlib.repr(value)}. Give a string, a number or a boolean; a date is a string."
    )
