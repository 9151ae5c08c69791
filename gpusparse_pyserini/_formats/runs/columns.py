"""Runs and qrels as rows of a qid, a docid and numbers, whether the file is a table or JSON."""

import logging
import math
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from ..._index.vocabulary import JAVA_BLANKS
from ..._util.errors import InputError
from ..cells import WHITESPACE, Rows, words
from ..json_objects import JsonObject, read_plain_objects, starts_json
from ..tables import QID_NAMES, Shape, Table, plain_name, read_table
from ..text import Lines, peek, read_lines

_log = logging.getLogger(__name__)

# The plain names that a header may give each column, the preferred first.
COLUMN_NAMES = {
    "qid": (*QID_NAMES, "topic", "query", "q", "qno", "id"),
    "docid": ("docno", "docid", "corpusid", "documentid", "passageid", "pid", "did", "doc", "document", "passage"),
    "rank": ("rank", "position"),
    "score": ("score", "sim", "similarity"),
    "grade": ("relevance", "rel", "label", "grade", "judgment", "judgement", "rating", "score"),
    "tag": ("tag", "runid", "runtag", "runname", "run", "system", "name"),
}
_FILLER = re.compile(r"(Q?0|\d) ")


class Columns(NamedTuple):
    places: dict[str, int]  # the column of each key of COLUMN_NAMES that the header names; empty with no header
    sample: list[list[str]]  # the cells of the first rows
    rows: Rows


def read_columns(path: Path, needed: Collection[str], advice: str) -> Columns:
    """Open a run or qrels. A header counts if it names the qid, the docid and one of the columns `needed`."""
    head, lines = peek(_without_nul(path, read_lines(path)))
    table = _json_table(path, lines, advice) if starts_json(head) else read_table(path, lines, _shape(advice))
    header = table.header or []
    places = {
        role: header.index(name) for role, names in COLUMN_NAMES.items() for name in names[::-1] if name in header
    }
    is_named = {"qid", "docid"} <= places.keys() and not places.keys().isdisjoint(needed)
    if is_named and all(len(cells) == len(header) for cells in table.sample):
        return Columns(places, table.sample, _with_decimal_points(table, table.rows))
    if not is_named and (not table.separator or (len(header) == 3 and len(places) == 3)):
        raise InputError(f"{path} has the columns {', '.join(header)}. {advice}")
    if header and table.sample:
        _log.warning("%s: its header does not tell what the columns are, so they are read by their order.", path)
    width = sum(map(bool, table.sample[0])) if table.sample else 0
    rows = _with_decimal_points(table, _tidied(table.rows, table.separator, width))
    first_rows = list(islice(rows, len(table.sample)))
    return Columns({}, [cells for _, cells in first_rows], chain(first_rows, rows))


def is_number(text: str) -> bool:
    with suppress(ValueError):
        return not math.isnan(float(text))
    return False


def _shape(advice: str) -> Shape:
    return Shape(f"\t,;|{WHITESPACE}", _is_header, _is_row, advice)


def _is_header(names: list[str]) -> bool:
    has_ids = all(set(names) & set(COLUMN_NAMES[role]) for role in ("qid", "docid"))
    return len(names) >= 3 and (has_ids or names[0] in COLUMN_NAMES["qid"]) and not any(map(str.isdigit, names))


def _is_row(cells: list[str], separator: str) -> bool:
    if len(cells) < 3 or len(words(cells[0])) != 1:
        return False
    if separator == "\t" and _FILLER.match(cells[1]):  # spaces separate this line's columns too
        return False
    return any(is_number(cell.replace(",", ".")) for cell in cells[2:])


def _without_nul(path: Path, lines: Lines) -> Lines:
    for number, line in lines:
        if "\0" in line:  # trec_eval's C code would cut an id there
            raise InputError(f"{path}, line {number}: it holds a NUL character. Check that this is the right file.")
        yield number, line


def _tidied(rows: Rows, separator: str, width: int) -> Rows:
    """The rows without empty cells. A line of a tab-separated file that has too few tabs is split at its spaces."""

    def tidy(cells: list[str]) -> list[str]:
        filled = list(filter(None, cells))
        return words(" ".join(filled)) if separator == "\t" and not len(filled) == width >= 3 else filled

    if separator == WHITESPACE:
        return rows
    return (row if len(row[1]) == width >= 3 and all(row[1]) else (row[0], tidy(row[1])) for row in rows)


def _with_decimal_points(table: Table, rows: Rows) -> Rows:
    """The rows with 9,5 written as 9.5, if semicolons separate them, as in a spreadsheet with decimal commas."""
    if table.separator != ";":
        return rows
    return ((number, [*cells[:2], *map(_pointed, cells[2:])]) for number, cells in rows)


def _pointed(cell: str) -> str:
    return cell.replace(",", ".") if re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", cell) else cell


def _json_table(path: Path, lines: Lines, advice: str) -> Table:
    """{qid: {docid: number}}, or an object with named fields for each row, as a table with no separator."""
    objects = read_plain_objects(path, lines, advice)
    first = list(islice(objects, 1))
    keys = [key for _, fields in first for key, value in fields.items() if isinstance(value, str | int | float)]

    def rows() -> Rows:
        for number, fields in chain(first, objects):
            if keys:
                yield number, [_cell(fields.get(key)) for key in keys]
                continue
            for qid, values in fields.pairs:
                if not isinstance(values, JsonObject):
                    raise InputError(f'{path}, query {qid[:40]!r}: write its documents as {{"docid": number}}.')
                yield from ((number, [_cell(qid), _cell(docid), _cell(value)]) for docid, value in values.pairs)

    return Table("", list(map(plain_name, keys)) or ["qid", "docid", "score"], [], rows())


def _cell(value: Any) -> str:
    """A JSON value as the text of a cell. One that cannot be a cell becomes empty, which its reader refuses."""
    return "" if value is None or "\0" in str(value) else str(value).strip(JAVA_BLANKS)
