"""The one migration from formats 1 to 3, which had a plain file for each array. docs/index-format.md describes them."""

from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .._util.arrays import are_offsets
from .fields import CONTENTS
from .folder import array_path
from .index import Index
from .manifest import Commit, Manifest, Method, Source, check_file, damaged, map_file
from .segments.segment import Segment
from .strings import StringTable
from .writer import IndexWriter

# Each group of arrays with its types. The first is in every index, and each other is there whole or not at all.
_GROUPS = [
    {
        "term_text": "u1",
        "term_text_starts": "<i8",
        "term_starts": "<i8",
        "doc_freqs": "<i4",
        "docs": "<i4",
        "weights": "<u2 <i4",
        "docid_text": "u1",
        "docid_text_starts": "<i8",
        "tie_order": "<i4",
        "tie_ranks": "<i4",
        "deleted": "<i4",
    },
    {"field_stats": "<i8", "total_freqs": "<i8", "lengths": "u1"},
    {"stored": "u1", "stored_starts": "<i8", "stored_firsts": "<i8"},
    {"column_text": "u1", "column_text_starts": "<i8"},
]


class _Entry(msgspec.Struct):
    dtype: str
    length: int
    checksum: str


class _Manifest(msgspec.Struct):
    source: Source
    arrays: dict[str, _Entry]
    fields: list[str] = []
    method: Method | None = None


class OldIndex:
    """The mapped arrays of an index in an old format."""

    def __init__(self, folder: Path, commit: Commit) -> None:
        self._folder, self._commit, self._manifest = folder, commit, commit.decoded(_Manifest, folder)
        entries, self._arrays = self._manifest.arrays, dict[str, np.ndarray]()
        for group in (each for each in _GROUPS if each is _GROUPS[0] or each.keys() & entries):
            for name, dtypes in group.items():
                if (entry := entries.get(name)) is None or entry.dtype not in dtypes.split():
                    raise damaged(folder, f"the manifest has no valid entry for {name}.bin")
                size = entry.length * np.dtype(entry.dtype).itemsize
                self._arrays[name] = map_file(array_path(folder, name), size).view(entry.dtype)

    def migrated(self) -> Index:
        """The same index in today's format, in memory and verified. Stored documents stay in their mapped blocks."""
        folder, arrays = self._folder, self._arrays
        for name, array in arrays.items():
            check_file(array_path(folder, name), array, self._manifest.arrays[name].checksum)
        try:
            if not self._has_sound_offsets():
                raise ValueError
            self._copy(writer := IndexWriter(None))
            [packed] = (index := writer.finish(self._manifest.source)).segments
        except (ValueError, IndexError):
            raise damaged(folder) from None
        assert isinstance(packed.arrays, dict)
        if has_store := "stored" in arrays:
            sizes, counts = np.diff(arrays["stored_starts"]), np.diff(arrays["stored_firsts"])
            packed.arrays.update(stored=arrays["stored"], stored_sizes=sizes, stored_counts=counts)
        segment = Segment(msgspec.structs.replace(packed.entry, checksum=self._commit.name), packed.arrays, folder)
        traits = msgspec.structs.replace(index.traits, has_store=has_store)
        segment.check_shapes(traits)
        segment.verify(traits)
        manifest = Manifest(
            version=self._commit.version, source=index.source, method=index.method, traits=traits, segments=()
        )
        return Index(folder, manifest, [segment], self._commit.name)

    def _has_sound_offsets(self) -> bool:
        arrays, names = self._arrays, self._manifest.fields
        doc_count, statistics = len(arrays["tie_order"]), arrays.get("field_stats", np.empty(0, np.int64))
        totals = {f"{name}_starts": len(arrays.get(name, ())) for name in arrays}
        totals |= {"term_starts": len(arrays["docs"]), "stored_firsts": doc_count}
        return (
            all(are_offsets(arrays[name], total) for name, total in totals.items() if name in arrays)
            and len(arrays["term_text_starts"]) == len(arrays["term_starts"]) == len(arrays["doc_freqs"]) + 1
            and len(arrays["docs"]) == len(arrays["weights"])
            and len(arrays["docid_text_starts"]) == doc_count + 1
            and len(arrays.get("lengths", ())) == len(names) * doc_count
            and len(statistics) == 3 * len(names)
            and bool((statistics > 0).all())
            and (not names or sum(statistics[::3].tolist()) == len(arrays["doc_freqs"]) == len(arrays["total_freqs"]))
        )

    def _copy(self, writer: IndexWriter) -> None:
        arrays, starts = self._arrays, self._arrays["term_starts"]
        terms = StringTable(arrays["term_text"], arrays["term_text_starts"])
        fields: list[Any] = (
            arrays["field_stats"].reshape(-1, 3).tolist() if self._manifest.fields else [[len(terms), None, None]]
        )
        for number, (first, stop) in enumerate(pairwise(accumulate((field[0] for field in fields), initial=0))):
            postings, sizes = slice(starts[first], starts[stop]), np.diff(starts[first : stop + 1])
            counts = (arrays[name][first:stop] if name in arrays else None for name in ("doc_freqs", "total_freqs"))
            writer.add_lists(
                terms.slice(first, stop), sizes, arrays["docs"][postings], arrays["weights"][postings], *counts
            )
            norms = arrays["lengths"].reshape(len(fields), -1)[number] if self._manifest.fields else None
            writer.end_field((self._manifest.fields or [CONTENTS])[number], norms, *fields[number][1:])
        is_deleted = np.zeros(len(arrays["tie_order"]), bool)
        is_deleted[arrays["deleted"].view(np.uint32)] = True
        writer.add_documents(StringTable(arrays["docid_text"], arrays["docid_text_starts"]), is_deleted)
        writer.set_tie_order(arrays["tie_order"])
        writer.method = self._manifest.method or Method()
        if "column_text" in arrays:
            writer.set_columns(StringTable(arrays["column_text"], arrays["column_text_starts"]))
