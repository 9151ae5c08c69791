"""Reading the files of a collection that Anserini would read."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from ..._index.documents import Documents
from ..._index.sizes import StepSizes
from ..._index.vocabulary import Vocabulary
from ..._util.atomic import real_path
from ..._util.errors import InputError
from ..._util.lenient_json import decode_leniently
from ..corpus.choice import some_paths, without_digits
from ..corpus.files import InputFile
from ..json_objects import FileObjects
from ..text import refuse_unsupported
from ..vectors.reader import read_vectors
from .documents import KEYS, CollectionClass, Document, Generator, Schema, decode_record
from .trec import open_packed, trec_documents

_log = logging.getLogger(__name__)

_JSON_ENDINGS = (".json", ".jsonl", ".gz")
_NOT_TREC_FOLDERS = {"cr", "CR", "dtd", "DTD", "dtds", "DTDS"}
_TREC_START = re.compile(r"<DOC[ >]")


class CollectionFiles:
    """A folder, or one file. The files are chosen at once, so that an index can be written among them."""

    def __init__(self, path: Path, schema: Schema, output: Path) -> None:
        if not path.is_dir() and not path.is_file():
            raise InputError(f"{path} is no folder or file. Give -input the folder of the collection.")
        self._path, self._kind, self._generator = path, schema.collection, Generator(schema)
        self._paths = self._choose(list(_walk(path, {real_path(output)}))) if path.is_dir() else [path]

    def documents(self) -> Iterator[Document]:
        generator = self._generator
        for file in self._open(self._paths):
            name, stream = file.name, file.stream
            refuse_unsupported(name, stream)
            if self._kind == CollectionClass.TREC:
                for number, docid, raw in trec_documents(name, stream, generator.warn):
                    yield generator.of_trec(f"{name}, line {number}", docid, raw)
            else:
                for number, record, _ in FileObjects(name, stream, decode_record, generator.remedy):
                    yield generator.of_json(f"{name}, line {number}", record)

    def vectors(self, vocabulary: Vocabulary, sizes: StepSizes) -> Iterator[Documents]:
        """The quick way to read a JsonVectorCollection, whose tokens are then not written out and split again."""
        generator = self._generator
        stores = generator.schema.stores_raw or generator.schema.stores_contents
        for batch in read_vectors(self._open(self._paths), vocabulary, stores, sizes, generator.remedy):
            weights = np.trunc(batch.weights).clip(min=0)
            if (is_changed := weights != batch.weights).any():
                at = is_changed.argmax()
                generator.warn_of_weight(batch.place(batch.rows[at]), batch.weights[at])
            records = (decode_leniently(decode_record, each["raw"]) for each in batch.stored)
            stored = [generator.stored_of_vector(batch.place(row), record) for row, record in enumerate(records)]
            yield replace(
                batch, weights=weights, stored=stored or [{}] * len(batch.docids), lengths=None, analysis=None
            )

    def _choose(self, paths: list[Path]) -> list[Path]:
        """Anserini goes by names, and passes over a file that it fails to read, such as BEIR's queries.

        A file that is named like a part of the collection may be a damaged one, and is not skipped.
        """
        named = list(filter(self._has_its_name, paths))
        if not named:
            rule = f" Their names must end in {', '.join(_JSON_ENDINGS)}." * (self._kind == CollectionClass.JSON)
            raise InputError(f"{self._path} has no files of a {self._kind}.{rule} Check -input.")
        evident = {without_digits(file.relative) for file in self._open(named) if self._holds_documents(file)}
        chosen = [path for path in named if without_digits(path) in evident] or named  # whose errors name the cause
        if skipped := sorted(path.relative_to(self._path) for path in set(paths) - set(chosen)):
            _log.warning(
                f"As in Anserini, files in {self._path} that are no part of a {self._kind} are skipped "
                f"({len(skipped):,}): {some_paths(skipped)}."
            )
        return chosen

    def _has_its_name(self, path: Path) -> bool:
        if self._kind == CollectionClass.TREC:
            folders = path.relative_to(self._path).parent.parts
            return not path.name.startswith(("readme", "README")) and _NOT_TREC_FOLDERS.isdisjoint(folders)
        return self._kind != CollectionClass.JSON or path.name.endswith(_JSON_ENDINGS)

    def _holds_documents(self, file: InputFile) -> bool:
        if "\0" in file.head[:512]:  # such as the tar archive that the collection came in
            return False
        if self._kind == CollectionClass.TREC:
            return bool(_TREC_START.search(file.head))
        return all(map(file.has_key, KEYS[self._kind][1:]))

    @staticmethod
    def _open(paths: list[Path]) -> Iterator[InputFile]:
        for path in paths:
            with open_packed(path) as stream:
                yield InputFile(str(path), PurePosixPath(path), path.stat().st_size, stream, path)


def _walk(folder: Path, avoided: set[Path]) -> Iterator[Path]:
    """The files in order of name, hidden ones too. No `avoided` folder is entered, nor a link to one above."""
    avoided = avoided | {real_path(folder)}
    for entry in sorted(folder.iterdir(), key=os.fsencode):
        if entry.is_dir():
            yield from () if real_path(entry) in avoided else _walk(entry, avoided)
        elif entry.is_file() or not entry.exists():  # opening a broken link reports it
            yield entry
