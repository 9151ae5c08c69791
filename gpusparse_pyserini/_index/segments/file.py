"""The file of a segment, which holds its arrays end to end. docs/index-format.md describes them."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import zstandard

from ..folder import segment_path
from ..manifest import ArrayEntry, SegmentEntry, check_file, checksum, damaged, map_bytes, map_file


class _Stored(NamedTuple):
    dtypes: tuple[str, ...]  # it gets the first that holds its values
    is_compressed: bool = False  # or else it is read in place


_BYTES, _INT32, _COUNTS = ("u1",), ("<i4",), ("u1", "<u2", "<u4", "<i8")
ARRAYS = {
    "postings": _Stored(_BYTES),
    "block_widths": _Stored(_BYTES),
    "block_last_docs": _Stored(_INT32),
    "block_largest_weights": _Stored(("<u2", "<i4")),
    "block_smallest_norms": _Stored(_BYTES),
    "term_text": _Stored(_BYTES, True),
    "term_sizes": _Stored(_COUNTS[:3], True),
    "list_sizes": _Stored(_COUNTS[:3], True),
    "doc_freqs": _Stored(_COUNTS[:3], True),
    "total_freqs": _Stored(_COUNTS, True),
    "docid_text": _Stored(_BYTES),
    "docid_starts": _Stored(_COUNTS[2:]),
    "tie_order": _Stored(_INT32),
    "norms": _Stored(_BYTES),
    "row_lengths": _Stored(_COUNTS[:3]),
    "token_counts": _Stored(_COUNTS),
    "deleted": _Stored(_INT32),
    "column_text": _Stored(_BYTES, True),
    "column_sizes": _Stored(_COUNTS[:3], True),
    "stored_dictionary": _Stored(_BYTES),
    "stored_sizes": _Stored(_COUNTS[:3], True),
    "stored_counts": _Stored(_COUNTS[:3], True),
    "stored": _Stored(_BYTES),
    "metadata_sizes": _Stored(_COUNTS),
    "metadata": _Stored(_BYTES),
}

_OPTIONAL = dict.fromkeys(("metadata_sizes", "metadata"), ArrayEntry("u1", 0, 0, 0))
_ALIGNMENT = 8  # bytes
_COPIED_BYTES = 1 << 24  # at a time


class SegmentFile:
    """A mapped file. Indexing it by name gives an array."""

    def __init__(self, folder: Path, entry: SegmentEntry) -> None:
        self._path, self._entry = segment_path(folder, entry.checksum), entry
        self._arrays = _OPTIONAL | entry.arrays
        self._data = map_file(self._path, entry.size)
        for name, stored in ARRAYS.items():
            if name not in self._arrays or not _is_valid(self._arrays[name], stored, entry.size):
                raise damaged(folder, f"the manifest has no valid entry for {name} in {self._path.name}")

    def __getitem__(self, name: str) -> np.ndarray:
        array = self._arrays[name]
        data = self._data[array.offset : array.offset + array.size]
        if not (ARRAYS[name].is_compressed and array.length):
            return data.view(array.dtype)
        values = np.empty(array.length, array.dtype)
        try:
            if zstandard.ZstdDecompressor().stream_reader(data.data).readinto(values.data) == values.nbytes:
                return values
        except zstandard.ZstdError:
            pass
        self.check()
        raise damaged(self._path.parent)

    def check(self) -> None:
        check_file(self._path, self._data, self._entry.checksum)


def write_segment_file(begun: Path, entry: SegmentEntry, arrays: Mapping[str, np.ndarray]) -> SegmentEntry:
    """Append the other arrays to a file that has `postings`, and give it its name. Returns the entry for that file."""
    entries = {"postings": ArrayEntry("u1", size := len(arrays["postings"]), 0, size)}
    with begun.open("ab") as file:
        for name in list(ARRAYS)[1:]:
            values, (dtypes, is_compressed) = arrays[name], ARRAYS[name]
            largest = values.max(initial=0) if len(dtypes) > 1 else 0
            dtype = next(each for each in dtypes if largest <= np.iinfo(each).max)
            data = np.ascontiguousarray(values, dtype).view(np.uint8)
            if is_compressed and len(data):
                data = np.frombuffer(zstandard.compress(data.data), np.uint8)
            file.write(bytes(-file.tell() % _ALIGNMENT))
            entries[name] = ArrayEntry(dtype, len(values), file.tell(), len(data))  # type: ignore[arg-type]
            for start in range(0, len(data), _COPIED_BYTES):
                file.write(data[start : start + _COPIED_BYTES].data)
    whole = map_bytes(begun)
    entry = msgspec.structs.replace(entry, checksum=checksum(whole), size=len(whole), arrays=entries)
    begun.rename(segment_path(begun.parent, entry.checksum))
    return entry


def _is_valid(array: ArrayEntry, stored: _Stored, file_size: int) -> bool:
    nbytes = array.length * np.dtype(array.dtype).itemsize
    return (
        array.dtype in stored.dtypes
        and array.offset % _ALIGNMENT == 0
        and array.offset + array.size <= file_size
        and (array.size == nbytes or (stored.is_compressed and 0 < nbytes <= array.size << 16))  # zstd's best ratio
    )
