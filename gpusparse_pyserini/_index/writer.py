"""Writing an index as a stream, in memory that does not grow with the postings."""

import io
import logging
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, SupportsInt

import msgspec
import numpy as np

from .._util.atomic import locking, real_path, scratch_folder, write_errors
from .._util.errors import GpuSparseError
from .folder import array_path, check_replaceable, commit, create
from .index import ALL_ARRAY_TYPES, ARRAY_TYPES, Index
from .manifest import (
    FORMAT,
    VERSION,
    ArrayEntry,
    Manifest,
    Method,
    Source,
    checksum,
    map_array,
    read_manifest,
    write_manifest,
)
from .sizes import STEP_SIZES, StepSizes
from .store import StoreWriter
from .strings import StringTable

_log = logging.getLogger(__name__)

_COPY_BLOCK = 1 << 24


class GrowingArray:
    """An array that is appended to, in a file, or in memory if there is no path."""

    def __init__(self, path: Path | None, dtype: str) -> None:
        self.path, self.dtype, self.length, self.last = path, dtype, 0, 0
        self._parts: list[np.ndarray] = []
        if path:
            path.touch()

    def append(self, values: np.ndarray) -> None:
        if not len(values):
            return
        if self.path:
            with self.path.open("ab") as file:
                file.write(np.ascontiguousarray(values, self.dtype).data)
        else:
            self._parts.append(values.astype(self.dtype))
        self.length, self.last = self.length + len(values), int(values[-1])

    def append_offsets(self, lengths: np.ndarray) -> None:
        self.append(self.last + np.cumsum(lengths, dtype=np.int64))

    def widen(self, dtype: str) -> None:
        narrow = self.values()
        if self.path:
            self.path.unlink()  # the mapping outlives the name
            self.path.touch()
        self.dtype, self.length, self._parts = dtype, 0, []
        for start in range(0, len(narrow), _COPY_BLOCK):
            self.append(narrow[start : start + _COPY_BLOCK])

    def values(self) -> np.ndarray:
        if self.path:
            return map_array(self.path, self.dtype)
        if len(self._parts) != 1:
            self._parts = [np.concatenate([np.empty(0, self.dtype), *self._parts])]
        return self._parts[0]


class IndexWriter:
    """Takes postings, terms and documents as three streams, each in order and in pieces of any size.

    With no folder, the index stays in memory.
    """

    def __init__(self, folder: Path | None, sizes: StepSizes = STEP_SIZES) -> None:
        self._folder, self.sizes = folder, sizes
        self._arrays: dict[str, GrowingArray] = {}
        self._fields: list[str] = []
        self.method = Method()
        self.store = StoreWriter(self._add_block, sizes.store_characters)  # give it either every document or none
        for name in ARRAY_TYPES:
            self._array(name)

    def add_postings(self, docs: np.ndarray, weights: np.ndarray) -> None:
        """Append postings term by term, and within a term by ascending document. Weights are from 1 to 2**31 - 1."""
        array = self._array("weights")
        if weights.max(initial=0) > np.iinfo(array.dtype).max:
            array.widen(ARRAY_TYPES["weights"][-1])
        array.append(weights)
        self._array("docs").append(docs)

    def add_terms(
        self,
        terms: StringTable,
        sizes: np.ndarray,
        doc_freqs: np.ndarray | None = None,
        total_freqs: np.ndarray | None = None,
    ) -> None:
        """Append terms and the sizes of their posting lists. Give `doc_freqs` if it also counts deleted documents.

        Give `total_freqs` if `end_field` will be called for these terms.
        """
        self._add_strings("term_text", terms)
        self._array("term_starts").append_offsets(sizes)
        self._array("doc_freqs").append(sizes if doc_freqs is None else doc_freqs)
        if total_freqs is not None:
            self._array("total_freqs").append(total_freqs)

    def add_lengths(self, norms: np.ndarray) -> None:
        """Append norms, field after field. Each field needs one for every document."""
        self._array("lengths").append(norms)

    def end_field(self, name: str, doc_count: SupportsInt, token_count: SupportsInt) -> None:
        """Make a field of the terms that were added since the last field ended."""
        statistics = self._array("field_stats")
        term_count = self._array("doc_freqs").length - statistics.values()[::3].sum()
        statistics.append(np.array([term_count, doc_count, token_count]))
        self._fields.append(name)

    def add_documents(self, docids: StringTable, is_deleted: np.ndarray | None = None) -> None:
        if is_deleted is not None:
            first = self._array("docid_text_starts").length - 1
            self._array("deleted").append(first + np.flatnonzero(is_deleted))
        self._add_strings("docid_text", docids)

    def set_columns(self, tokens: StringTable) -> None:
        self._add_strings("column_text", tokens)

    def set_tie_order(self, order: np.ndarray) -> None:
        """Give the docids' `byte_order`, so that `finish` need not sort them."""
        self._array("tie_order").append(order)

    def scratch_file(self) -> BinaryIO:
        """A temporary file on the index's disk. It has no name, so not even a killed process leaves it behind."""
        return tempfile.TemporaryFile(dir=self._folder) if self._folder else io.BytesIO()

    def docids(self) -> StringTable:
        """The docids that were added so far."""
        return StringTable(self._array("docid_text").values(), self._array("docid_text_starts").values())

    def deleted(self) -> np.ndarray:
        return self._array("deleted").values()

    @contextmanager
    def scratch_writer(self) -> Iterator["IndexWriter"]:
        """Give a writer for a temporary index, which is removed when the block ends."""
        with tempfile.TemporaryDirectory(dir=self._folder) if self._folder else nullcontext() as folder:
            yield IndexWriter(Path(folder) if folder else None, self.sizes)

    def finish(self, source: Source) -> Index:
        """Complete the arrays, and return the index. Its manifest is not written."""
        self.store.flush()
        self._rank_ties()
        arrays = {name: self._arrays[name].values() for name in ALL_ARRAY_TYPES if name in self._arrays}
        entries = {
            name: ArrayEntry(self._arrays[name].dtype, len(values), checksum(values))  # type: ignore[arg-type]
            for name, values in arrays.items()
        }
        if source.path:  # a file's name may be any bytes, and the manifest is UTF-8
            source = msgspec.structs.replace(source, path=os.fsencode(source.path).decode(errors="backslashreplace"))
        method = None if self.method == Method() else self.method
        manifest = Manifest(FORMAT, VERSION, source, entries, self._fields, method)
        return Index(self._folder, manifest, arrays)

    def _rank_ties(self) -> None:
        if not self._array("tie_order").length:
            self.set_tie_order(self.docids().byte_order())
        order = self._array("tie_order").values()
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order), dtype=np.int32)
        self._array("tie_ranks").append(ranks)

    def _array(self, name: str) -> GrowingArray:
        if name not in self._arrays:
            self._arrays[name] = GrowingArray(self._folder and array_path(self._folder, name), ALL_ARRAY_TYPES[name][0])
            if name.endswith(("_starts", "_firsts")):
                self._arrays[name].append(np.zeros(1))
        return self._arrays[name]

    def _add_strings(self, name: str, strings: StringTable) -> None:
        self._array(name).append(strings.text)
        self._array(f"{name}_starts").append_offsets(np.diff(strings.starts))

    def _add_block(self, packed: np.ndarray, doc_count: int) -> None:
        self._array("stored").append(packed)
        self._array("stored_starts").append_offsets(np.array([len(packed)]))
        self._array("stored_firsts").append_offsets(np.array([doc_count]))


@contextmanager
def writing_index(
    output: Path,
    source: Source,
    inputs: Sequence[Path] = (),
    overwrite: bool = False,
    is_ours: bool = False,
    sizes: StepSizes = STEP_SIZES,
) -> Iterator[IndexWriter]:
    """Write an index that appears at `output`, whole, if the block ends without an error.

    The index is as private as its `inputs`. `output` must be new, empty or an index, and replacing an updated index
    needs `overwrite`. `is_ours`, which is for cache entries, skips those checks.
    """
    if not is_ours:
        check_replaceable(output, overwrite)
    with scratch_folder(output) as new:
        with _written(new, source, sizes) as writer:
            yield writer
        with write_errors(output):
            if not create(new, real_path(output), inputs):
                with locking(output):
                    if not is_ours:
                        check_replaceable(output, overwrite)
                    commit(new, output, inputs, is_ours)


@contextmanager
def rewriting_index(
    old: Index, source: Source, inputs: Sequence[Path] = (), sizes: StepSizes = STEP_SIZES
) -> Iterator[IndexWriter]:
    """Write the index that takes the place of `old`, whose folder the caller has locked."""
    assert old.path
    with scratch_folder(old.path) as new:
        with _written(new, source, sizes) as writer:
            yield writer
        if read_manifest(old.path) != old.manifest:  # which can happen on a file system without locks
            raise GpuSparseError(f"Another process changed {old} meanwhile. Nothing was changed, so try again.")
        with write_errors(old.path):
            commit(new, old.path, inputs)


@contextmanager
def _written(folder: Path, source: Source, sizes: StepSizes) -> Iterator[IndexWriter]:
    writer = IndexWriter(folder, sizes)
    yield writer
    index = writer.finish(source)
    report_repeats(index)
    write_manifest(folder, index.manifest)


def report_repeats(index: Index) -> None:
    order = index.tie_order[index.is_live[index.tie_order]] if len(index.deleted) else index.tie_order
    if len(repeats := index.docids.repeats(order)):
        _log.warning(
            "%d documents repeat another's docid, such as %r. Each is returned as a hit of its own, as in "
            "Pyserini, and trec_eval rejects a run with repeats.",
            len(repeats),
            index.docids[repeats[-1]],
        )
