"""A corpus in a table: its separator, any title above it, and the names of its columns."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from ..._util.errors import InputError
from ..cells import IN_QUOTES, NO_SEPARATOR, Rows, has_digit, verbatim_rows
from ..tables import MAX_TITLES, STARTS_WITH_AN_ID, plain_name, skip_title, with_row_names
from ..text import Head, lines_of, peek
from .files import InputFile
from .roles import ID_NAMES, TEXT_NAMES, TITLE_NAMES, Reading, Record

_SAMPLE_ROWS = 20
_ROLE_NAMES = {*ID_NAMES, *TEXT_NAMES, *TITLE_NAMES}
_FIRST_SEPARATOR = re.compile(rf'(?:"{IN_QUOTES}"|[^\t,;]*+)([\t,;])')
_ENDS_WITH_CR = re.compile(r'(?:[^"\r\n]++|"[^"]*+")*+\r++(?!\n)')
_OPEN_CELL = re.compile(rf'"{IN_QUOTES}$')
_COLUMN_NAME = re.compile(r"[^\W\d]{3,}([ -][^\W\d]+)?")
_ADVICE = "Write each document as its id, a tab and its text, or save the corpus as JSONL."
_BY_NUMBER = "give the columns' numbers, as in --id-field 1 --text-fields 2 (id_field and text_fields in Python)"


def table_records(file: InputFile, reading: Reading) -> Iterator[Record]:
    """Yield each row's cells under their columns' names. A row of blank cells gives a record with no fields."""
    name, text = file.name, file.head
    is_from_a_mac = text.count("\r") > text.count("\n") and ("\n" not in text or _ENDS_WITH_CR.match(text))
    head, lines = peek(lines_of(name, file.stream, newline="\r" if is_from_a_mac else "\n"))
    start, separator, header = _find_start(head, reading)
    for number, line in islice(lines, start):
        if _has_content(line):
            skip_title(name, number, line.rstrip(), not header and bool(STARTS_WITH_AN_ID.match(line)), _ADVICE)

    header_line = head[start][1] if header else ""
    is_padded = header is not None and separator in ",;" and all(cell.startswith(" ") for cell in header[1:])
    if header:
        header = _trimmed(next(verbatim_rows(name, lines, separator, "csv", is_padded))[1])
    quoting = reading.quoting or ("csv" if header_line.startswith('"') else None)
    rows = verbatim_rows(name, lines, separator, quoting, is_padded)
    sample = list(islice(rows, _SAMPLE_ROWS))
    filled = [(number, cells) for number, cells in sample if _is_filled(cells)]
    if header and filled:
        header = with_row_names(header, header_line, [cells for _, cells in filled])
    names = _distinct(header) if header else _names_by_position(name, filled, reading)
    return _records(name, chain(sample, rows), names, header)


def has_id_column(file: InputFile) -> bool:
    """Whether the file's first line is a header row that names a column of ids."""
    line = next(iter(file.head.lstrip().splitlines()), "")
    return any(plain_name(cell) in ID_NAMES for cell in _cells(line, _separator_of(line, [])))


def _records(name: str, rows: Rows, names: list[str], header: list[str] | None) -> Iterator[Record]:
    for number, cells in rows:
        if not cells[0].strip() and not _is_filled(cells):
            if len(cells) >= len(names):  # a blank row counts when documents are numbered, as in pandas
                yield number, {}, None
            continue
        if len(cells) != len(names) and (len(cells) < len(names) or _is_filled(cells[len(names) :])):
            raise InputError(f"{name}, line {number}: {_wrong_width(len(cells), len(names), header)}")
        if not header and not cells[0][-1:].isdigit() and _names_id_and_text(cells):
            raise InputError(f"{name}, line {number} looks like a header row. Remove it, or what stands above it.")
        if header and len(names) > 1 and cells[0].endswith(header[0]) and _trimmed(cells) == header:
            continue  # joined files repeat their header
        yield number, dict(zip(names, cells, strict=False)), None


def _find_start(head: Head, reading: Reading) -> tuple[int, str, list[str] | None]:
    """The first row's position in `head`, its separator, and its cells if it is a header."""
    filled = [(place, line.rstrip("\r\n")) for place, (_, line) in enumerate(head) if _has_content(line)]
    first_row, has_document, titles = None, False, 0
    for at, (place, line) in enumerate(filled):
        others = [other for _, other in filled[at + 1 : at + _SAMPLE_ROWS]]
        cells = _cells(line, separator := _separator_of(line, others))
        is_whole = line.count('"') % 2 == 0
        is_header = is_whole and _is_header(cells, _cells(others[0], separator) if others else None, reading)
        if is_header and (not has_document or _names_id_and_text(cells)):
            return place, separator, cells
        if is_row := _is_row(cells, separator):
            first_row, has_document = first_row or (place, separator), has_document or _is_filled(cells[1:])
        titles += not line.startswith("#")
        if titles > MAX_TITLES or (is_row and has_digit(cells[0])):
            break
    place, separator = first_row or (0, "\t")
    if reading.fields == reading.text_fields == ("1",) and _are_sentences([line for _, line in filled], separator):
        place, separator = 0, "\t"
    return place, separator, None


def _are_sentences(lines: list[str], separator: str) -> bool:
    """Whether the separators in these lines are only punctuation. A table's rows have equally many cells."""
    return len({len(_cells(line, separator)) for line in lines}) > 1 and not any(map(_OPEN_CELL.match, lines))


def _has_content(line: str) -> bool:
    return bool(line.strip(',;"\t\r\n '))


def _separator_of(line: str, next_lines: list[str]) -> str:
    """The separator after the line's first cell. If every line has a tab, a comma before it may be part of an id."""
    if not (first := _FIRST_SEPARATOR.match(line)):
        return "|" if "|" in line else NO_SEPARATOR
    all_have_tabs = all(re.match(r'[^"\t]*\t', each) for each in (line, *next_lines))
    ends_an_id = has_digit(first[0]) and " " not in first[0] and all(first[1] in each for each in next_lines)
    return "\t" if all_have_tabs and not ends_an_id else first[1]


def _cells(line: str, separator: str) -> list[str]:
    """The cells at the start of one line, before it is known how the file uses quotes."""
    return next(csv.reader([re.sub("[\r\n]", " ", line[:10_000])], delimiter=separator), None) or [""]


def _is_row(cells: list[str], separator: str) -> bool:
    """Whether the cells are a row and not a title, which has words before a comma and a space, or only one cell."""
    if len(cells) < 2 or separator == "|":
        return False
    return len(cells[0].split()) == 1 or (_is_filled(cells[1:]) and (separator == "\t" or not cells[1].startswith(" ")))


def _is_header(cells: list[str], next_cells: list[str] | None, reading: Reading) -> bool:
    names = set(map(plain_name, cells))
    if names & {plain_name(field) for field in reading.fields if not field.isdecimal()}:
        return True
    if len(cells) > 1 and cells == list(map(str, range(len(cells)))):  # pandas' names for columns that have none
        return True
    is_an_id = has_digit(cells[0]) and (next_cells is None or _id_pattern(cells[0]) == _id_pattern(next_cells[0]))
    return bool(names & _ROLE_NAMES) and not is_an_id


def _names_id_and_text(cells: list[str]) -> bool:
    names = {plain_name(cell) for cell in cells if len(cell) < 20}
    return not names.isdisjoint(ID_NAMES) and not names.isdisjoint(TEXT_NAMES)


def _id_pattern(docid: str) -> str:
    return re.sub(r"\d+", "0", docid)


def _trimmed(header: list[str]) -> list[str]:
    names = [cell.strip().removeprefix("\ufeff") for cell in header]
    while len(names) > 1 and not names[-1]:
        names.pop()
    return names


def _distinct(header: list[str]) -> list[str]:
    """The header's names, with the column's number added to each that repeats an earlier one."""
    firsts = {name: at for at, name in reversed(list(enumerate(header)))}
    return [name if firsts[name] == at else f"{name} {at + 1}" for at, name in enumerate(header)]


def _names_by_position(name: str, sample: list[tuple[int, list[str]]], reading: Reading) -> list[str]:
    """Name the columns of a table with no header row. The first is the id, unless the user says otherwise."""
    if not sample:
        return ["id", "contents"]
    place, rows = f"{name}, line {sample[0][0]}", [cells for _, cells in sample]
    if named := [field for field in reading.fields if not field.isdecimal()]:
        raise InputError(f"{place}: no header row names a column `{named[0]}`. Correct that, or {_BY_NUMBER}.")
    if not reading.fields:
        _refuse_doubtful_columns(place, rows)
    names = [str(column + 1) for column in range(len(rows[0]) if reading.fields else 2)]
    docid = reading.id_field or ("1" if "1" not in reading.text_fields else None)
    is_a_pair = len(names) == 2 and docid in names
    return ["id" if each == docid else "contents" if is_a_pair else each for each in names]


def _refuse_doubtful_columns(place: str, rows: list[list[str]]) -> None:
    is_text = [len(cells[0].split()) > 2 for cells in rows]
    ends_with_ids = all(len(cells) == 2 and len(cells[1].split()) == 1 for cells in rows)
    if ends_with_ids and (all(is_text) or (any(is_text) and all(has_digit(cells[1]) for cells in rows))):
        raise InputError(f"{place}: the text seems to come before the id. To say so, add --id-field 2 --text-fields 1.")
    could_be_header = [all(_COLUMN_NAME.fullmatch(cell.strip()) for cell in cells) for cells in rows]
    if len(rows) > 1 and len(rows[0]) > 1 and could_be_header[0] and not any(could_be_header[1:]):
        raise InputError(
            f"{place} could be a header row or a document. If it is a header, name its columns with --id-field and "
            f"--text-fields. Otherwise {_BY_NUMBER}."
        )


def _wrong_width(count: int, width: int, header: list[str] | None) -> str:
    if header:
        return f"it has {count} columns, and the header {width}. Put quotes around a text that holds the separator."
    if count < 2:
        return f"it has no tab before the text. {_ADVICE} If each line is a text, add --text-fields 1."
    return (
        f"it has {count} columns and not {width}, and no header row says what they are. Give the columns' numbers, "
        "as in --id-field 1 --text-fields 2 3 (id_field and text_fields in Python)."
    )


def _is_filled(cells: list[str]) -> bool:
    return any(map(str.strip, cells))
