"""Finding a table's first row, its separator and its header.

`read_table` does so for topics, runs and qrels, which each give the `Shape` of their rows. The first row decides the
separator. That is the header if one comes before the data, and otherwise the first line that has the shape of the data.
Only comments and titles may stand above it.

A corpus has its own rules, in corpus/table.py: its rows have no fixed shape, and none is a comment.
"""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from .._util.errors import InputError
from .cells import COMMENT, WHITESPACE, Rows, has_digit, quotes_every_text, trimmed_cells, trimmed_rows
from .text import Head, Lines, Name, peek

_log = logging.getLogger(__name__)

QID_NAMES = ("qid", "queryid", "topicid", "questionid", "queryno", "topicno", "topicnumber")
MAX_TITLES = 3  # above a table that has no header
STARTS_WITH_AN_ID = re.compile(r"\s*[^\s\d]*\d")


class Shape(NamedTuple):
    """How to recognise the header and the rows of one kind of table."""

    separators: str  # in order of preference
    is_header: Callable[[list[str]], bool]  # from its cells' plain names
    is_row: Callable[[list[str], str], bool]  # from its cells and their separator
    advice: str  # how to write such a file
    texts: Sequence[str] = ()  # the plain names of columns of text, which may start with #


class Table(NamedTuple):
    separator: str
    header: list[str] | None  # the plain names of its columns
    sample: list[list[str]]  # the cells of the first rows
    rows: Rows  # all rows, the first ones too


def plain_name(name: str) -> str:
    """The name of a column or a field without its case and punctuation: Query-ID becomes queryid."""
    return re.sub(r"[\W_]", "", name).lower()


def names_among(names: Iterable[Any], wanted: Sequence[str]) -> list[str]:
    """The names whose `plain_name` is in `wanted`, in the order of `wanted`."""
    found = [name for name in names if isinstance(name, str) and plain_name(name) in wanted]
    return sorted(found, key=lambda name: (wanted.index(plain_name(name)), name not in wanted))


def read_table(path: Path, lines: Lines, shape: Shape) -> Table:
    """Find a table's first row, and read on from there. The caller refuses any later row that does not fit."""
    head, lines = peek(lines)
    found = _find_header(head, shape)
    start, separator = found or _find_first_row(head, shape)
    for number, line in islice(lines, start):
        if _has_content(line):
            could_be_a_row = not found and bool(STARTS_WITH_AN_ID.match(line) or "\t" in line.rstrip())
            skip_title(path, number, line, could_be_a_row, shape.advice)

    header_line = next(lines)[1] if found else ""
    names = _names(header_line, separator)
    body = [line for _, line in head[start + bool(found) :] if _has_content(line)]
    is_quoted = separator in ",;|" or quotes_every_text(path, header_line, body, separator)
    if found:
        lines = (each for each in lines if each[1] != header_line)  # joined files repeat it

    def is_data(line: str, cells: list[str]) -> bool:
        return (len(cells) == len(names) and names[0] in shape.texts) or bool(_row_separator(line, shape))

    rows = trimmed_rows(path, lines, separator, is_quoted, is_data)
    first_rows = list(islice(rows, len(body)))
    sample = [cells for _, cells in first_rows]
    if found:
        _log.info("%s, line %d is a header row, and is skipped.", path, head[start][0])
    header = with_row_names(names, header_line, sample) if found else None
    return Table(separator, header, sample, chain(first_rows, rows))


def skip_title(name: Name, number: int, line: str, could_be_a_row: bool, advice: str) -> None:
    """Warn of a line above a table's first row. One that could be a damaged row is refused."""
    if could_be_a_row:
        raise InputError(f"{name}, line {number}: cannot read {line[:80]!r}. {advice}")
    _log.warning("%s, line %d is taken for a title, and is skipped: %r", name, number, line[:80])


def with_row_names(header: list[str], header_line: str, sample: list[list[str]]) -> list[str]:
    """Add an empty first name if R wrote the table. R quotes its header, and names no column for its row names."""
    is_from_r = header_line.startswith('"') and all(len(cells) == len(header) + 1 for cells in sample)
    return ["", *header] if is_from_r else header


def _find_header(head: Head, shape: Shape) -> tuple[int, str] | None:
    """The header's position in `head`, and its separator. A later one overrules one in a comment or split at spaces."""
    found = None
    for place, (_, line) in enumerate(head):
        if separator := _row_separator(line, shape):
            first, second, *_ = _loose_cells(line, separator)
            if has_digit(first) and second:
                break
        if found and line.lstrip().startswith("#"):
            continue
        if separator := next((each for each in shape.separators if shape.is_header(_names(line, each))), None):
            found = place, separator
            if not line.lstrip().startswith("#") and separator != WHITESPACE:  # any title splits at its spaces
                break
    return found


def _find_first_row(head: Head, shape: Shape) -> tuple[int, str]:
    """The first row's position in `head`, and its separator. If no line is a row, 0, which the caller then refuses."""
    places = [place for place, (_, line) in enumerate(head) if not COMMENT.match(line) and line.strip(',;|"\t ')]
    for place in places[: MAX_TITLES + 1]:
        if separator := _row_separator(head[place][1], shape):
            return place, separator
    return 0, shape.separators[0]


def _row_separator(line: str, shape: Shape) -> str | None:
    if COMMENT.match(line):
        return None
    return next((each for each in shape.separators if shape.is_row(_loose_cells(line, each), each)), None)


def _has_content(line: str) -> bool:
    return not line.lstrip().startswith("#") and bool(line.strip(',;|"\t '))


def _names(line: str, separator: str) -> list[str]:
    """The plain names in a header line. It may be commented out, and a column of numbers may be called #."""
    line = "number" + line[1:] if line.startswith(f"#{separator}") and separator != WHITESPACE else line.lstrip("# ")
    return list(map(plain_name, trimmed_cells(line[:10_000], separator)))


def _loose_cells(line: str, separator: str) -> list[str]:
    """The cells of a line before it is known how the file uses quotes."""
    return [cell.strip('"') for cell in trimmed_cells(line, separator)]
