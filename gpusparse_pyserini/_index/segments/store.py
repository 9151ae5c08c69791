"""A segment's stored documents, in small blocks that share a zstd dictionary. docs/index-format.md describes them."""

import threading
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import zstandard

from ..._util.arrays import starts_of
from ..._util.machine import core_count
from ..._util.threads import InOrder
from ..manifest import damaged
from ..records import StoredFields
from ..sizes import StepSizes
from .metadata import MetadataWriter

_BLOCK, _FIELDS = msgspec.msgpack.Decoder(list[msgspec.Raw]), msgspec.msgpack.Decoder(StoredFields)
_LEVEL = 3
_FEWEST_AT_ONCE, _MOST_AT_ONCE = 32, 2048  # documents. An old format's blocks are large, so many take much memory
_DOCS_PER_THREAD = 256
_TEXT_PER_DICTIONARY_BYTE = 64
_SMALLEST_DICTIONARY = 1 << 10  # a smaller one saves little
_DAMAGE = (zstandard.ZstdError, msgspec.DecodeError, ValueError, IndexError, MemoryError)


class Store:
    """Block b has the next `sizes[b]` bytes of `blocks`, and the next `counts[b]` documents."""

    def __init__(
        self, blocks: np.ndarray, dictionary: np.ndarray, sizes: np.ndarray, counts: np.ndarray, folder: Path | None
    ) -> None:
        # Memory views give an item several times as fast as arrays do.
        self._blocks, self._starts, self._firsts = blocks.data, starts_of(sizes).data, starts_of(counts).data
        self._dictionary, self._folder = dictionary.tobytes(), folder
        self._local = threading.local()  # a decompressor serves one thread

    def fits(self, doc_count: int) -> bool:
        ends = self._starts[-1], self._firsts[-1], len(self._firsts)
        return ends == (len(self._blocks), doc_count, len(self._starts))

    def fields_of(self, doc: int) -> StoredFields:
        block = bisect_right(self._firsts, doc) - 1
        try:
            return _FIELDS.decode(self._unpacked(block)[doc - self._firsts[block]])
        except _DAMAGE as error:
            raise self._unreadable(error) from error

    def fields_of_all(self, docs: np.ndarray) -> list[StoredFields]:
        """`fields_of` for each document. Many are decompressed in one call, on several cores."""
        if len(docs) < _FEWEST_AT_ONCE:
            return list(map(self.fields_of, docs.tolist()))
        if len(docs) > _MOST_AT_ONCE:
            return self.fields_of_all(docs[: len(docs) // 2]) + self.fields_of_all(docs[len(docs) // 2 :])
        starts, firsts = np.asarray(self._starts), np.asarray(self._firsts)
        blocks = firsts.searchsorted(docs, "right") - 1
        spans = np.stack([starts[blocks], starts[blocks + 1] - starts[blocks]], 1)
        places, counts = (docs - firsts[blocks]).tolist(), (firsts[blocks + 1] - firsts[blocks]).tolist()
        try:
            frames: Any = zstandard.BufferWithSegments(self._blocks, spans.data)
            threads = min(core_count(), len(docs) // _DOCS_PER_THREAD)
            texts: Any = self._decompressor().multi_decompress_to_buffer(frames, threads=threads)
            return [_FIELDS.decode(_documents(texts[at], counts[at])[place]) for at, place in enumerate(places)]
        except _DAMAGE as error:
            raise self._unreadable(error) from error

    def __iter__(self) -> Iterator[StoredFields]:
        try:
            yield from map(_FIELDS.decode, chain.from_iterable(map(self._unpacked, range(len(self._starts) - 1))))
        except _DAMAGE as error:
            raise self._unreadable(error) from error

    def _unreadable(self, error: Exception) -> Exception:
        return damaged(self._folder, f"a stored document cannot be read ({error})")

    def _unpacked(self, block: int) -> list[msgspec.Raw]:
        text = self._decompressor().decompress(self._blocks[self._starts[block] : self._starts[block + 1]])
        return _documents(text, self._firsts[block + 1] - self._firsts[block])

    def _decompressor(self) -> zstandard.ZstdDecompressor:
        try:
            return self._local.decompressor
        except AttributeError:
            self._local.decompressor = zstandard.ZstdDecompressor(zstandard.ZstdCompressionDict(self._dictionary))
            return self._local.decompressor


def _documents(block: bytes, count: int) -> list[msgspec.Raw]:
    if len(documents := _BLOCK.decode(block)) != count:
        raise IndexError("its block has another number of documents")
    return documents


class StoreWriter:
    """Packs documents into blocks, and gives `write` their bytes. `metadata` gets their fields."""

    def __init__(self, write: Callable[[np.ndarray], None], metadata: MetadataWriter, sizes: StepSizes) -> None:
        self._write, self._metadata, self._sizes = write, metadata, sizes
        self._documents, self._block_bytes = list[msgspec.Raw](), 0  # of the open block
        self._blocks, self._batch_bytes = list[bytes](), 0  # that wait to be compressed
        self._dictionary: bytes | None = None
        self._compressing = InOrder[tuple[np.ndarray, np.ndarray]]()
        self._block_sizes, self._counts = [np.empty(0, np.int64)], list[int]()

    def add(self, documents: Iterable[StoredFields]) -> None:
        encode = msgspec.msgpack.Encoder().encode
        for fields in documents:
            self._metadata.add(fields)
            self._documents.append(document := msgspec.Raw(encode(fields)))
            self._block_bytes += len(document)
            if self._block_bytes >= self._sizes.store_block_bytes:
                self._end_block()
                if self._batch_bytes >= self._sizes.store_batch_bytes:
                    self._end_batch()

    def finish(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Write the last blocks. Returns the dictionary, and each block's size and number of documents."""
        if self._documents:
            self._end_block()
        if self._blocks:
            self._end_batch()
        self._take(self._compressing.finish())
        dictionary = np.frombuffer(self._dictionary or b"", np.uint8)
        return dictionary, np.concatenate(self._block_sizes), np.array(self._counts, np.int64)

    def _end_block(self) -> None:
        self._blocks.append(msgspec.msgpack.encode(self._documents))
        self._counts.append(len(self._documents))
        self._documents, self._batch_bytes, self._block_bytes = [], self._batch_bytes + self._block_bytes, 0

    def _end_batch(self) -> None:
        if self._dictionary is None:
            self._dictionary = _trained(self._blocks, min(self._batch_bytes, self._sizes.store_batch_bytes))
        self._take(self._compressing.add(partial(_compressed, self._dictionary), self._blocks))
        self._blocks, self._batch_bytes = [], 0

    def _take(self, batches: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
        for data, sizes in batches:
            self._write(data)
            self._block_sizes.append(sizes)


def _trained(blocks: list, text_bytes: int) -> bytes:
    """A dictionary for blocks like these. It holds pieces of their text, so no other segment may use it."""
    if (size := text_bytes // _TEXT_PER_DICTIONARY_BYTE) >= _SMALLEST_DICTIONARY:
        with suppress(zstandard.ZstdError):  # the blocks are too few
            return zstandard.train_dictionary(size, blocks, k=200, d=8, level=_LEVEL).as_bytes()
    return b""


def _compressed(dictionary: bytes, blocks: list) -> tuple[np.ndarray, np.ndarray]:
    """The blocks' frames end to end, and the size of each. One call makes all, so that it waits once for the GIL."""
    compressor = zstandard.ZstdCompressor(_LEVEL, zstandard.ZstdCompressionDict(dictionary), write_dict_id=False)
    frames = compressor.multi_compress_to_buffer(blocks)
    each = [frames[number].tobytes() for number in range(len(blocks))]
    return np.frombuffer(b"".join(each), np.uint8), np.fromiter(map(len, each), np.int64)
