"""The documents that a user gives, as texts or as vectors: in files, in Python objects or in a matrix."""

import os
from collections.abc import Iterable, Iterator, Sized
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from .._formats.corpus.choice import Choice, Entry, choose_corpus, choose_vectors
from .._formats.corpus.files import InputFile, files_under
from .._formats.corpus.objects import ORIGIN, as_records, vector_batches
from .._formats.corpus.reader import Records, prose_records, read_records
from .._formats.corpus.roles import Record, TextReader
from .._formats.datasets import dataset_documents, is_dataset_id
from .._formats.text import input_path
from .._formats.vectors.reader import read_vectors
from .._index.documents import Documents, Places, Texts
from .._index.manifest import Source
from .._index.vocabulary import Vocabulary
from .._util.arrays import balanced_ranges
from .._util.errors import InputError
from .._util.matrices import Csr, as_csr, checked_matrix, column_tokens, is_matrix, labels
from .options import Options

_SOURCES = "Give the folder that holds Lucene's segments_N file, a file or folder of JSON vectors, or a CIFF file."
_CORPORA = (
    "Give a file of JSONL, TSV, CSV or Parquet, a folder or tar archive of those or of .txt and .md files, or an id of "
    "ir_datasets, which must then be installed."
)


class Files:
    """A folder, a tar archive, or a lone file, which may be a pipe and is read only once."""

    columns, is_empty_on_purpose = None, False

    def __init__(self, path: Path) -> None:
        self.path = path
        self._walk = files_under(path)

    def __str__(self) -> str:
        return str(self.path)

    def source(self, kind: str) -> Source:
        return Source(kind, str(self.path.resolve()))

    def holds_texts(self, vector_key: str) -> bool:
        """Whether there are documents, and the first ones lack `vector_key`, which would make them vectors."""
        if isinstance(file := self._content, InputFile):
            return bool(file.head.strip()) and not file.has_key(vector_key)
        files = files_under(self.path, choose_vectors(file).paths.__contains__)
        return not next((each.has_key(vector_key) for each in files if each.size), False)

    def vectors(self, vocabulary: Vocabulary, options: Options) -> Iterator[Documents]:
        if isinstance(content := self._content, InputFile):
            return read_vectors([content], vocabulary, options.store, options.sizes)
        problem = f"is not an index, and holds no JSON. {_SOURCES}"
        files = self._chosen(choose_vectors(content), content, "JSON vectors", problem)
        return read_vectors(files, vocabulary, options.store, options.sizes)

    def texts(self, options: Options, needs_ids: bool) -> Iterator[Texts]:
        return _batches(self, self._records(options), options, needs_ids)

    @cached_property
    def _content(self) -> InputFile | list[Entry]:
        """The open file if the path names a single file, and otherwise a list of the files under the path."""
        first = list(islice(self._walk, 1))
        return first[0] if first and not first[0].relative.name else list(map(Entry.of, chain(first, self._walk)))

    def _records(self, options: Options) -> Iterator[Records]:
        files: Iterable[InputFile]
        if isinstance(content := self._content, InputFile):
            files = [content]
        else:
            choice = choose_corpus(self.path, content)
            files = self._chosen(choice, content, "documents", f"holds no corpus. {_CORPORA}")
            if choice.is_prose:
                yield f"{self.path}, file", prose_records(files), False
                return
        yield from (read_records(file, options.reading) for file in files)

    def _chosen(self, choice: Choice, entries: list[Entry], what: str, problem: str) -> Iterator[InputFile]:
        choice.report_skipped(self.path, entries, what)
        if not choice.paths:
            raise InputError(f"{self.path} {problem}")
        return files_under(self.path, choice.paths.__contains__)


class Objects:
    """Documents from an iterable, which is read only once."""

    columns = None

    def __init__(self, records: Iterator[Record], dataset_id: str | None = None, is_empty: bool = False) -> None:
        self._records, self._dataset_id = records, dataset_id
        self.is_empty_on_purpose = is_empty  # unlike a file or an iterator, which is more often empty by mistake

    def __str__(self) -> str:
        return self._dataset_id or "The collection"

    def source(self, kind: str) -> Source:
        return Source(kind, self._dataset_id)

    def holds_texts(self, vector_key: str) -> bool:
        first = list(islice(self._records, 1))
        self._records = chain(first, self._records)
        return any(vector_key not in fields for _, fields, _ in first)

    def vectors(self, vocabulary: Vocabulary, options: Options) -> Iterator[Documents]:
        return vector_batches(self._records, vocabulary, options.store, options.sizes.object_postings)

    def texts(self, options: Options, needs_ids: bool) -> Iterator[Texts]:
        origin = f"{self}, document" if self._dataset_id else ORIGIN
        return _batches(self, [(origin, self._records, False)], options, needs_ids)


class Matrix:
    def __init__(self, matrix: Any, options: Options) -> None:
        self.given = checked_matrix(matrix, "document")
        self.is_empty_on_purpose = not matrix.shape[0]
        self.docids = labels("docids", options.docids, matrix.shape[0], "row")
        self.columns = column_tokens(options.vocabulary, matrix.shape[1])

    def __str__(self) -> str:
        return "The matrix"

    def source(self, kind: str) -> Source:
        return Source("matrix")

    def places(self, first: int, last: int) -> Places:
        return Places("Row", range(first, last), " of the matrix")

    def holds_texts(self, vector_key: str) -> bool:
        return False

    def vectors(self, vocabulary: Vocabulary, options: Options) -> Iterator[Documents]:
        csr, numbers = as_csr(self.given), vocabulary.numbers(self.columns)

        def batch(first: int, last: int) -> Documents:
            rows, tokens, weights = entries_of(csr.slice(first, last), numbers)
            docids = self.docids[first:last]
            stored = [dict[str, str]()] * len(docids) if options.store else []
            return Documents(docids, rows, tokens, weights, self.places(first, last), stored)

        return (batch(*rows) for rows in balanced_ranges(csr.starts, options.sizes.matrix_postings))

    def texts(self, options: Options, needs_ids: bool) -> Iterator[Texts]:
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
        return Objects(
            as_records(given, options.reading, options.docids), None, isinstance(given, Sized) and not len(given)
        )
    if options.vocabulary is not None or options.docids is not None:
        raise InputError(f"{given} has its own vocabulary and docids. Give those only with a matrix.")
    path = input_path(given) if isinstance(given, str) else Path(given)
    if path.exists():
        return Files(path)
    if may_be_texts and is_dataset_id(str(given)):
        return Objects(as_records(dataset_documents(str(given)), options.reading), str(given))
    raise InputError(f"{path} does not exist. {_CORPORA if may_be_texts else _SOURCES}")


def _batches(collection: Collection, parts: Iterable[Records], options: Options, needs_ids: bool) -> Iterator[Texts]:
    reader = TextReader(options.reading, options.store, needs_ids, options.sizes.text_characters, options.fields)
    for part in parts:
        yield from reader.batches(*part)
    reader.finish(collection)


def entries_of(csr: Csr, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows, tokens and weights of `Documents`, where `numbers` has each column's token."""
    rows = np.repeat(np.arange(csr.height), np.diff(csr.starts))
    return rows, numbers.take(csr.columns), csr.values.astype(np.float64)
