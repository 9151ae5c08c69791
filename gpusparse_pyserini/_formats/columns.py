"""Files of whitespace-separated columns, which runs and qrels both are."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from .._util.errors import InputError
from .text import read_lines

_log = logging.getLogger(__name__)
_ASCII_WORD = re.compile(r"\S+", re.ASCII)  # an id may hold other spaces, such as U+00A0
_HEADER_START = re.compile(r"(q|query|topic)[-_]?(id|no)?|_?id", re.IGNORECASE)


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield (line number, columns), without a header row."""
    is_first = True
    for number, line in read_lines(path):
        if "\0" in line:
            raise InputError(f"{path}, line {number}: it holds a NUL character. Check that this is the right file.")
        columns = line.split() if line.isascii() else _ASCII_WORD.findall(line)
        if is_first and _HEADER_START.fullmatch(columns[0]) and not any(column[-1].isdigit() for column in columns[2:]):
            _log.info("%s, line %d is a header row, and is skipped.", path, number)
        else:
            yield number, columns
        is_first = False
