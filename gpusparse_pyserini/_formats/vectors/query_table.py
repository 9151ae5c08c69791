"""A table of encoded queries: JSON objects of `contents` and `vector`."""

from pathlib import Path

import msgspec

from ..._query.batch import Vector
from ..._util.errors import InputError
from ..json_objects import read_objects
from ..text import read_lines

_FORMAT = 'Write each line as {"contents": "the query", "vector": {"term": 3}}.'


class _Entry(msgspec.Struct):
    contents: str
    vector: dict[str, int | float]


def read_query_table(path: Path) -> dict[str, Vector]:
    """Each query's vector, under the query's text without the spaces around it."""
    entries = read_objects(path, read_lines(path), msgspec.json.Decoder(_Entry, strict=False).decode, _FORMAT)
    vectors: dict[str, Vector] = {entry.contents.strip(): entry.vector for _, entry in entries}
    if not vectors:
        raise InputError(f"{path} has no encoded queries. {_FORMAT}")
    return vectors
