"""The docids that an update deletes."""

import logging
import os
from collections.abc import Iterable
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core.index import Index
from .._core.strings import StringTable
from .._formats.text import read_lines
from .._util.errors import InputError

_log = logging.getLogger(__name__)
_SPREADSHEET_MARKS = '\t ,;"'


class Deletions(NamedTuple):
    docids: list[str]
    file: Path | None = None
    line_numbers: tuple[int, ...] = ()

    def find(self, index: Index) -> np.ndarray:
        """The documents with these ids. In a file, an id that the index lacks may have spaces or quotes around it."""
        docs, unknown = _look_up(index, self.docids)
        if self.file:
            trimmed = {at: docid for at in unknown if (docid := self.docids[at].strip().strip(_SPREADSHEET_MARKS))}
            more, missing = _look_up(index, list(trimmed.values()))
            docs, unknown = np.concatenate([docs, more]), np.array(list(trimmed), np.int64)[missing].tolist()
        if unknown:
            place = f" ({self.file}, line {self.line_numbers[unknown[0]]})" if self.file else ""
            _log.warning(
                f"Docids to delete that {index} lacks are ignored: {len(unknown):,}. "
                f"The first is {self.docids[unknown[0]][:80]!r}{place}."
            )
        return docs


def read_deletions(given: Any) -> Deletions:
    if isinstance(given, os.PathLike):
        lines = list(read_lines(Path(given)))
        return Deletions([line for _, line in lines], Path(given), tuple(number for number, _ in lines))
    if isinstance(given, Iterable) and not isinstance(given, str):
        docids = list(given)
        if all(map(isinstance, docids, repeat(str))):
            return Deletions(docids)
    raise InputError("Give `delete` a list of docids, each a string, or the `pathlib.Path` of a file of them.")


def _look_up(index: Index, docids: list[str]) -> tuple[np.ndarray, list[int]]:
    """The documents with these ids, and the places of the ids that have none."""
    docs, owners = index.find_docs(StringTable.of(docids))
    return docs, np.setdiff1d(np.arange(len(docids)), owners).tolist()
