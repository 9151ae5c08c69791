"""Anserini's JsonVectorCollection: files of objects with an `id` and a `vector`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Annotated

import msgspec
import numpy as np

from ..._index.documents import Documents, Places
from ..._index.manifest import Analysis
from ..._index.sizes import StepSizes
from ..._index.vocabulary import Vocabulary
from ..._util.arguments import Scale
from ..._util.errors import InputError
from ..corpus.files import InputFile
from ..corpus.objects import stored_fields
from ..json_objects import read_objects
from ..text import lines_of, refuse_unsupported
from .parser import VectorParser

WORD_COUNT_KEY = "gpusparse_bm25"
_REMEDY = (
    'Write each document as {"id": "d1", "vector": {"token": 3}}, and keep other files out of the collection. '
    "Texts need --encoder or --bm25."
)


class WordCount(Analysis, frozen=True, omit_defaults=True, gc=False):
    """What BM25 needs beside a document's vector. The export of a text index has it."""

    length: Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Document(msgspec.Struct, gc=False):
    id: str | int
    vector: msgspec.Raw
    gpusparse_bm25: WordCount | None = None
    gpusparse_scale: Scale = 1


class _StoredDocument(_Document, gc=False):
    contents: object = None


_VECTOR = msgspec.json.Decoder(dict[str, float], strict=False)  # Anserini reads the weight "3" as 3

_Entry = tuple[int, tuple[_Document, str]]  # a document's line number, then the document and its JSON


def read_vectors(
    files: Iterable[InputFile], vocabulary: Vocabulary, store: bool, sizes: StepSizes, remedy: str = _REMEDY
) -> Iterator[Documents]:
    """The documents of these files in batches. Their tokens are numbered by `vocabulary`."""
    parser = VectorParser(vocabulary, sizes.token_cache_bits)
    decode = msgspec.json.Decoder(_StoredDocument if store else _Document).decode
    for file in files:
        name, stream = file.name, file.stream
        refuse_unsupported(name, stream)
        entries = read_objects(name, lines_of(name, stream), lambda raw: (decode(raw), raw), remedy)
        for batch in _batches(entries, sizes.vector_bytes):
            yield _as_arrays(name, batch, parser, remedy)


def _batches(entries: Iterable[_Entry], batch_bytes: int) -> Iterator[list[_Entry]]:
    """Group the entries into batches, in each of which all documents have a `WordCount` or none has."""
    batch, size, had_count = list[_Entry](), 0, False
    for entry in entries:
        document, raw = entry[1]
        has_count = document.gpusparse_bm25 is not None
        if batch and (size >= batch_bytes or has_count != had_count):
            yield batch
            batch, size = [], 0
        batch.append(entry)
        size, had_count = size + len(raw), has_count
    if batch:
        yield batch


def _as_arrays(name: str, batch: list[_Entry], parser: VectorParser, remedy: str) -> Documents:
    lines, pairs = zip(*batch, strict=True)
    documents, place = [document for document, _ in pairs], Places(f"{name}, line", lines)
    vectors = [bytes(document.vector) for document in documents]
    rows, tokens, weights = parser.parse(vectors) or _decode_each(vectors, parser.vocabulary, place, remedy)
    arrays = Documents([str(document.id) for document in documents], rows, tokens, weights, place)
    arrays = replace(arrays, scales=np.array([document.gpusparse_scale for document in documents], float))
    if isinstance(documents[0], _StoredDocument):
        arrays = replace(arrays, stored=[stored_fields(document.contents, raw) for document, raw in pairs])
    if (first_count := documents[0].gpusparse_bm25) is not None:
        lengths = np.array([document.gpusparse_bm25.length for document in documents])
        arrays = replace(arrays, lengths=lengths, analysis=first_count.analysis)
    return arrays


def _decode_each(
    vectors: Sequence[bytes], vocabulary: Vocabulary, place: Places, remedy: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Rows, tokens and weights, for vectors that `VectorParser` declines. An error names a bad vector's line."""
    decoded = []
    for row, vector in enumerate(vectors):
        try:
            decoded.append(_VECTOR.decode(vector))
        except msgspec.DecodeError as error:
            raise InputError(f"{place(row)}: the vector is not tokens and their weights ({error}). {remedy}") from error
    rows = np.repeat(np.arange(len(decoded)), list(map(len, decoded)))
    weights = np.fromiter(chain.from_iterable(map(dict.values, decoded)), np.float64, len(rows))
    return rows, vocabulary.numbers(chain.from_iterable(decoded)), weights
