"""Stored documents, in compressed blocks. docs/index-format.md describes them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa

from .._util.arrays import even_ranges
from .._util.threads import parallel_map

StoredFields = dict[str, str]  # a document's fields, without its id

_BLOCK, _FIELDS = msgspec.msgpack.Decoder(list[msgspec.Raw]), msgspec.msgpack.Decoder(StoredFields)
_BLOCKS_PER_TASK, _MOST_TASKS = 256, 4  # more tasks would only wait for the GIL


@dataclass(frozen=True)
class Store:
    """Block b is at `starts[b] : starts[b + 1]` of `blocks`, and has the documents from `firsts[b]` on."""

    blocks: np.ndarray  # uint8
    starts: np.ndarray  # int64 [blocks + 1]
    firsts: np.ndarray  # int64 [blocks + 1]

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def nbytes(self) -> int:
        return len(self.blocks)

    def packed(self, block: int) -> np.ndarray:
        return self.blocks[self.starts[block] : self.starts[block + 1]]

    def unpacked(self, block: int) -> list[StoredFields]:
        return list(map(_FIELDS.decode, self._encoded(block)))

    def fields_of(self, docs: Sequence[int]) -> list[StoredFields]:
        """The stored fields of some documents. Each block is unpacked once, on several cores if there are many."""
        by_block = defaultdict(list)
        for doc, end in zip(docs, self.firsts.searchsorted(docs, "right").tolist(), strict=True):
            by_block[end - 1].append(doc)
        blocks, found = list(by_block), dict[int, StoredFields]()

        def read(bounds: tuple[int, int]) -> None:
            for block in blocks[slice(*bounds)]:
                encoded, first = self._encoded(block), int(self.firsts[block])
                found.update({doc: _FIELDS.decode(encoded[doc - first]) for doc in by_block[block]})

        parallel_map(read, even_ranges(len(blocks), min(_MOST_TASKS, 1 + len(blocks) // _BLOCKS_PER_TASK)))
        return [found[doc] for doc in docs]

    def _encoded(self, block: int) -> list[msgspec.Raw]:
        return _BLOCK.decode(pa.input_stream(pa.py_buffer(self.packed(block)), compression="zstd").read())


class StoreWriter:
    """Packs documents into blocks, and gives `write` each block's bytes and its number of documents."""

    def __init__(self, write: Callable[[np.ndarray, int], None], block_characters: int) -> None:
        self._write, self._block_characters = write, block_characters
        self._waiting: list[StoredFields] = []
        self._characters = 0

    def add(self, documents: Iterable[StoredFields]) -> None:
        for fields in documents:
            self._waiting.append(fields)
            self._characters += 1 + sum(map(len, fields.values()))
            if self._characters >= self._block_characters:
                self.flush()

    def copy(self, store: Store, is_kept: np.ndarray) -> None:
        """Add the chosen documents of another store. A block whose documents are all kept is copied still packed."""
        for block in range(len(store)):
            chosen = is_kept[store.firsts[block] : store.firsts[block + 1]]
            if chosen.all():
                self.flush()
                self._write(store.packed(block), len(chosen))
            elif chosen.any():
                self.add(fields for fields, is_chosen in zip(store.unpacked(block), chosen, strict=True) if is_chosen)

    def flush(self) -> None:
        if self._waiting:
            packed = pa.compress(msgspec.msgpack.encode(self._waiting), "zstd")
            self._write(np.frombuffer(packed, np.uint8), len(self._waiting))
            self._waiting, self._characters = [], 0
