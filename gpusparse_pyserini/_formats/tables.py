"""What topics, runs and qrels share when they are tables: a separator, perhaps a header, and perhaps quotes.

The first row decides the separator. That is the header if one comes before the data, and otherwise the first line
that has the shape of the data. Only comments and titles may stand above it.
"""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any, NamedTuple

from .._index.vocabulary import JAVA_BLANKS
from .._util.errors import FirstWarnings, InputError
from .text import MAX_LINE_CHARACTERS, Lines, peek

_log = logging.getLogger(__name__)

WHITESPACE = " "  # as a separator: any run of ASCII blanks
QID_NAMES = ("qid", "queryid", "topicid", "questionid", "queryno", "topicno", "topicnumber")

_MAX_TITLES = 3  # above a table that has no header
_ASCII_WORD = re.compile(r"\S+", re.ASCII)  # an id may hold other spaces, such as U+00A0
_QUOTED = re.compile(r'"(?! )(?:[^"]++|"")*+(?<! )"')  # with a space inside it, a quote is a token of its own
_COMMENT = re.compile(r"\s*#+(\s|$)")  # an id may start with # too
_STARTS_WITH_AN_ID = re.compile(r"\s*[^\s\d]*\d")

Head = list[tuple[int, str]]
Rows = Iterator[tuple[int, list[str]]]  # each row's line number and cells


class Shape(NamedTuple):
    """How to know the rows of one kind of table."""

    separators: str  # in order of preference
    is_header: Callable[[list[str]], bool]  # from its cells' plain names
    is_row: Callable[[list[str], str], bool]  # from its cells and their separator
    advice: str  # how to write such a file
    texts: Sequence[str] = ()  # the plain names of columns of text, which may start with #


class Table(NamedTuple):
    separator: str
    header: list[str] | None  # its cells' plain names
    sample: list[list[str]]  # the cells of the first rows
    rows: Rows  # all of them


def plain_name(name: str) -> str:
    """The name of a column or a field without its case and punctuation: Query-ID becomes queryid."""
    return re.sub(r"[\W_]", "", name).lower()


def names_among(names: Iterable[Any], wanted: Sequence[str]) -> list[str]:
    """The names whose plain form is wanted, the preferred first."""
    found = [name for name in names if isinstance(name, str) and plain_name(name) in wanted]
    return sorted(found, key=lambda name: (wanted.index(plain_name(name)), name not in wanted))


def has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


def words(line: str) -> list[str]:
    return line.split() if line.isascii() else _ASCII_WORD.findall(line)


def read_table(path: Path, lines: Lines, shape: Shape) -> Table:
    """Find a table's first row, and read on from there. The caller refuses any later row that does not fit."""
    head, lines = peek(lines)
    found = _find_header(head, shape)
    start, separator = found or _find_first_row(head, shape)
    for number, line in islice(lines, start):
        if _has_content(line):
            if not found and (_STARTS_WITH_AN_ID.match(line) or "\t" in line.rstrip()):
                raise InputError(f"{path}, line {number}: cannot read {line[:80]!r}. {shape.advice}")
            _log.warning("%s, line %d is taken for a title, and is skipped: %r", path, number, line[:80])

    header_line = next(lines)[1] if found else ""
    body = [line for _, line in head[start + bool(found) :] if _has_content(line)]
    is_quoted = separator in ",;|" or _quotes_all_text(path, header_line, body, separator)
    if found:
        lines = (each for each in lines if each[1] != header_line)
    names = _names(header_line, separator)
    rows = _rows(path, lines, separator, is_quoted, shape, len(names) if names[0:1] and names[0] in shape.texts else 0)
    first_rows = list(islice(rows, len(body)))
    sample, header = [cells for _, cells in first_rows], None
    if found:
        _log.info("%s, line %d is a header row, and is skipped.", path, head[start][0])
        header = names
        if header_line.startswith('"') and all(len(cells) == len(header) + 1 for cells in sample):
            header.insert(0, "")  # R gives no name to its column of row names
    return Table(separator, header, sample, chain(first_rows, rows))


def _find_header(head: Head, shape: Shape) -> tuple[int, str] | None:
    """The place and separator of the last line that is a header, among those before the data."""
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
    """The place and separator of the first row. If no line is one, the first is given, for the caller to refuse."""
    places = [place for place, (_, line) in enumerate(head) if not _COMMENT.match(line) and line.strip(',;|"\t ')]
    for place in places[: _MAX_TITLES + 1]:
        if separator := _row_separator(head[place][1], shape):
            return place, separator
    return 0, shape.separators[0]


def _row_separator(line: str, shape: Shape) -> str | None:
    if _COMMENT.match(line):
        return None
    return next((each for each in shape.separators if shape.is_row(_loose_cells(line, each), each)), None)


def _has_content(line: str) -> bool:
    return not line.lstrip().startswith("#") and bool(line.strip(',;|"\t '))


def _names(line: str, separator: str) -> list[str]:
    """The plain names in a header line. It may be commented out, and a column of numbers may be called #."""
    line = "number" + line[1:] if line.startswith(f"#{separator}") and separator != WHITESPACE else line.lstrip("# ")
    return list(map(plain_name, _split(line[:10_000], separator)))


def _loose_cells(line: str, separator: str) -> list[str]:
    """The cells of a line before it is known how the file uses quotes."""
    return [cell.strip('"') for cell in _split(line, separator)]


def _split(line: str, separator: str) -> list[str]:
    if separator == WHITESPACE:
        return words(line)
    first, found, rest = line.partition(separator)  # much faster than `split` on an encoded topic's long line
    others = rest.split(separator) if separator != ":" and separator in rest else [rest] * bool(found)
    return [first.strip(), *map(str.strip, others, repeat(JAVA_BLANKS))]


def _quotes_all_text(path: Path, header_line: str, body: list[str], separator: str) -> bool:
    """Whether the file is written as R writes, with quotes around every text and not only where they are needed."""
    if separator == ":":
        return False
    columns = zip(*(_split(line, separator) for line in body), strict=False)
    quoted = [all(map(_QUOTED.fullmatch, column)) for column in columns]
    if header_line.startswith('"') or any(quoted[:1]):
        return True
    if any(quoted):
        _log.warning(
            "%s has quotes around every value of a column. They are taken for a spreadsheet's, and removed.", path
        )
    return any(quoted)


def _rows(path: Path, lines: Lines, separator: str, is_quoted: bool, shape: Shape, width: int) -> Rows:
    """Yield the rows, without comments and rows of empty cells. A row of `width` cells is no comment."""
    warn, is_blank_separated = FirstWarnings(_log), separator in (WHITESPACE, "\t")
    for number, line in lines:
        if is_blank_separated and line.isascii() and '"' not in line and "#" not in line:
            # As for each of a run's millions of lines. Between tabs, a cell may also hold spaces or be empty.
            if separator == WHITESPACE:
                yield number, line.split()
                continue
            if " " not in line and len(cells := line.split()) == line.count("\t") + 1:
                yield number, cells
                continue
        if '"' in line and is_quoted and not _COMMENT.match(line):
            cells = _read_csv_row(path, number, line, lines, separator)
        else:
            cells = _split(line, separator)
            if '"' in line:
                cells = [_unquoted(cell, f"{path}, line {number}", warn) for cell in cells]
        if any(cells) and (not cells[0].startswith("#") or len(cells) == width or _row_separator(line, shape)):
            yield number, cells


def _read_csv_row(path: Path, number: int, line: str, lines: Lines, separator: str) -> list[str]:
    """One row, which takes further lines if a quoted cell has a line break."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))  # encoded topics pass its default
    text = (each.strip(" ") + "\n" for each in chain([line], (each for _, each in lines)))
    try:
        cells = next(csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{path}, line {number}: its quotes do not pair up ({error}). "
            "Put quotes around a whole value, and write a quote inside it twice."
        ) from error
    return [cell.strip(JAVA_BLANKS) for cell in cells]


def _unquoted(cell: str, place: str, warn: FirstWarnings) -> str:
    """A cell without its quotes, if they are a spreadsheet's: it then holds a quote, a comma or a semicolon."""
    if not _QUOTED.fullmatch(cell):
        return cell
    text = cell[1:-1]
    if '"' in text:
        return text.replace('""', '"')
    if "," in text or ";" in text:
        warn("removed", f"{place}: the quotes around {cell[:40]} are taken for a spreadsheet's, and removed.")
        return text
    warn("kept", f"{place}: the quotes around {cell[:40]} are kept as part of it, since other rows have none.")
    return cell
