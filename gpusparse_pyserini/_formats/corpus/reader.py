"""The records in a corpus file: a table, JSON, TREC's SGML, Parquet, Arrow or prose."""

import html
import importlib
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import msgspec
import pyarrow as pa

from ..._util.errors import InputError, brief_reason
from ..json_objects import FileObjects
from ..text import Block, Lines, lines_of, refuse_unsupported
from .files import TREC_START, InputFile, Kind
from .roles import Reading, Record
from .table import table_records

_OBJECT = msgspec.json.Decoder(dict[str, Any])
_JSON_ADVICE = 'Write each document as {"id": "d1", "contents": "its text"}.'
_ROWS_AT_A_TIME, _PARQUET_BUFFER_BYTES = 1024, 1 << 20
INDEXED_TAGS = ("text", "headline", "title", "hl", "head", "ttl", "dd", "date", "lp", "leadpara")  # by Anserini
_TREC_END = re.compile(r"(?<=</DOC>)", re.IGNORECASE)
_TAG = re.compile(r"<(/?)([a-zA-Z]\w*)[^<>]*>|<!--[^<>]*-->")

Records = tuple[str, Iterable[Record], bool]  # the arguments of `TextReader.batches`


def read_records(file: InputFile, reading: Reading) -> Records:
    kind = file.kind
    if kind in (Kind.PARQUET, Kind.ARROW):
        return f"{file.name}, row", _columnar_records(file, kind), False
    refuse_unsupported(file.name, file.stream)
    if kind == Kind.OTHER:
        return f"{file.name}, line", table_records(file, reading), True
    if kind == Kind.JSON:
        return f"{file.name}, line", FileObjects(file.name, file.stream, _OBJECT.decode, _JSON_ADVICE), False
    return f"{file.name}, line", _trec_records(file.name, lines_of(file.name, file.stream)), False


def prose_records(files: Iterable[InputFile]) -> Iterator[Record]:
    """Yield one record for each file, with its path as the id."""
    for file in files:
        whole = Block(file.name)
        for number, line in lines_of(file.name, file.stream, newline="\n"):
            whole.add(number, line)
        yield str(file.relative), {"id": str(file.relative), "contents": whole.text("")}, None


def _trec_records(name: str, lines: Lines) -> Iterator[Record]:
    """Yield each of TREC's `<DOC>` blocks of SGML, with its `<DOCNO>` as the id."""
    block = Block(name)
    for number, line in lines:
        for piece in filter(str.strip, _TREC_END.split(line)):
            if bool(TREC_START.match(piece + " ")) == bool(block.characters):
                raise _unpaired(name, block.line_numbers[0] if block.characters else number)
            block.add(number, piece)
            if piece.upper().endswith("</DOC>"):
                yield block.line_numbers[0], _trec_fields(block.text()), None
                block = Block(name)
    if block.characters:
        raise _unpaired(name, block.line_numbers[0])


def _trec_fields(block: str) -> dict[str, str]:
    """`contents` has the elements that Anserini indexes, or else all text but the id. Others keep their tags' names."""
    pieces: dict[str, list[str]] = {}
    open_tags: list[str] = []
    for text, slash, tag in zip(*[iter([*_TAG.split(block), None, None])] * 3, strict=True):
        if text.strip():
            is_indexed = any(each in INDEXED_TAGS for each in open_tags)
            pieces.setdefault("contents" if is_indexed else [*open_tags, "", ""][1], []).append(html.unescape(text))
        if tag and not slash:
            open_tags.append(tag.lower())
        elif tag and tag.lower() in open_tags:  # HTML leaves some tags open
            del open_tags[open_tags.index(tag.lower()) :]
    fields = {name: "\n".join(map(str.strip, texts)) for name, texts in pieces.items()}
    if "contents" not in fields:
        others = [name for name in fields if name not in ("docno", "docid", "dochdr", "docoldno")]
        fields["contents"] = "\n".join([fields.pop(name) for name in others])
    return {"id": fields.pop("docno", ""), **fields}


def _unpaired(name: str, number: int) -> InputError:
    return InputError(f"{name}, line {number}: <DOC> and </DOC> do not pair up. The file may be damaged or cut short.")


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
    """The file, or a temporary copy if it is compressed or a pipe. Parquet and Arrow files are read from their end."""
    if file.path and file.path.is_file():
        plain = stack.enter_context(file.path.open("rb"))
        if plain.read(4) == file.stream.peek(4)[:4]:
            return plain
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115 - the stack closes it
    shutil.copyfileobj(file.stream, copy)
    return copy
