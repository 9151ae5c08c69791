"""Anserini's JsonVectorCollection: a file or folder of objects with an `id` and a `vector`."""

import os
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from .._core.documents import Documents
from .._core.vocabulary import Vocabulary
from .._util.errors import InputError
from .json_objects import read_objects
from .text import read_head, read_lines
from .vector_parser import VectorParser

_BYTES_PER_BATCH = 1 << 19
_MARKS_AND_BLANKS = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
_REMEDY = 'Write each document as {"id": "d1", "vector": {"token": 3}}, and keep other files out of the collection.'


class _Document(msgspec.Struct, gc=False):
    id: str | int
    vector: msgspec.Raw


_DOCUMENT = msgspec.json.Decoder(_Document)
_VECTOR = msgspec.json.Decoder(dict[str, float], strict=False)  # Anserini reads the weight "3" as 3


def may_hold_vectors(path: Path) -> bool:
    """A lone file is not looked into: it may be a pipe, and reading it gives the better error."""
    heads = (read_head(file).lstrip(_MARKS_AND_BLANKS) for file in _files(path))
    return not path.is_dir() or any(head.startswith((b"{", b"[")) for head in heads)


def read_vectors(path: Path, vocabulary: Vocabulary) -> Iterator[Documents]:
    parser = VectorParser(vocabulary)
    return chain.from_iterable(_read_batches(file, parser) for file in _files(path))


def _files(path: Path) -> Iterator[Path]:
    """Every file that is not hidden, in order of name."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir(), key=os.fsencode):
        if not entry.name.startswith("."):
            yield from _files(entry)


def _read_batches(file: Path, parser: VectorParser) -> Iterator[Documents]:
    batch, size = [], 0
    for line, document in read_objects(file, read_lines(file), _DOCUMENT.decode, _REMEDY):
        batch.append((line, str(document.id), bytes(document.vector)))
        size += len(document.vector)
        if size >= _BYTES_PER_BATCH:
            yield _as_arrays(file, batch, parser)
            batch, size = [], 0
    if batch:
        yield _as_arrays(file, batch, parser)


def _as_arrays(file: Path, batch: list[tuple[int, str, bytes]], parser: VectorParser) -> Documents:
    lines, docids, vectors = zip(*batch, strict=True)

    def place(row: int) -> str:
        return f"{file}, line {lines[row]}"

    rows, tokens, weights = parser.parse(vectors) or _decode_each(vectors, parser.vocabulary, place)
    return Documents(docids, rows, tokens, weights, place)


def _decode_each(
    vectors: Sequence[bytes], vocabulary: Vocabulary, place: Callable[[int], str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The slow way, which takes any valid vector and can say which one is not."""
    decoded = []
    for row, vector in enumerate(vectors):
        try:
            decoded.append(_VECTOR.decode(vector))
        except msgspec.DecodeError as error:
            raise InputError(
                f"{place(row)}: the vector is not tokens and their weights ({error}). {_REMEDY}"
            ) from error
    rows = np.repeat(np.arange(len(decoded)), list(map(len, decoded)))
    weights = np.fromiter(chain.from_iterable(map(dict.values, decoded)), np.float64, len(rows))
    return rows, vocabulary.numbers(chain.from_iterable(decoded), len(rows)), weights
