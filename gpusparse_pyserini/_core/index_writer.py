"""Writing an index as a stream, in memory that does not grow with the postings."""

import logging
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from .._util.atomic import read_folder, replacing_folder
from .._util.errors import InputError
from .index import ALL_ARRAY_TYPES, ARRAY_TYPES, FIELD_ARRAY_TYPES, index_files
from .manifest import ArrayEntry, Source, array_path, checksum, is_index, map_array, write_manifest
from .strings import StringTable

_log = logging.getLogger(__name__)
_COPY_BLOCK = 1 << 24


class _ArrayFile:
    """An array that grows on disk."""

    def __init__(self, path: Path, dtype: str) -> None:
        self.path, self.dtype, self.length, self.last = path, dtype, 0, 0
        path.touch()

    def append(self, values: np.ndarray) -> None:
        if len(values):
            with self.path.open("ab") as file:
                file.write(np.ascontiguousarray(values, self.dtype).data)
            self.length, self.last = self.length + len(values), int(values[-1])

    def append_offsets(self, lengths: np.ndarray) -> None:
        self.append(self.last + np.cumsum(lengths, dtype=np.int64))

    def widen(self, dtype: str) -> None:
        narrow = self.mapped()
        self.path.unlink()  # the mapping outlives the name
        self.path.touch()
        self.dtype, self.length = dtype, 0
        for start in range(0, len(narrow), _COPY_BLOCK):
            self.append(narrow[start : start + _COPY_BLOCK])

    def mapped(self) -> np.ndarray:
        return map_array(self.path, self.dtype)


class IndexWriter:
    """Takes postings, terms and documents as three streams, each in order and in pieces of any size."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files = {name: _ArrayFile(array_path(folder, name), types[0]) for name, types in ALL_ARRAY_TYPES.items()}
        self.fields: list[str] = []
        for name in ("term_starts", "term_text_starts", "docid_text_starts"):
            self._files[name].append(np.zeros(1))

    def add_postings(self, docs: np.ndarray, weights: np.ndarray) -> None:
        """Append postings term by term, and within a term by ascending document. Weights are from 1 to 2**31 - 1."""
        file = self._files["weights"]
        if weights.max(initial=0) > np.iinfo(file.dtype).max:
            file.widen(ARRAY_TYPES["weights"][-1])
        file.append(weights)
        self._files["docs"].append(docs)

    def add_terms(
        self,
        terms: StringTable,
        lengths: np.ndarray,
        doc_freqs: np.ndarray | None = None,
        total_freqs: np.ndarray | None = None,
    ) -> None:
        """Append terms, with the number of postings of each. `doc_freqs` differs where documents were deleted.

        `total_freqs` is for the terms of a field that `end_field` will name.
        """
        self._add_strings("term_text", terms)
        self._files["term_starts"].append_offsets(lengths)
        self._files["doc_freqs"].append(lengths if doc_freqs is None else doc_freqs)
        if total_freqs is not None:
            self._files["total_freqs"].append(total_freqs)

    def add_lengths(self, codes: np.ndarray) -> None:
        """Append documents' coded lengths. Each field has one for every document."""
        self._files["lengths"].append(codes)

    def end_field(self, name: str, doc_count: int, token_count: int) -> None:
        """Make a field of the terms that were added since the last one."""
        statistics = self._files["field_stats"]
        term_count = self._files["doc_freqs"].length - statistics.mapped()[::3].sum()
        statistics.append(np.array([term_count, doc_count, token_count]))
        self.fields.append(name)

    def add_documents(self, docids: StringTable, is_deleted: np.ndarray | None = None) -> None:
        if is_deleted is not None:
            first = self._files["docid_text_starts"].length - 1
            self._files["deleted"].append(first + np.flatnonzero(is_deleted))
        self._add_strings("docid_text", docids)

    def scratch_file(self) -> BinaryIO:
        """A temporary file on the index's disk. It has no name, so not even a killed process leaves it behind."""
        return tempfile.TemporaryFile(dir=self._folder)

    def finish(self) -> dict[str, ArrayEntry]:
        """Write the tie order, and return each array's entry for the manifest."""
        docids = StringTable(self._files["docid_text"].mapped(), self._files["docid_text_starts"].mapped())
        order = docids.byte_order()
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order), dtype=np.int32)
        self._files["tie_order"].append(order)
        self._files["tie_ranks"].append(ranks)
        _report_repeats(docids, order[np.isin(order, self._files["deleted"].mapped(), invert=True)])
        for name in () if self.fields else FIELD_ARRAY_TYPES:
            self._files.pop(name).path.unlink()
        return {
            name: ArrayEntry(file.dtype, file.length, checksum(file.mapped()))  # type: ignore[arg-type]
            for name, file in self._files.items()
        }

    def _add_strings(self, name: str, strings: StringTable) -> None:
        self._files[name].append(strings.text)
        self._files[f"{name}_starts"].append_offsets(np.diff(strings.starts))


@contextmanager
def writing_index(output: Path, source: Source, is_ours: bool = False) -> Iterator[IndexWriter]:
    """Write an index that appears at `output`, whole, if the block ends without an error.

    It replaces only an index, unless the folder `is_ours`, as a cache entry is.
    """
    if not is_ours:
        _check_replaceable(output)
    if source.path:  # a file's name may be any bytes, and the manifest is UTF-8
        source = msgspec.structs.replace(source, path=os.fsencode(source.path).decode(errors="backslashreplace"))
    with replacing_folder(output) as folder:
        writer = IndexWriter(folder)
        yield writer
        write_manifest(folder, source, writer.finish(), writer.fields)
        if not is_ours:
            _check_replaceable(output)


def _check_replaceable(output: Path) -> None:
    if not output.exists():
        return
    if not output.is_dir():
        raise InputError(f"{output} is a file. Give the index a new or empty folder.")
    foreign = read_folder(
        output, lambda: sorted(set(output.iterdir()) - (index_files(output) if is_index(output) else set()))
    )
    if foreign:
        raise InputError(
            f"{output} holds {foreign[0].name}, which is not part of a converted index, so it will not be "
            "replaced. Give the index a new or empty folder."
        )


def _report_repeats(docids: StringTable, order: np.ndarray) -> None:
    repeats = docids.repeats(order)
    if len(repeats):
        _log.warning(
            "%d documents repeat another's docid, such as %r. Each is returned as a hit of its own, as in "
            "Pyserini, and trec_eval rejects a run with repeats.",
            len(repeats),
            docids[repeats[-1]],
        )
