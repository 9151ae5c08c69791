"""Queries encoded beforehand, looked up by their text."""

from pathlib import Path

import msgspec

from .._core.batch import Vector
from .._formats.text import read_lines
from .._util.errors import InputError
from .base import BatchEncoder

_FORMAT = 'Write each line as {"contents": "the query", "vector": {"term": 3}}.'


class _Entry(msgspec.Struct):
    contents: str
    vector: dict[str, int | float]


class TableEncoder(BatchEncoder):
    def __init__(self, path: Path) -> None:
        self._path = path
        self._vectors: dict[str, Vector] = {}
        for number, line in read_lines(path):
            try:
                entry = msgspec.json.decode(line, type=_Entry, strict=False)
            except (msgspec.DecodeError, RecursionError) as error:
                raise InputError(f"{path}, line {number}: {error}. {_FORMAT}") from error
            self._vectors[entry.contents.strip()] = entry.vector
        if not self._vectors:
            raise InputError(f"{path} has no encoded queries. {_FORMAT}")

    def _encode_texts(self, texts: list[str]) -> list[Vector]:
        try:
            return [self._vectors[text.strip()] for text in texts]
        except KeyError as error:
            raise InputError(
                f"{self._path} has no vector for the query {error.args[0][:80]!r}. Add one, or check the topics."
            ) from None
