"""The fields of a segment's stored documents as Arrow columns, for filters. docs/index-format.md describes them."""

import math
import struct
from collections.abc import Callable, Iterable
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from ..._util.arrays import narrowed, starts_of
from ..._util.threads import parallel_map
from ..manifest import damaged
from ..records import StoredFields, record_of
from ..sizes import STEP_SIZES, StepSizes
from ..strings import StringTable, as_arrow, as_numpy
from .metadata_loops import OpenChunk, mark

Kind = Literal["string", "number", "boolean", "other"]  # the last has no values that a filter can compare

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_DAMAGE = (msgspec.DecodeError, pa.ArrowException, OSError, StopIteration, ValueError, AttributeError, IndexError)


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
    codes: np.ndarray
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
            self._chunks = [msgspec.msgpack.decode(data[start:stop].data, type=Chunk) for start, stop in spans]
        except _DAMAGE as error:
            raise self._unreadable(error) from error
        self._starts = starts_of([chunk.doc_count for chunk in self._chunks]).tolist()
        if self._starts[-1] != doc_count or not all(chunk.doc_count > 0 for chunk in self._chunks):
            raise damaged(folder)
        self.kinds: dict[str, set[Kind]] = {}  # by field
        for chunk in self._chunks:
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

    def bits_where(self, name: str, kind: Kind, test: Callable[[pa.Array], np.ndarray]) -> np.ndarray:
        """As `bits_for` gives them, the documents with a value that passes. `test` gets a chunk's distinct values."""

        def tested(number: int) -> tuple[int, np.ndarray, np.ndarray, np.ndarray | None]:
            values, codes, docs = self._column(number, name, kind)
            return self._starts[number], test(values).view(np.uint8), codes, docs

        bits = np.zeros(self._starts[-1] // 8 + 1, np.uint8)
        numbers = [number for number, chunk in enumerate(self._chunks) if kind in chunk.fields.get(name, ())]
        for column in parallel_map(tested, numbers):
            mark(bits, *column)
        return bits

    def _column(self, number: int, name: str, kind: Kind) -> Column:
        if (key := (number, name, kind)) not in self._columns:
            try:
                self._columns[key] = _unpacked(self._chunks[number].fields[name][kind], self._chunks[number].doc_count)
            except _DAMAGE as error:
                raise self._unreadable(error) from error
        return self._columns[key]

    def _unreadable(self, error: Exception) -> Exception:
        return damaged(self._folder, f"its documents' fields cannot be read ({error})")


def _unpacked(stream: memoryview, doc_count: int) -> Column:
    batch = pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).read_next_batch()
    batch.validate(full=True)  # compiled code checks no bounds
    gaps, values = batch.columns
    gaps, codes = as_numpy(gaps), as_numpy(values.indices)
    if gaps.dtype.kind != "u" or gaps[0] == 0 or gaps.max() > doc_count or gaps.sum() > doc_count or values.null_count:
        raise ValueError("a column does not fit its chunk")
    is_dense = len(gaps) == doc_count and gaps.min() == 1
    return Column(values.dictionary, codes, None if is_dense else np.cumsum(gaps, dtype=np.int32) - 1)


def _packed(kind: Kind, docs: list[int], codes: list[int], distinct: Iterable[Any]) -> memoryview:
    values = pa.DictionaryArray.from_arrays(as_arrow(narrowed(np.array(codes))), as_bytes(kind, distinct), safe=False)
    batch = pa.record_batch([as_arrow(narrowed(np.diff(docs, prepend=-1))), values], ["gap", "value"])
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema, options=_COMPRESSED) as stream:
        stream.write_batch(batch)
    return memoryview(sink.getvalue())


class MetadataWriter:
    """Gathers documents' fields into chunks, and gives `write` their bytes."""

    def __init__(self, write: Callable[[np.ndarray], None], sizes: StepSizes) -> None:
        self._write, self._most_docs, self._most_bytes = write, sizes.metadata_docs, sizes.metadata_bytes
        self._chunk, self._chunk_sizes = OpenChunk(), list[int]()

    def add(self, stored: StoredFields) -> None:
        (chunk := self._chunk).add(record | stored if (record := record_of(stored)) else stored)
        if chunk.doc_count == self._most_docs or chunk.held_bytes >= self._most_bytes:
            self._end_chunk()

    def finish(self) -> np.ndarray:
        """Write the last chunk. Returns the size of each."""
        if self._chunk.doc_count:
            self._end_chunk()
        return np.array(self._chunk_sizes, np.int64)

    def _end_chunk(self) -> None:
        chunk, self._chunk = self._chunk, OpenChunk()
        fields = {
            name: {kind: _packed(kind, *column) for kind, column in columns.items()}
            for name, columns in chunk.fields.items()
        }
        self._write(data := np.frombuffer(msgspec.msgpack.encode(Chunk(chunk.doc_count, fields)), np.uint8))
        self._chunk_sizes.append(len(data))
