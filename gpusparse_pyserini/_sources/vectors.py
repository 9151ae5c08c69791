"""Anserini's JsonVectorCollection: a file or folder of objects with an `id` and a `vector`."""

import os
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from .._index.manifest import Source
from .documents import Documents, index_documents
from .json_objects import read_objects
from .sniffing import read_head
from .vocabulary import Vocabulary

_POSTINGS_PER_BATCH = 1 << 14  # few enough that their Python objects stay in the processor's cache
_MARKS_AND_BLANKS = b"\xef\xbb\xbf\xfe\xff\0 \t\r\n"
_REMEDY = 'Write each document as {"id": "d1", "vector": {"token": 3}}, and keep other files out of the collection.'


class _Document(msgspec.Struct, gc=False):
    id: str | int
    vector: dict[str, float]


_DECODER = msgspec.json.Decoder(_Document, strict=False)  # Anserini reads the weight "3" as 3


def may_hold_vectors(path: Path) -> bool:
    """A lone file is not looked into: it may be a pipe, and reading it gives the better error."""
    heads = (read_head(file).lstrip(_MARKS_AND_BLANKS) for file in _files(path))
    return not path.is_dir() or any(head.startswith((b"{", b"[")) for head in heads)


def convert_vectors(path: Path, output: Path, scale: float | None) -> None:
    vocabulary = Vocabulary()
    batches = chain.from_iterable(_read_batches(file, vocabulary) for file in _files(path))
    index_documents(batches, vocabulary, scale, output, Source("vectors", str(path.resolve())))


def _files(path: Path) -> Iterator[Path]:
    """Every file that is not hidden, in order of name."""
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir(), key=os.fsencode):
        if not entry.name.startswith("."):
            yield from _files(entry)


def _read_batches(file: Path, vocabulary: Vocabulary) -> Iterator[Documents]:
    lines, documents, size = [], [], 0
    for line, document in read_objects(file, _DECODER, _REMEDY):
        lines.append(line)
        documents.append(document)
        size += 1 + len(document.vector)
        if size >= _POSTINGS_PER_BATCH:
            yield _as_arrays(file, lines, documents, vocabulary)
            lines, documents, size = [], [], 0
    yield _as_arrays(file, lines, documents, vocabulary)


def _as_arrays(file: Path, lines: list[int], documents: list[_Document], vocabulary: Vocabulary) -> Documents:
    vectors = [document.vector for document in documents]
    rows = np.repeat(np.arange(len(vectors)), list(map(len, vectors)))
    return Documents(
        docids=[str(document.id) for document in documents],
        rows=rows,
        tokens=vocabulary.numbers(chain.from_iterable(vectors), len(rows)),
        weights=np.fromiter(chain.from_iterable(map(dict.values, vectors)), np.float64, len(rows)),
        place=lambda row: f"{file}, line {lines[row]}",
    )
