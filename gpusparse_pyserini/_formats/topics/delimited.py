"""Topics in a table: TSV, CSV, `id:query`, and DPR's questions and answers."""

import ast
import json
import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ..._util.errors import FirstWarnings, InputError
from ..cells import Rows, has_digit
from ..tables import Shape, Table, plain_name, read_table
from ..text import Lines
from .fields import ID_NAMES, QUERY_NAMES, Entry, FieldChooser, Query, checked_vector

_log = logging.getLogger(__name__)

TSV_ADVICE = "Write each topic as its id, a tab, and the query, on one line."

_SEPARATOR_NAMES = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar", ":": "colon"}
_PLAIN_ID = re.compile(r"[^\s,;|:{\[]+")
_LIST = re.compile(r"""\[["'].*["']\]|\[\]""", re.DOTALL)  # in encoded text, a bracket has a space after it
_VECTOR_START = re.compile(r"""\{(\s*["'][^"'\s]+["']\s*:|["']|\d+\s*:|\}$)""")
_PRIORITY = re.compile(r"[1-4]:")


def parse_table(path: Path, lines: Lines) -> Iterator[Entry]:
    table = read_table(path, lines, Shape("".join(_SEPARATOR_NAMES), _is_header, _is_row, TSV_ADVICE, QUERY_NAMES))
    if table.header:
        return _named_columns(path, table, table.header)
    if table.sample and all(map(_is_question, table.sample)):
        _log.info("%s has questions and answers with no ids. As in Pyserini, they are numbered from 0.", path)
        return (Entry(number, str(place), cells[0]) for place, (number, cells) in enumerate(table.rows))
    return _first_two_columns(path, table)


def _is_header(names: list[str]) -> bool:
    queries = [name for name in names if name in QUERY_NAMES]
    return bool(_id_columns(names) and queries) and not has_digit(names[0])


def _id_columns(names: list[str]) -> list[int]:
    """The columns that could hold the id, the preferred first. pandas leaves the column of its index unnamed."""
    known = [column for column, name in enumerate(names) if name in ID_NAMES]
    return known or [column for column, name in enumerate(names) if name.endswith("id")] or [0] * (names[:1] == [""])


def _is_row(cells: list[str], separator: str) -> bool:
    if len(cells) < 2:
        return False
    if separator == "\t" and cells[1]:
        return len(cells[0].split()) == 1 or _is_question(cells)
    return bool(_PLAIN_ID.fullmatch(cells[0])) and has_digit(cells[0])


def _is_question(cells: list[str]) -> bool:
    is_an_id = len(cells[0].split()) == 1 and has_digit(cells[0])
    return len(cells) > 1 and not is_an_id and bool(_LIST.fullmatch(cells[1]))


def _named_columns(path: Path, table: Table, header: list[str]) -> Iterator[Entry]:
    ids, queries = _id_columns(header), [column for column, name in enumerate(header) if name in QUERY_NAMES]
    chooser, warn = FieldChooser(), FirstWarnings(_log)
    for number, cells in table.rows:
        place = f"{path}, line {number}"
        if len(cells) <= max(ids[0], queries[0]):
            raise _too_few_columns(place, table.separator)
        if any(cells[len(header) :]):
            _refuse_split_query(place, table.separator)
            warn("columns", f"{place} has more columns than the header. Those on the right are ignored.")
        qid = chooser.qid([(header[at], cells[at]) for at in ids if at < len(cells)], place)
        text = chooser.query([(header[at], cells[at]) for at in queries if at < len(cells)], place)
        yield Entry(number, qid, _query(text, place))


def _first_two_columns(path: Path, table: Table) -> Iterator[Entry]:
    rows, warn = _without_unknown_header(path, table), FirstWarnings(_log)
    has_priorities = table.separator == ":" and all(_PRIORITY.match(cells[-1]) for cells in table.sample)
    for number, cells in rows:
        place = f"{path}, line {number}"
        if len(cells) < 2:
            raise _too_few_columns(place, table.separator)
        if plain_name(cells[0]) in ID_NAMES and _is_header(list(map(plain_name, cells))):
            raise InputError(f"{place} is a header row below other rows. Remove it, or what stands above it.")
        if any(cells[2:]):
            _refuse_split_query(place, table.separator)
            warn(
                "columns",
                f"{place} has {len(cells)} columns, and the second is taken as the query. "
                "To search with another, add a header row that calls it `query`.",
            )
        if has_priorities and _PRIORITY.match(cells[1]):
            warn("priority", f"{place} is read as `id:priority:query`, as in the Million Query track of 2009.")
            cells[1] = cells[1][2:]
        yield Entry(number, cells[0], _query(cells[1], place))


def _without_unknown_header(path: Path, table: Table) -> Rows:
    """The rows, without the first if it is a header that names an id column but no known query column."""
    for number, cells in islice(table.rows, 1):
        if plain_name(cells[0]) in ID_NAMES and len(cells) > 1:
            _log.warning("%s, line %d looks like a header row, and is skipped.", path, number)
            continue
        others = [row[0] for row in table.sample[1:]]
        if others and not has_digit(cells[0]) and all(map(has_digit, others)):
            _log.warning("%s, line %d is searched as a topic. If it is a header row, remove it.", path, number)
        yield number, cells
    yield from table.rows


def _too_few_columns(place: str, separator: str) -> InputError:
    return InputError(f"{place}: no {_SEPARATOR_NAMES[separator]} before the query. {TSV_ADVICE}")


def _refuse_split_query(place: str, separator: str) -> None:
    if separator != "\t":
        raise InputError(
            f"{place}: a further {_SEPARATOR_NAMES[separator]} could be part of the query, or start another column. "
            "Put quotes around the query, or name every column in a header row."
        )


def _query(text: str, place: str) -> Query:
    """A cell's text, or the vector that it spells in JSON or as Python prints a dict."""
    if text.startswith("[") and text != "[]" and _LIST.fullmatch(text):
        raise InputError(f"{place}: the query is a list. Give text, or an object of term weights.")
    if not _VECTOR_START.match(text):
        return text
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            vector = parse(text)
            if isinstance(vector, dict):
                break
    else:
        raise InputError(f'{place}: the query starts as a vector, but is not valid JSON. Write it as {{"token": 2}}.')
    return checked_vector(vector, place)
