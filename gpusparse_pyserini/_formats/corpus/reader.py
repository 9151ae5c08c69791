"""The records in a file of any kind."""

import importlib
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
import pyarrow as pa

from ..._util.errors import InputError, brief_reason
from ..json_objects import read_objects
from ..text import Record as Block
from ..text import lines_as_saved, lines_of, refuse_unsupported
from .files import InputFile, Kind
from .roles import Reading, Record
from .table import table_records
from .trec import trec_records

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_JSON_ADVICE = 'Write each document as {"id": "d1", "contents": "its text"}.'
_ROWS_AT_A_TIME, _PARQUET_BUFFER_BYTES = 1024, 1 << 20

Records = tuple[str, Iterator[Record], bool]  # the arguments of `TextReader.batches`


def read_records(file: InputFile, reading: Reading) -> Records:
    kind = file.kind
    if kind in (Kind.PARQUET, Kind.ARROW):
        return f"{file.name}, row", _columnar_records(file, kind), False
    refuse_unsupported(file.name, file.stream)
    if kind == Kind.OTHER:
        return f"{file.name}, line", table_records(file, reading), True
    read = _json_records if kind == Kind.JSON else trec_records
    return f"{file.name}, line", read(file.name, lines_of(file.name, file.stream)), False


def prose_records(files: Iterable[InputFile]) -> Iterator[Record]:
    """One for each file, with its path as the id."""
    for file in files:
        whole = Block(file.name)
        for number, line in lines_as_saved(file.name, file.stream, "\n"):
            whole.add(number, line)
        yield str(file.relative), {"id": str(file.relative), "contents": whole.text("")}, None


def _json_records(name: str, lines: Iterator[tuple[int, str]]) -> Iterator[Record]:
    for number, (fields, raw) in read_objects(name, lines, lambda raw: (_OBJECT.decode(raw), raw), _JSON_ADVICE):
        yield number, fields, raw


def _columnar_records(file: InputFile, kind: Kind) -> Iterator[Record]:
    number = 0
    try:
        with ExitStack() as stack:
            for batch in _batches(file, kind, stack):
                for start in range(0, len(batch), _ROWS_AT_A_TIME):
                    for fields in batch.slice(start, _ROWS_AT_A_TIME).to_pylist():
                        yield (number := number + 1), fields, None
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{file.name}: the {kind.name.title()} data after row {number} is damaged or cut short "
            f"({brief_reason(error)}). Fetch it again."
        ) from error


def _batches(file: InputFile, kind: Kind, stack: ExitStack) -> Iterable[pa.RecordBatch]:
    if kind == Kind.ARROW and file.stream.peek(1).startswith(b"\xff"):  # as Hugging Face's `datasets` saves
        return pa.ipc.open_stream(file.stream)
    whole = _seekable(file, stack)
    if kind == Kind.ARROW:
        table = pa.ipc.open_file(whole)
        return map(table.get_batch, range(table.num_record_batches))
    parquet = importlib.import_module("pyarrow.parquet")
    table = parquet.ParquetFile(whole, buffer_size=_PARQUET_BUFFER_BYTES, pre_buffer=False)
    return table.iter_batches(_ROWS_AT_A_TIME, use_threads=False)


def _seekable(file: InputFile, stack: ExitStack) -> Any:
    """These formats are read from their end, so what is packed or in a pipe is first copied."""
    if file.path and file.path.is_file():
        plain = stack.enter_context(file.path.open("rb"))
        if plain.read(4) == file.stream.peek(4)[:4]:
            return plain
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
    shutil.copyfileobj(file.stream, copy)
    return copy
