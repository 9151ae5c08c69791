"""The documents that an update deletes."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._formats.corpus.files import InputFile, Kind, files_under
from .._formats.corpus.reader import read_records
from .._formats.corpus.roles import ID_FLAG, Reading, checked_docid, id_field
from .._formats.corpus.table import has_id_column
from .._formats.text import lines_of, refuse_unsupported
from .._index.index import Index
from .._index.opening import verify_index
from .._index.strings import StringTable
from .._java.documents import load_metadata
from .._query.matching import Where
from .._query.where import ORDERINGS
from .._util.errors import InputError

_log = logging.getLogger(__name__)
_SPREADSHEET_MARKS = '\t ,;"'


class Deletions(NamedTuple):
    docids: list[str]  # each once
    file: Path | None = None
    line_numbers: tuple[int | str, ...] = ()
    where: Where | None = None

    def find(self, index: Index) -> np.ndarray:
        """The documents that have these ids or match the filter."""
        docs = self._find_docids(index)
        if not self.where:
            return docs
        if any(each.field == "id" and each.operator in ORDERINGS for each in self.where.comparisons):
            verify_index(index)  # Arrow compares the docids, and checks no bounds
        return np.append(docs, self.where.check(load_metadata(index)).docs(index))

    def _find_docids(self, index: Index) -> np.ndarray:
        """An unknown id from a file is tried again without spaces or quotes around it."""
        docs, unknown = _look_up(index, self.docids)
        if self.file:
            trimmed = {at: docid for at in unknown if (docid := self.docids[at].strip().strip(_SPREADSHEET_MARKS))}
            more, missing = _look_up(index, list(trimmed.values()))
            docs, unknown = np.concatenate([docs, more]), np.array(list(trimmed), np.int64)[missing].tolist()
            self._refuse_a_misread_file(index, [at for at in unknown if re.search("[\t,;]", trimmed[at])])
        if unknown:
            first = f"The first is {self.docids[unknown[0]][:80]!r}"
            first += f" ({self.file}, line {self.line_numbers[unknown[0]]})." if self.file else "."
            if self.file and not len(docs):
                raise InputError(f"{index} has none of the docids to delete. {first} Check the file and the index.")
            _log.warning(f"Docids to delete that {index} lacks are ignored: {len(unknown):,}. {first}")
        return docs

    def _refuse_a_misread_file(self, index: Index, rows: list[int]) -> None:
        if rows:
            raise InputError(
                f"{self.file}, line {self.line_numbers[rows[0]]}: {self.docids[rows[0]][:80]!r} is no docid of "
                f"{index}, and has several columns. Give one docid on each line, or add a header row that names the "
                f"column `id`, or give that column's number as {ID_FLAG}."
            )


def read_deletions(given: Any, reading: Reading) -> Deletions:
    if isinstance(given, os.PathLike):
        if Path(given).is_dir():
            raise InputError(f"{os.fspath(given)} is a folder. Give a file of the docids to delete.")
        lines: dict[str, int | str] = {}
        with closing(files_under(Path(given))) as files:
            for number, docid in (each for file in files for each in _docids_in(file, reading)):
                lines.setdefault(docid, number)
        return Deletions(list(lines), Path(given), tuple(lines.values()))
    if isinstance(given, Iterable) and not isinstance(given, str):
        docids = list(given)
        if all(map(isinstance, docids, repeat(str))):
            return Deletions(list(dict.fromkeys(docids)))
    raise InputError("Give `delete` a list of docids, each a string, or the `pathlib.Path` of a file of them.")


def _docids_in(file: InputFile, reading: Reading) -> Iterator[tuple[int | str, str]]:
    """Each docid with its line number. A file has one docid on each line, or records with ids, like a corpus."""
    if file.kind == Kind.OTHER and reading.id_field is None and not has_id_column(file):
        refuse_unsupported(file.name, file.stream)
        yield from lines_of(file.name, file.stream)
        return
    origin, records, _ = read_records(file, reading)
    column = None
    for number, fields, _ in records:
        if fields:
            if not column or column.name not in fields:
                column = id_field(fields, reading.id_field, f"{origin} {number}")
            yield number, checked_docid(column and column.get(fields), f"{origin} {number}")


def _look_up(index: Index, docids: list[str]) -> tuple[np.ndarray, list[int]]:
    """The documents with these ids, and the places of the ids that have none."""
    docs, owners = index.find_docs(StringTable.of(docids))
    return docs, np.setdiff1d(np.arange(len(docids)), owners).tolist()
