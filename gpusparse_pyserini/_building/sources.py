"""The documents that a user gives, as texts or as vectors: in files, in Python objects or in a matrix."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._core.documents import Documents, Texts
from .._core.manifest import Source
from .._core.matrices import Csr, as_csr, checked_matrix, column_tokens, is_matrix, labels
from .._core.vocabulary import Vocabulary
from .._formats.corpus import read_corpus
from .._formats.datasets import dataset_documents, is_dataset_id
from .._formats.folders import corpus_files, json_files
from .._formats.json_objects import has_key
from .._formats.objects import ORIGIN, as_records, vector_batches
from .._formats.records import Record, TextReader
from .._formats.text import Lines, input_path, is_parquet, peek, read_lines
from .._formats.vectors import read_vectors
from .._util.errors import InputError
from .._util.ranges import balanced_ranges
from .options import Options

_POSTINGS_PER_BATCH = 1 << 18
_SOURCES = "Give the folder that holds Lucene's segments_N file, a file or folder of JSON vectors, or a CIFF file."
_CORPORA = "Give a file or folder of JSONL, TSV or Parquet, or an id of ir_datasets, which must then be installed."


class Files:
    """A folder, or a lone file, which may be a pipe and is read only once."""

    columns = None

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lines = read_lines(path)

    def __str__(self) -> str:
        return str(self.path)

    def source(self, kind: str) -> Source:
        return Source(kind, str(self.path.resolve()))

    def holds_texts(self, vector_key: str) -> bool:
        """Whether it has documents, and the first lack the key that would make them vectors."""
        if self.path.is_dir():
            files = [file for file in json_files(self.path).data if file.stat().st_size]
            return not files or Files(files[0]).holds_texts(vector_key)
        if is_parquet(self.path):
            return True
        head, self._lines = peek(self._lines)
        return bool(head) and not has_key(head, vector_key)

    def vectors(self, vocabulary: Vocabulary, store: bool) -> Iterator[Documents]:
        return read_vectors(self._files(as_texts=False), vocabulary, store)

    def texts(self, store: bool) -> Iterator[Texts]:
        reader = TextReader(store)
        return chain.from_iterable(read_corpus(*file, reader) for file in self._files(as_texts=True))

    def _files(self, as_texts: bool) -> Iterator[tuple[Path, Lines]]:
        if not self.path.is_dir():
            return iter([(self.path, self._lines)])
        listing = (corpus_files if as_texts else json_files)(self.path)
        if not listing.data:
            problem = f"holds no corpus. {_CORPORA}" if as_texts else f"is not an index, and holds no JSON. {_SOURCES}"
            raise InputError(f"{self.path} {problem}")
        listing.report_skipped("documents" if as_texts else "JSON vectors")
        return ((file, read_lines(file)) for file in listing.data)


class Objects:
    """An iterable, which is read only once."""

    columns = None

    def __init__(self, records: Iterator[Record], dataset_id: str | None = None) -> None:
        self._records, self._dataset_id = records, dataset_id

    def __str__(self) -> str:
        return self._dataset_id or "The collection"

    def source(self, kind: str) -> Source:
        return Source(kind, self._dataset_id)

    def holds_texts(self, vector_key: str) -> bool:
        first = list(islice(self._records, 1))
        self._records = chain(first, self._records)
        return any(vector_key not in fields for _, fields, _ in first)

    def vectors(self, vocabulary: Vocabulary, store: bool) -> Iterator[Documents]:
        return vector_batches(self._records, vocabulary, store)

    def texts(self, store: bool) -> Iterator[Texts]:
        return TextReader(store).batches(f"{self}, document" if self._dataset_id else ORIGIN, self._records)


class Matrix:
    def __init__(self, matrix: Any, options: Options) -> None:
        self.given = checked_matrix(matrix, "document")
        self.docids = labels("docids", options.docids, matrix.shape[0], "row")
        self.columns = column_tokens(options.vocabulary, matrix.shape[1])

    def __str__(self) -> str:
        return "The matrix"

    def source(self, kind: str) -> Source:
        return Source("matrix")

    def place(self, row: int) -> str:
        return f"Row {row} of the matrix"

    def holds_texts(self, vector_key: str) -> bool:
        return False

    def vectors(self, vocabulary: Vocabulary, store: bool) -> Iterator[Documents]:
        csr, numbers = as_csr(self.given), vocabulary.numbers(self.columns, len(self.columns))

        def batch(first: int, last: int) -> Documents:
            rows, tokens, weights = entries_of(csr.slice(first, last), numbers)
            docids = self.docids[first:last]
            stored = [dict[str, str]()] * len(docids) if store else []
            return Documents(docids, rows, tokens, weights, lambda row: self.place(first + row), stored)

        return (batch(*rows) for rows in balanced_ranges(csr.starts, _POSTINGS_PER_BATCH))

    def texts(self, store: bool) -> Iterator[Texts]:
        raise InputError("A matrix holds weights, not texts. Leave out `encoder` and `bm25`.")


Collection = Files | Objects | Matrix


def open_collection(given: Any, options: Options, may_be_texts: bool = False) -> Collection:
    if is_matrix(given):
        return Matrix(given, options)
    if not isinstance(given, str | os.PathLike):
        if not isinstance(given, Iterable) or isinstance(given, bytes) or getattr(given, "ndim", 1) != 1:
            raise InputError(
                f"Cannot index a {type(given).__name__}. Give a path, or a SciPy or torch sparse matrix, or an "
                "iterable of documents, such as a DataFrame's `to_dict('records')`."
            )
        if options.vocabulary is not None:
            raise InputError("These documents name their own tokens. Give `vocabulary` only with a matrix.")
        return Objects(as_records(given, options.docids))
    if options.vocabulary is not None or options.docids is not None:
        raise InputError(f"{given} has its own vocabulary and docids. Give those only with a matrix.")
    path = input_path(given) if isinstance(given, str) else Path(given)
    if path.exists():
        return Files(path)
    if may_be_texts and is_dataset_id(str(given)):
        return Objects(as_records(dataset_documents(str(given))), str(given))
    raise InputError(f"{path} does not exist. {_CORPORA if may_be_texts else _SOURCES}")


def entries_of(csr: Csr, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, tokens and weights of `Documents`, where `numbers` has each column's token."""
    rows = np.repeat(np.arange(csr.height), np.diff(csr.starts))
    return rows, numbers.take(csr.columns), csr.values.astype(np.float64)
