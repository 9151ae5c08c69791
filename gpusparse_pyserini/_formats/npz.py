"""Writing an index as the file that `scipy.sparse.load_npz` reads, with its terms and docids as two more arrays."""

import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .._index.index import Index
from .._index.lists import PostingLists
from .._index.sizes import StepSizes
from .._index.strings import StringTables
from .._util.arrays import bounded_ranges, starts_of
from .._util.progress import progress_bar
from .output import Write


class _Stream(io.RawIOBase):
    def __init__(self, write: Write) -> None:
        self._write = write

    def write(self, data: Any) -> int:
        self._write(data)
        return memoryview(data).nbytes


def write_npz(index: Index, write: Write, steps: StepSizes) -> None:
    """Write a CSC matrix with a row for each live document, and a column for each term of the field `contents`."""
    sizes = index.postings.live_sizes(terms := index.terms_of(index.contents.name))
    terms, starts = terms[sizes > 0], starts_of(sizes[sizes > 0])
    docs, rows, count = np.flatnonzero(index.is_live), np.cumsum(index.is_live, dtype=np.int32) - 1, int(starts[-1])
    index_type = np.dtype(np.int64 if count >> 31 else np.int32)  # SciPy wants one type for both

    def column(of_rows: bool) -> Iterator[np.ndarray]:
        def values(_: np.ndarray, lists: PostingLists) -> np.ndarray:
            return rows.take(lists.docs).astype(index_type, copy=False) if of_rows else lists.weights

        for some in index.postings.in_steps(terms, values, steps.written_postings):
            yield some
            progress.update(len(some) / 2)

    small = {"format": b"csc", "_is_array": True, "shape": (len(docs), len(terms)), "indptr": starts.astype(index_type)}
    with (
        progress_bar("Exporting", count, "postings") as progress,
        zipfile.ZipFile(_Stream(write), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, value in small.items():
            _add(archive, name, (array := np.asarray(value)).dtype, array.shape, [array])
        _add_strings(archive, "terms", index.terms, terms, steps.written_postings)
        _add_strings(archive, "docids", index.docids, docs, steps.written_postings)
        archive.compression = zipfile.ZIP_STORED  # deflating the numbers would take ten times as long
        _add(archive, "indices", index_type, (count,), column(of_rows=True))
        _add(archive, "data", np.dtype(np.int32), (count,), column(of_rows=False))


def _add_strings(archive: zipfile.ZipFile, name: str, strings: StringTables, rows: np.ndarray, step: int) -> None:
    """Add them at one width, which NumPy loads without pickle. `step` is in characters."""
    chosen = strings.take(rows)
    width = max(1, int(np.diff(chosen.starts).max(initial=0)))
    dtype, ranges = np.dtype((np.str_, width)), bounded_ranges(len(rows), step // width)
    _add(archive, name, dtype, (len(rows),), (np.array(chosen.slice(*each).tolist(), dtype) for each in ranges))


def _add(archive: zipfile.ZipFile, name: str, dtype: np.dtype, shape: tuple, parts: Iterable[np.ndarray]) -> None:
    with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
        np.lib.format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for part in parts:
            file.write(part.tobytes())
