"""Queries encoded beforehand, looked up by their text."""

from pathlib import Path

from .._core.batch import EncoderWeights, Vector
from .._formats.query_table import read_query_table
from .._util.errors import InputError
from .base import BatchEncoder


class TableEncoder(BatchEncoder):
    def __init__(self, path: Path) -> None:
        self._path, self._vectors = path, read_query_table(path)

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        try:
            return [EncoderWeights(self._vectors[text.strip()]) for text in texts]
        except KeyError as error:
            raise InputError(
                f"{self._path} has no vector for the query {error.args[0][:80]!r}. Add one, or check the topics."
            ) from None
