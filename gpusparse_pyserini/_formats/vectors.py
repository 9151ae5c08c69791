"""Anserini's JsonVectorCollection: a file or folder of objects with an `id` and a `vector`."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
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

_log = logging.getLogger(__name__)

_BYTES_PER_BATCH = 1 << 19
_MARKS_AND_BLANKS = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
_DOCUMENT_START = re.compile(rb"\[*\{")
_METADATA_FILES = {
    f"{name}.json" for name in ("config", "dataset_info", "manifest", "meta", "metadata", "state", "stats")
}
_REMEDY = 'Write each document as {"id": "d1", "vector": {"token": 3}}, and keep other files out of the collection.'


class _Document(msgspec.Struct, gc=False):
    id: str | int
    vector: msgspec.Raw


_DOCUMENT = msgspec.json.Decoder(_Document)
_VECTOR = msgspec.json.Decoder(dict[str, float], strict=False)  # Anserini reads the weight "3" as 3


def vector_files(path: Path) -> list[Path]:
    """A lone file, which may be a pipe, or those files of a folder that could hold documents."""
    if not path.is_dir():
        return [path]
    heads = {file: read_head(file).translate(None, _MARKS_AND_BLANKS) for file in _files(path)}
    json_names = {_without_digits(file) for file, head in heads.items() if _DOCUMENT_START.match(head)}
    if not json_names:
        return []

    def is_plainly_not_data(file: Path) -> bool:
        if file.name in _METADATA_FILES:
            return b'"vector"' not in heads[file]
        # A file that is named like the others is a part that is damaged, and reading it gives the error.
        return not (_DOCUMENT_START.match(heads[file]) or ".json" in file.name or _without_digits(file) in json_names)

    if skipped := list(filter(is_plainly_not_data, heads)):
        names = ", ".join(str(file.relative_to(path)) for file in skipped[:10])
        _log.warning("Files in %s that hold no JSON vectors are skipped (%d): %s.", path, len(skipped), names)
    return [file for file in heads if not is_plainly_not_data(file)]


def read_vectors(files: Iterable[Path], vocabulary: Vocabulary) -> Iterator[Documents]:
    """The documents of these files in batches. Their tokens are numbered by `vocabulary`."""
    parser = VectorParser(vocabulary)
    return chain.from_iterable(_read_batches(file, parser) for file in files)


def _without_digits(file: Path) -> str:
    return re.sub(r"\d", "", file.name)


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
    """What `VectorParser.parse` gives, the slow way, which takes any valid vector and names a bad one."""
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
