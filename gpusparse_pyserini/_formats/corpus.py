"""A file of documents' texts: JSON, a table or Parquet."""

import importlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from .._core.documents import Texts
from .._util.errors import InputError, brief_reason
from .json_objects import read_objects, starts_json
from .records import CORPUS_ADVICE, ID_NAMES, TEXT_NAMES, Record, TextReader
from .tables import Shape, has_digit, plain_name, read_table
from .text import Lines, is_parquet, peek

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_PLAIN_ID = re.compile(r'[^\s,;"]+')
_PARQUET_ROWS, _PARQUET_BUFFER_BYTES = 1024, 1 << 20
_TABLE_ADVICE = "Write each document on one line, as its id, a tab and its text, or save the corpus as JSONL."


def read_corpus(path: Path, lines: Lines, reader: TextReader) -> Iterator[Texts]:
    """`lines` are the file's, and are not read if it is Parquet."""
    if is_parquet(path):
        return reader.batches(f"{path}, row", _parquet_records(path))
    head, lines = peek(lines)
    return reader.batches(f"{path}, line", (_json_records if starts_json(head) else _table_records)(path, lines))


def _json_records(path: Path, lines: Lines) -> Iterator[Record]:
    for number, (fields, raw) in read_objects(path, lines, lambda raw: (_OBJECT.decode(raw), raw), CORPUS_ADVICE):
        yield number, fields, raw


def _parquet_records(path: Path) -> Iterator[Record]:
    parquet, number = importlib.import_module("pyarrow.parquet"), 0
    try:
        with path.open("rb") as file:
            table = parquet.ParquetFile(file, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
            for batch in table.iter_batches(_PARQUET_ROWS, use_threads=False):
                for fields in batch.to_pylist():
                    yield (number := number + 1), fields, None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{path}: the Parquet data after row {number} is damaged or cut short ({brief_reason(error)}). "
            "Fetch it again."
        ) from error


def _table_records(path: Path, lines: Lines) -> Iterator[Record]:
    table = read_table(path, lines, Shape("\t,;", _is_header, _is_row, _TABLE_ADVICE))
    names = table.header or ["id", "contents"]
    is_swapped = not table.header and table.sample and all(map(_is_text_and_id, table.sample))
    for number, cells in table.rows:
        if is_swapped:
            raise InputError(
                f"{path}, line {number}: the text seems to come before the id. Add a header row to say so."
            )
        if len(cells) < len(names) or any(cells[len(names) :]):
            raise InputError(f"{path}, line {number}: {_wrong_width(len(cells), table.header)}")
        if not table.header and plain_name(cells[0]) in ID_NAMES:
            raise InputError(f"{path}, line {number} looks like a header row. Put it first, and name a column `text`.")
        yield number, dict(zip(names, cells, strict=False)), None


def _wrong_width(count: int, header: list[str] | None) -> str:
    if header:
        return f"it has {count} of the header's {len(header)} columns. {_TABLE_ADVICE}"
    if count < 2:
        return f"it has no tab before the text. {_TABLE_ADVICE}"
    return (
        f"it has {count} columns, and no header row says what they are. Add one that names `id`, `text` and any "
        "`title`. If they are parts of one text, save the corpus as JSONL."
    )


def _is_text_and_id(cells: list[str]) -> bool:
    return len(cells) == 2 and len(cells[0].split()) > 2 and len(cells[1].split()) == 1


def _is_header(names: list[str]) -> bool:
    return bool({*names} & {*ID_NAMES} and {*names} & {*TEXT_NAMES}) and not has_digit(names[0])


def _is_row(cells: list[str], separator: str) -> bool:
    """A title may hold a comma or end in tabs, so an id with spaces or punctuation needs a tab and a text after it."""
    return len(cells) > 1 and bool(_PLAIN_ID.fullmatch(cells[0]) or (separator == "\t" and cells[0] and cells[1]))
