"""Which field or column of a topic holds its id and its query, and what a query may be."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..._query.batch import WEIGHT_LIMIT, Vector
from ..._util.errors import FirstWarnings, InputError
from ..tables import QID_NAMES

_log = logging.getLogger(__name__)

# As `plain_name` spells them, the preferred first.
ID_NAMES = ("id", *QID_NAMES, "number", "num", "nr", "no", "topic")
QUERY_NAMES = (
    *("title", "vector", "query", "text", "contents", "question"),
    *("querytext", "querystring", "questiontext", "querytoks", "queries", "content", "keywords"),
)
TOKEN_NUMBERS = (
    "its vector has token numbers, and an index has tokens. "
    'Map them with the model\'s tokenizer, and write "vector": {"token": weight}.'
)

Query = str | Vector


class Entry(NamedTuple):
    """A topic as a parser found it."""

    line: int
    qid: str
    query: Query
    record: dict[str, Any] | None = None  # all of its fields, if a KILT run is to repeat them


class FieldChooser:
    """Picks one of several fields that could serve, and warns once for each file that others are ignored."""

    def __init__(self) -> None:
        self._warn = FirstWarnings(_log)

    def query(self, fields: Sequence[tuple[str, Any]], place: str) -> Any:
        """The first value that is not blank, of (name, value) pairs in order of preference."""
        filled = [(name, value) for name, value in fields if not isinstance(value, str) or value.strip()]
        (name, value), *others = filled or fields[:1]
        if isinstance(value, dict):  # the text that was encoded often stands beside its vector
            others = [other for other in others if not isinstance(other[1], str)]
        self._report("query", name, value, others, place)
        return value

    def qid(self, fields: Sequence[tuple[str, Any]], place: str) -> Any:
        """The first value of (name, value) pairs in order of preference."""
        (name, value), *others = fields
        self._report("id", name, str(value), [(other, str(each)) for other, each in others], place)
        return value

    def _report(self, role: str, name: str, value: Any, others: Sequence[tuple[str, Any]], place: str) -> None:
        if ignored := " and ".join(f"`{other}`" for other, each in others if each != value):
            self._warn(role, f"{place}: `{name}` is taken as the {role}, and not {ignored}. To change that, remove it.")


def checked_vector(vector: dict[Any, Any], place: str) -> Vector:
    if isinstance(vector.get("indices"), list) or not all(isinstance(term, str) for term in vector):
        raise InputError(f"{place}: {TOKEN_NUMBERS}")
    for term, weight in vector.items():
        if type(weight) not in (int, float) or not 0 <= weight < WEIGHT_LIMIT:
            raise InputError(f"{place}: {term!r} has the weight {weight!r}. Give a number from 0 to below 2**31.")
    return dict(vector)
