"""Writing a segment as a stream. Its postings and stored documents go to disk as they come, and the rest waits."""

import io
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np

from .._util.arrays import balanced_ranges, narrowed, starts_of
from .._util.threads import InOrder
from .fields import CONTENTS
from .index import Index
from .manifest import FieldEntry, Manifest, Method, SegmentEntry, Source, Traits, map_bytes
from .segments.file import ARRAYS, write_segment_file
from .segments.forward import row_lengths, weight_sums
from .segments.metadata import MetadataWriter
from .segments.postings import PADDING_BYTES, Blocks, Postings, join_blocks, pack
from .segments.segment import Segment
from .segments.store import StoreWriter
from .sizes import STEP_SIZES, StepSizes
from .strings import StringTable

_SPOOLED = ("stored", "metadata")


class _Spool:
    """Bytes that are appended to, in a file, or in memory if there is no path."""

    def __init__(self, path: Path | None) -> None:
        self.path, self._memory = path, bytearray()

    def append(self, data: np.ndarray) -> None:
        if self.path:
            with self.path.open("ab") as file:
                file.write(data.data)
        else:
            self._memory += data.data

    def values(self) -> np.ndarray:
        return map_bytes(self.path) if self.path and self.path.exists() else np.frombuffer(self._memory, np.uint8)


class _Field(NamedTuple):
    name: str
    terms: range
    norms: np.ndarray | None
    doc_count: int | None
    token_count: int | None


class IndexWriter:
    """Makes an index of one segment. Lists and documents come as two streams, each in order and in pieces of any size.

    With no folder, the index stays in memory.
    """

    def __init__(self, folder: Path | None, sizes: StepSizes = STEP_SIZES) -> None:
        self._folder, self.sizes = folder, sizes
        self.method, self.traits = Method(), Traits()  # `finish` adds the traits that the documents show
        self._postings = _Spool(folder and folder / "postings")
        self._spools = {name: _Spool(folder and folder / name) for name in _SPOOLED}
        self._metadata = MetadataWriter(self._spools["metadata"].append, sizes)
        self.store = StoreWriter(self._spools["stored"].append, self._metadata, sizes)  # for all documents or none
        self._packing, self._blocks = InOrder[tuple[Blocks, np.ndarray]](), list[Blocks]()
        self._pieces: dict[str, list[np.ndarray]] = defaultdict(list)  # of the arrays that wait in memory
        self._fields: list[_Field] = []
        self._term_count = self._doc_count = 0
        self._counts_deleted = False

    def add_lists(
        self,
        terms: StringTable,
        sizes: np.ndarray,
        docs: np.ndarray,
        weights: np.ndarray,
        doc_freqs: np.ndarray | None = None,
        total_freqs: np.ndarray | None = None,
    ) -> None:
        """Append terms with their lists, which lie end to end and must not change afterwards.

        A list's documents ascend, and its weights are from 1 to 2**31 - 1. Give the statistics for all terms or for
        none, and only if they may not follow from the lists.
        """
        self._add_strings("term", terms)
        self._term_count += len(terms)
        for name, counts in {"list_sizes": sizes, "doc_freqs": doc_freqs, "given_freqs": total_freqs}.items():
            self._pieces[name] += [] if counts is None else [counts.copy()]
        starts = starts_of(sizes)
        for first, last in balanced_ranges(starts, self.sizes.pack_postings):
            some = sizes[first:last], docs[starts[first] : starts[last]], weights[starts[first] : starts[last]]
            for packed in self._packing.add(lambda lists: pack(*lists), some):
                self._add_blocks(*packed)

    def end_field(
        self, name: str, norms: np.ndarray | None, doc_count: int | None = None, token_count: int | None = None
    ) -> None:
        """Make a field of the terms that were added since the last one ended. Without this call, all are `contents`.

        Give every field a norm for each document, or give none any. The counts are as the statistics of `add_lists`.
        """
        first = self._fields[-1].terms.stop if self._fields else 0
        self._fields.append(_Field(name, range(first, self._term_count), norms, doc_count, token_count))

    def add_documents(self, docids: StringTable, is_deleted: np.ndarray | None = None) -> None:
        """As in Lucene, a document that `is_deleted` has no postings, but counts in the statistics that are given."""
        if is_deleted is not None and is_deleted.any():
            self.add_deleted(self._doc_count + np.flatnonzero(is_deleted))
            self._counts_deleted = True
        self._add_strings("docid", docids)
        self._doc_count += len(docids)

    def add_deleted(self, docs: np.ndarray) -> None:
        """Delete documents, by their numbers in the index whose last segment this becomes."""
        self._pieces["deleted"].append(docs.astype(np.int32))

    def set_columns(self, tokens: StringTable | None) -> None:
        self._pieces["column_text"], self._pieces["column_sizes"] = [], []
        if tokens:
            self._add_strings("column", tokens)

    def set_tie_order(self, order: np.ndarray) -> None:
        """Give the docids' `byte_order`, so that `finish` need not sort them."""
        self._pieces["tie_order"] = [order]

    def scratch_file(self) -> BinaryIO:
        """A temporary file on the index's disk. It has no name, so not even a killed process leaves it behind."""
        return tempfile.TemporaryFile(dir=self._folder) if self._folder else io.BytesIO()

    def docids(self) -> StringTable:
        """The docids that were added so far."""
        starts = starts_of(self._joined("docid_sizes"))
        return StringTable(self._joined("docid_text"), starts if starts[-1] >> 32 else starts.astype(np.uint32))

    def deleted(self) -> np.ndarray:
        return self._joined("deleted").astype(np.int32)

    @contextmanager
    def scratch_writer(self) -> Iterator["IndexWriter"]:
        """Give a writer for a temporary index, which is removed when the block ends."""
        with tempfile.TemporaryDirectory(dir=self._folder) if self._folder else nullcontext() as folder:
            yield IndexWriter(Path(folder) if folder else None, self.sizes)

    def finish(self, source: Source) -> Index:
        """Complete the arrays, and return the index. It can be read at once, and `save` makes its file."""
        arrays = {name: self._joined(name) for name in ARRAYS} | self._finish_documents()
        postings = self._finish_lists(arrays)
        fields = self._fields or [_Field(CONTENTS, range(self._term_count), None, None, None)]
        entries, has_own_counts = _finish_fields(fields, postings, arrays)
        has_own_freqs = _finish_freqs(arrays, self._joined("given_freqs"))
        has_own_statistics = has_own_counts or has_own_freqs or self._counts_deleted
        size, largest = (
            sum(each.nbytes for each in arrays.values()),
            int(arrays["block_largest_weights"].max(initial=0)),
        )
        entry = SegmentEntry("", size, self._doc_count, len(postings), largest, has_own_statistics, entries, {})

        # In an impact index, Anserini makes every norm 1.
        holds_text = bool(self.method.language or arrays["norms"][: self._doc_count].max(initial=0) > 1)
        names, has_lengths = tuple(field.name for field in fields), fields[0].norms is not None
        traits = self.traits | Traits(names, has_lengths, holds_text, len(arrays["stored"]) > 0)
        if source.path:  # a file's name may be any bytes, and the manifest is UTF-8
            source = msgspec.structs.replace(source, path=os.fsencode(source.path).decode(errors="backslashreplace"))
        manifest = Manifest(source=source, method=self.method, traits=traits, segments=(entry,))
        own_deleted = arrays["deleted"] if self._counts_deleted else np.empty(0, np.int32)
        return Index(None, manifest, [Segment(entry, arrays)], deleted=own_deleted)

    def _finish_documents(self) -> dict[str, np.ndarray]:
        docids, (dictionary, sizes, counts) = self.docids(), self.store.finish()
        order = self._joined("tie_order") if self._pieces["tie_order"] else docids.byte_order()
        stored = {"stored_dictionary": dictionary, "stored_sizes": sizes, "stored_counts": counts}
        ids = {"docid_starts": docids.starts, "tie_order": order, "deleted": self.deleted()}
        stored["metadata_sizes"] = self._metadata.finish()
        return stored | ids | {name: spool.values() for name, spool in self._spools.items()}

    def _finish_lists(self, arrays: dict[str, np.ndarray]) -> Postings:
        for packed in self._packing.finish():
            self._add_blocks(*packed)
        self._postings.append(np.zeros(PADDING_BYTES, np.uint8))
        blocks, self._blocks = join_blocks(self._postings.values(), self._blocks), []
        if blocks.last_docs.max(initial=-1) >= self._doc_count:
            raise ValueError("a list has a document that was not added")
        arrays.update(zip(ARRAYS, blocks, strict=False), total_freqs=self._joined("total_freqs"))
        postings = Postings(arrays["list_sizes"], blocks, self._doc_count)
        arrays["row_lengths"] = row_lengths(postings)
        return postings

    def _add_strings(self, name: str, strings: StringTable) -> None:
        self._pieces[f"{name}_text"].append(strings.text.copy())
        self._pieces[f"{name}_sizes"].append(narrowed(np.diff(strings.starts)))

    def _add_blocks(self, blocks: Blocks, sums: np.ndarray) -> None:
        self._postings.append(blocks.data)
        self._blocks.append(blocks._replace(data=np.empty(0, np.uint8)))
        self._pieces["total_freqs"].append(sums)

    def _joined(self, name: str) -> np.ndarray:
        if len(pieces := self._pieces[name]) > 1:
            pieces[:] = [np.concatenate(pieces)]
        return pieces[0] if pieces else np.empty(0, np.uint8)


def _finish_fields(
    fields: list[_Field], postings: Postings, arrays: dict[str, np.ndarray]
) -> tuple[tuple[FieldEntry, ...], bool]:
    """Add the arrays that have a part for each field. Returns the fields, and whether any has counts of its own."""
    entries, has_own_counts = [], False
    token_counts, norms, smallest = [], [np.empty(0, np.uint8)], [np.empty(0, np.uint8)]
    for field in fields:
        token_counts.append(counts := narrowed(weight_sums(postings, field.terms)))
        found = int(np.count_nonzero(counts)), int(counts.sum(dtype=np.int64))
        given = found if field.doc_count is None else (int(field.doc_count), int(field.token_count or 0))
        entries.append(FieldEntry(field.name, len(field.terms), *given))
        has_own_counts |= given != found
        if field.norms is not None:
            if len(field.norms) != postings.doc_count:
                raise ValueError("a field needs a norm for each document")
            norms.append(field.norms)
            smallest.append(postings.smallest_norms(field.terms, field.norms))
    joined = map(np.concatenate, (token_counts, norms, smallest))
    arrays.update(zip(("token_counts", "norms", "block_smallest_norms"), joined, strict=True))
    return tuple(entries), has_own_counts


def _finish_freqs(arrays: dict[str, np.ndarray], total_freqs: np.ndarray) -> bool:
    """Keep the terms' statistics that were given only if they differ from their lists'. Returns whether any do."""
    if np.array_equal(arrays["doc_freqs"], arrays["list_sizes"]):
        arrays["doc_freqs"] = np.empty(0, np.uint8)
    has_own_totals = len(total_freqs) > 0 and not np.array_equal(total_freqs, arrays["total_freqs"])
    arrays["total_freqs"] = total_freqs if has_own_totals else arrays["total_freqs"]
    return has_own_totals or len(arrays["doc_freqs"]) > 0


def save(segment: Segment, folder: Path) -> SegmentEntry:
    """Make the file of the segment that a writer for this folder has finished."""
    assert isinstance(segment.arrays, dict)
    entry = write_segment_file(folder / "postings", segment.entry, segment.arrays)
    for name in _SPOOLED:
        (folder / name).unlink(missing_ok=True)
    return entry
