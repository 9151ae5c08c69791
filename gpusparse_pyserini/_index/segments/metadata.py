"""The fields of a segment's stored documents as Arrow columns, for filters. docs/index-format.md describes them."""

import hashlib
import math
import struct
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from ..._util.arrays import narrowed, starts_of
from ..manifest import damaged
from ..records import METADATA, TEXT_FIELDS, StoredFields, record_of
from ..sizes import STEP_SIZES, StepSizes
from ..strings import StringTable, as_arrow, as_numpy

Kind = Literal["string", "number", "boolean", "other"]  # the last has no values that a filter can compare

WHOLE_CHARACTERS = 64  # a longer string keeps so many, and a hash for the rest

_KINDS: dict[type, Kind] = {str: "string", int: "number", float: "number", bool: "boolean"}
_LEFT_OUT = ("id", "vector", *TEXT_FIELDS)
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_BYTES_PER_ENTRY, _BYTES_PER_VALUE = 8, 160  # in a writer's memory, for a document's value and for a distinct one
_DAMAGE = (msgspec.DecodeError, pa.ArrowException, OSError, StopIteration, ValueError, AttributeError)


def shortened(text: str) -> str:
    """What a column keeps of a string. It tells unequal ones apart, and keeps the order against any short one."""
    if len(text) <= WHOLE_CHARACTERS:
        return text
    return text[:WHOLE_CHARACTERS] + hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def as_bytes(kind: Kind, values: Iterable[Any]) -> pa.Array:
    """Values of one kind, as bytes that are ordered as they are. Arrow would round a large integer beside a float."""
    if kind == "string":
        return StringTable.of(values).as_arrow()
    encoded = list(map(_number_bytes, values))
    return StringTable(np.frombuffer(b"".join(encoded), np.uint8), starts_of(list(map(len, encoded)))).as_arrow()


def _number_bytes(number: float) -> bytes:
    try:
        nearest = number + 0.0  # which also makes -0.0 positive
    except OverflowError:
        nearest = math.inf if number > 0 else -math.inf
    [bits] = struct.unpack(">q", struct.pack(">d", nearest))
    ordered = (bits + 2**63 if bits >= 0 else ~bits).to_bytes(8)
    return ordered + (int(number) - int(nearest) + 2**79).to_bytes(10) if 2**53 <= abs(nearest) <= 2**128 else ordered


class Column(NamedTuple):
    """Entry i says that the document `docs[i]` of a chunk has the value `values[codes[i]]`."""

    values: pa.Array  # as `as_bytes` gives them
    codes: np.ndarray | None  # None if entry i has value i
    docs: np.ndarray | None  # None if entry i is that of document i, for every document


class Chunk(msgspec.Struct):
    """The columns of some neighbouring documents. A field whose values are all empty lists or null has none."""

    doc_count: int
    fields: dict[str, dict[Kind, memoryview]]  # each an Arrow stream


class Metadata:
    """A column is unpacked when it is first needed."""

    def __init__(self, data: np.ndarray, sizes: np.ndarray, doc_count: int, folder: Path | None) -> None:
        self._folder, self._columns = folder, dict[tuple[int, str, Kind], Column]()
        spans = pairwise(starts_of(sizes).tolist())
        try:
            self.chunks = [msgspec.msgpack.decode(data[start:stop].data, type=Chunk) for start, stop in spans]
        except _DAMAGE as error:
            raise self._unreadable(error) from error
        self.starts = starts_of([chunk.doc_count for chunk in self.chunks]).tolist()
        if self.starts[-1] != doc_count:
            raise damaged(folder)
        self.kinds: dict[str, set[Kind]] = {}  # by field
        for chunk in self.chunks:
            for name, columns in chunk.fields.items():
                self.kinds.setdefault(name, set()).update(columns)

    @classmethod
    def of(cls, documents: Iterable[StoredFields], doc_count: int) -> "Metadata":
        """The columns of documents that were stored without any, made in memory."""
        chunks: list[np.ndarray] = [np.empty(0, np.uint8)]
        writer = MetadataWriter(chunks.append, STEP_SIZES)
        for stored in documents:
            writer.add(stored)
        sizes = writer.finish()
        return cls(np.concatenate(chunks), sizes, doc_count, None)

    def column(self, number: int, name: str, kind: Kind) -> Column | None:
        if (stream := self.chunks[number].fields.get(name, {}).get(kind)) is None:
            return None
        if (key := (number, name, kind)) not in self._columns:
            try:
                self._columns[key] = _unpacked(stream, self.chunks[number].doc_count)
            except _DAMAGE as error:
                raise self._unreadable(error) from error
        return self._columns[key]

    def _unreadable(self, error: Exception) -> Exception:
        return damaged(self._folder, f"its documents' fields cannot be read ({error})")


def _unpacked(stream: memoryview, doc_count: int) -> Column:
    batch = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
    batch.validate(full=True)
    gaps, values = batch.columns
    gaps, codes = as_numpy(gaps), as_numpy(values.indices)
    if len(gaps) == doc_count and (gaps == 1).all():
        return Column(values.dictionary, None if len(values.dictionary) == doc_count else codes, None)
    return Column(values.dictionary, codes, np.cumsum(gaps, dtype=np.int32) - 1)


class _OpenColumn:
    def __init__(self) -> None:
        self.docs, self.codes, self.distinct = array("i"), array("i"), dict[Any, int]()

    def packed(self, kind: Kind) -> memoryview:
        codes = as_arrow(narrowed(np.asarray(self.codes)))
        values = pa.DictionaryArray.from_arrays(codes, as_bytes(kind, self.distinct), safe=False)
        batch = pa.record_batch([as_arrow(narrowed(np.diff(self.docs, prepend=-1))), values], ["gap", "value"])
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema, options=_COMPRESSED) as stream:
            stream.write_batch(batch)
        return memoryview(sink.getvalue())


class MetadataWriter:
    """Gathers documents' fields into chunks, and gives `write` their bytes."""

    def __init__(self, write: Callable[[np.ndarray], None], sizes: StepSizes) -> None:
        self._write, self._sizes, self._chunk_sizes, self._doc = write, sizes, list[int](), 0
        self._fields = defaultdict[str, dict[Kind, _OpenColumn]](lambda: defaultdict(_OpenColumn))
        self._held_bytes = 0

    def add(self, stored: StoredFields) -> None:
        fields = record | stored if (record := record_of(stored)) else stored
        for name, value in fields.items():
            if name == "metadata" and type(value) is dict:
                for inner, each in value.items():
                    self._add_value(METADATA + inner, each)
            elif name not in _LEFT_OUT:
                self._add_value(name, value)
        self._doc += 1
        if self._doc == self._sizes.metadata_docs or self._held_bytes >= self._sizes.metadata_bytes:
            self._end_chunk()

    def finish(self) -> np.ndarray:
        """Write the last chunk. Returns the size of each."""
        if self._doc:
            self._end_chunk()
        return np.array(self._chunk_sizes, np.int64)

    def _add_value(self, name: str, given: Any) -> None:
        columns, is_list = self._fields[name], type(given) is list
        for value in given if is_list else (given,):
            if value is None:
                continue
            kind = _KINDS.get(type(value), "other")
            if kind == "other" or (is_list and type(value) is float):  # such as an embedding, which is large
                return self._add_entry(columns["other"], 0)
            self._add_entry(columns[kind], shortened(value) if kind == "string" else value)
        return None

    def _add_entry(self, column: _OpenColumn, value: Any) -> None:
        if (code := column.distinct.get(value)) is None:
            code = column.distinct[value] = len(column.distinct)
            self._held_bytes += _BYTES_PER_VALUE
        column.docs.append(self._doc)
        column.codes.append(code)
        self._held_bytes += _BYTES_PER_ENTRY

    def _end_chunk(self) -> None:
        fields = {
            name: {kind: column.packed(kind) for kind, column in columns.items()}
            for name, columns in self._fields.items()
        }
        self._write(data := np.frombuffer(msgspec.msgpack.encode(Chunk(self._doc, fields)), np.uint8))
        self._chunk_sizes.append(len(data))
        self._fields.clear()
        self._doc = self._held_bytes = 0
