"""A segment: some documents with their posting lists. It never changes, and engines search one at a time."""

import operator
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..._util.arrays import are_offsets, bounded_ranges, starts_of
from ..._util.threads import once, parallel_map, side_by_side
from ..fields import CONTENTS, TermRange
from ..manifest import SegmentEntry, Traits, damaged
from ..strings import StringTable
from .file import SegmentFile
from .metadata import Metadata
from .postings import Blocks, Postings
from .store import Store

_RANKS_PER_TASK = 1 << 19
_BYTES_WORTH_THREADS = 1 << 25


class Segment:
    """Its documents and terms are numbered from 0. Opening one takes the same time whatever its size."""

    def __init__(
        self, entry: SegmentEntry, arrays: SegmentFile | Mapping[str, np.ndarray], folder: Path | None = None
    ) -> None:
        self.entry, self.arrays, self.folder = entry, arrays, folder  # `folder` is None for an index in memory
        self.num_docs, self.term_count = entry.doc_count, sum(field.term_count for field in entry.fields)
        self.docids = StringTable(arrays["docid_text"], arrays["docid_starts"])
        self.tie_order = arrays["tie_order"]  # int32 [documents]: their numbers, sorted by docid
        self.row_lengths = arrays["row_lengths"]  # [documents], of any integer type: each one's number of postings
        self.deleted = arrays["deleted"]  # int32: the documents of the index that this segment deletes
        self._is_verified = False

    def __reduce__(self) -> tuple:
        return Segment, (self.entry, self.arrays)

    @once
    def terms(self) -> StringTable:
        """Those of one field after another."""
        return self._strings("term", self.term_count)

    @once
    def fields(self) -> dict[str, TermRange]:
        ranges, first = {}, 0
        for field in self.entry.fields:
            ranges[field.name] = TermRange(first, self.terms.slice(first, first + field.term_count))
            first += field.term_count
        return ranges

    def field_numbers(self, terms: np.ndarray) -> np.ndarray:
        """The int32 place in `fields` of the field of each of these terms."""
        return np.array([each.ids.stop for each in self.fields.values()]).searchsorted(terms, "right").astype(np.int32)

    @once
    def postings(self) -> Postings:
        names = "postings", "block_widths", "block_last_docs", "block_largest_weights"
        blocks = Blocks(*(self.arrays[name] for name in names))
        postings = Postings(sizes := self._by_term(self.arrays["list_sizes"]), blocks, self.num_docs)
        self._require(len(postings) == self.entry.posting_count and sizes.max(initial=0) <= self.num_docs)
        return postings

    @once
    def doc_freqs(self) -> np.ndarray:
        """int32 [terms]"""
        own = self.arrays["doc_freqs"]
        return self._by_term(own if len(own) else self.arrays["list_sizes"]).astype(np.int32)

    @once
    def total_freqs(self) -> np.ndarray:
        """int64 [terms]"""
        return self._by_term(self.arrays["total_freqs"]).astype(np.int64)

    @once
    def norms(self) -> np.ndarray:
        """Each document's length in each field, as a uint8 [fields, documents] place in CODED_LENGTHS.

        There are no rows unless the index `has_lengths`.
        """
        norms = self.arrays["norms"]
        return norms.reshape(len(self.entry.fields) if len(norms) or not self.num_docs else 0, self.num_docs)

    @property
    def token_counts(self) -> np.ndarray:
        """Each document's sum of its weights in each field, as [fields, documents] of any integer type."""
        return self.arrays["token_counts"].reshape(len(self.entry.fields), self.num_docs)

    @once
    def tie_ranks(self) -> np.ndarray:
        """int32 [documents]: each one's place in `tie_order`."""
        ranks = np.full(self.num_docs, -1, np.int32)

        def rank(bounds: tuple[int, int]) -> None:
            ranks[self.tie_order[slice(*bounds)]] = np.arange(*bounds, dtype=np.int32)

        self._require(not self.num_docs or self.tie_order.view(np.uint32).max() < self.num_docs)
        parallel_map(rank, bounded_ranges(self.num_docs, _RANKS_PER_TASK))
        self._require(ranks.min(initial=0) >= 0)
        return ranks

    @once
    def columns(self) -> StringTable | None:
        """The index's `columns`, if this segment is the one that has them."""
        return self._strings("column", None) or None

    @once
    def store(self) -> Store:
        names = "stored", "stored_dictionary", "stored_sizes", "stored_counts"
        blocks, dictionary, sizes, counts = (self.arrays[name] for name in names)
        return Store(blocks, dictionary, sizes, counts, self.folder)

    @once
    def metadata(self) -> Metadata:
        """The columns of its stored documents' fields. If its file has none, they are made here."""
        if not len(sizes := self.arrays["metadata_sizes"]):
            return Metadata.of(self.store, self.num_docs)
        return Metadata(self.arrays["metadata"], sizes, self.num_docs, self.folder)

    @property
    def stored_bytes(self) -> int:
        return len(self.arrays["stored"])

    def check_shapes(self, traits: Traits) -> None:
        """Raise an error unless the documents can be looked up and deleted. This reads no array."""
        names, count = [field.name for field in self.entry.fields], self.num_docs
        self._require(
            names[:1] == [CONTENTS]
            and len(set(names).intersection(traits.fields)) == len(names)
            and len(self.docids.starts) - 1 == len(self.tie_order) == len(self.row_lengths) == count
            and len(self.arrays["token_counts"]) == len(names) * count
            and len(self.arrays["norms"]) == len(names) * count * traits.has_lengths
        )

    def check_terms(self) -> None:
        """Raise an error unless the terms and the sizes of their lists are safe to read."""
        self._require(len(self.terms) == self.postings.term_count)

    def verify(self, traits: Traits) -> None:
        """Check every byte, once, and raise an error if any is damaged. Compiled code checks no bounds."""
        if self._is_verified:
            return
        self.check_terms()
        steps = [self._check_file, self.postings.find_blocks, lambda: self.tie_ranks]
        if self.entry.size < _BYTES_WORTH_THREADS:
            self._check_file()
        else:
            side_by_side(operator.call, steps)
        self._require(
            are_offsets(self.docids.starts, len(self.docids.text))
            and len(self.tie_ranks) == self.num_docs
            and self.postings.are_sound(self.entry.largest_weight, self.row_lengths)
            and len(self.arrays["block_smallest_norms"]) == len(self.arrays["block_last_docs"]) * traits.has_lengths
            and (not self.entry.has_own_statistics or (self.doc_freqs >= self.postings.sizes()).all())
            and self.store.fits(self.num_docs * traits.has_store)
        )
        self._is_verified = True

    def _strings(self, name: str, count: int | None) -> StringTable:
        strings = StringTable(self.arrays[f"{name}_text"], starts_of(self.arrays[f"{name}_sizes"]))
        self._require(strings.starts[-1] == len(strings.text) and count in (None, len(strings)))
        return strings

    def _by_term(self, values: np.ndarray) -> np.ndarray:
        self._require(len(values) == self.term_count)
        return values

    def _require(self, is_sound: object) -> None:
        if not is_sound:
            self._check_file()  # which names the file
            raise damaged(self.folder)

    def _check_file(self) -> None:
        if isinstance(self.arrays, SegmentFile):
            self.arrays.check()
