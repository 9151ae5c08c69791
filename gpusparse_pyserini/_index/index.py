"""One commit of an index, whose segments act as one collection. Documents and terms are numbered across them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from .._util.arrays import LazyArray, distinct, is_among
from .._util.errors import InputError
from .fields import CONTENTS, Field
from .lists import Lists
from .manifest import Manifest, Traits, damaged
from .part import Part
from .records import StoredFields
from .segments.segment import Segment
from .strings import StringTable, StringTables

DOCUMENT_LIMIT = 2**31  # an index has fewer documents than this


class Index:
    """Its statistics are those of its live documents, unless they came with its source.

    `earlier` is another commit, whose work on the segments that both start with is reused.
    """

    def __init__(
        self,
        path: Path | None,
        manifest: Manifest,
        segments: Sequence[Segment],
        commit: str = "",
        earlier: "Index | None" = None,
        deleted: np.ndarray | None = None,
    ) -> None:
        self.path, self.commit = path, commit  # None and empty for an index that was made in memory
        self.manifest, self.segments = manifest, segments
        self.source, self.method, self.traits = manifest.source, manifest.method, manifest.traits
        self.has_lengths, self.holds_text = self.traits.has_lengths, self.traits.holds_text
        # int32, ascending: the documents that keep their number until a merge, and are never found
        self.deleted = distinct(np.concatenate([each.deleted for each in segments])) if deleted is None else deleted
        self.parts: list[Part] = []
        same = earlier.parts if earlier else []
        for number, segment in enumerate(segments):
            same = same if number < len(same) and same[number].segment is segment else []
            self.parts.append(Part(segment, self.parts, self.deleted, same[number] if same else None))
        self.num_docs, self._first_docs = self.parts[-1].docs.stop, [part.docs.start for part in self.parts]
        if sum(len(part.deleted) for part in self.parts) != len(self.deleted):
            raise damaged(path)
        self.docids, self.postings = StringTables([each.docids for each in segments]), Lists(self.parts)

    def __str__(self) -> str:
        return str(self.path or "The index in memory")

    def __reduce__(self) -> tuple:
        return Index, (self.path, self.manifest, self.segments)

    def bare(self) -> "Index":
        """The same commit without what searches have worked out, for a holder that needs only its documents."""
        return Index(self.path, self.manifest, self.segments, self.commit, deleted=self.deleted)

    def with_segments(self, segments: Sequence[Segment], deleted: np.ndarray, traits: Traits | None = None) -> "Index":
        """An index of this kind with other segments, of whose documents only those in `deleted` are deleted."""
        manifest = msgspec.structs.replace(self.manifest, segments=(), traits=traits or self.traits)
        return Index(self.path, manifest, segments, deleted=deleted.astype(np.int32))

    @property
    def num_live_docs(self) -> int:
        return self.num_docs - len(self.deleted)

    @property
    def has_own_statistics(self) -> bool:
        """Whether they came with its source, as Lucene's do, which count deleted documents."""
        return self.segments[0].entry.has_own_statistics

    @property
    def num_counted_docs(self) -> int:
        """How many documents its statistics count."""
        return self.num_docs if self.has_own_statistics else self.num_live_docs

    @property
    def stands_for_lucene(self) -> bool:
        """Whether Anserini could index the same source. Pyserini's rules for queries are then the default."""
        source = self.source
        if (source.origin or source.kind) == "update":  # an update that did not record the first source
            return source.path is not None and self.method.model is None
        kind = source.origin or source.kind
        return kind == "anserini" or (source.path is not None and kind != "corpus")

    @property
    def default_min_idf(self) -> int:
        """Pyserini drops a term that is in every document. In a small collection of one's own, that loses hits."""
        return 0 if self.stands_for_lucene else -1

    @property
    def columns(self) -> StringTable | None:
        """The token of each column of the matrix or the model that the index was made from."""
        return next((segment.columns for segment in self.segments if segment.columns), None)

    # Terms.

    @cached_property
    def terms(self) -> StringTables:
        """The text of each term id. A term has a row for each segment that has it, and its id is the first of them."""
        return StringTables([segment.terms for segment in self.segments])

    @cached_property
    def fields(self) -> dict[str, Field]:
        """`contents`, and each other field in which a document has a term."""
        fields = [self._field(name, number) for number, name in enumerate(self.traits.fields)]
        return {field.name: field for field in fields if field.doc_count or field.name == CONTENTS}

    @cached_property
    def contents(self) -> Field:
        return self.fields[CONTENTS]

    def field_numbers(self, terms: np.ndarray) -> np.ndarray:
        """The int32 place in `traits.fields` of the field of each of these terms."""
        entries = [field for segment in self.segments for field in segment.entry.fields]
        numbers = np.array([self.traits.fields.index(field.name) for field in entries], np.int32)
        return numbers[np.cumsum([field.term_count for field in entries]).searchsorted(terms, "right")]

    def terms_of(self, field: str) -> np.ndarray:
        """The int32 ids of a field's terms. They include those that only deleted documents have."""
        ranges = [(part, part.segment.fields[field].ids) for part in self.parts if field in part.fields]
        ids = [part.term_ids[own.start : own.stop] for part, own in ranges]
        return distinct(np.concatenate([np.empty(0, np.int32), *ids]))

    def counted_terms(self, field: str = CONTENTS) -> np.ndarray:
        """The ids of the terms that a fresh conversion would have in a field."""
        terms = self.terms_of(field)
        return terms[self.postings.by_doc_freq(terms, lambda doc_freqs: doc_freqs > 0)]

    @cached_property
    def doc_freqs(self) -> np.ndarray | LazyArray:
        """Each term's int32 number of documents."""
        if self._is_plain:
            return self.segments[0].doc_freqs
        return LazyArray(len(self.terms), np.int32, self.postings.doc_freqs)

    @cached_property
    def total_freqs(self) -> np.ndarray | LazyArray:
        """Each term's int64 sum of its weights."""
        if self._is_plain:
            return self.segments[0].total_freqs
        return LazyArray(len(self.terms), np.int64, self.postings.total_freqs)

    # Documents.

    @cached_property
    def is_live(self) -> np.ndarray:
        is_live = np.ones(self.num_docs, bool)
        is_live[self.deleted] = False
        return is_live

    def norms(self, field: str) -> np.ndarray:
        """Each document's uint8 norm. As in Lucene, that is 1 for a document without the field or without lengths."""
        parts = [_norms(segment, field) for segment in self.segments]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def find_docs(self, docids: StringTable) -> tuple[np.ndarray, np.ndarray]:
        """The int32 live documents with these ids, and for each the position of its id in `docids`, ascending."""
        docs, owners = self.segments[0].docids.find(docids, self.segments[0].tie_order)
        for part in self.parts[1:]:
            more, more_owners = part.segment.docids.find(docids, part.segment.tie_order)
            places = owners.searchsorted(more_owners, "right")
            docs, owners = np.insert(docs, places, more + part.docs.start), np.insert(owners, places, more_owners)
        if not len(self.deleted):
            return docs, owners
        is_live = ~is_among(docs, self.deleted)
        return docs[is_live], owners[is_live]

    def find_doc(self, docid: str) -> int | None:
        """The first live document with this id."""
        for part in self.parts:
            for own in part.segment.docids.find_one(docid, part.segment.tie_order):
                if not self.is_deleted(part.docs.start + own):
                    return part.docs.start + own
        return None

    def is_deleted(self, doc: int) -> bool:
        deleted = self.deleted.data
        return bool(place := bisect_right(deleted, doc)) and deleted[place - 1] == doc

    def docs_named(self, docids: StringTable) -> np.ndarray:
        """The int32 number of the first live document with each id. Raises an error for an unknown id."""
        docs, owners = self.find_docs(docids)
        if (is_repeat := owners[1:] == owners[:-1]).any():
            docs = np.delete(docs, np.flatnonzero(is_repeat) + 1)
        if len(docs) < len(docids):
            missing = docids[np.setdiff1d(np.arange(len(docids)), owners)[0]]
            raise InputError(f"{self} has no document {missing!r}. Check that it is the right index.")
        return docs

    def has_number(self, doc: int) -> bool:
        """Whether a number names a document. As in Lucene, one that Lucene deleted still does."""
        return 0 <= doc < self.num_docs and (self.has_own_statistics or not self.is_deleted(doc))

    def stored_fields(self, doc: int) -> StoredFields:
        """Those of a document of an index that has a store."""
        number = bisect_right(self._first_docs, doc) - 1
        return self.segments[number].store.fields_of(doc - self._first_docs[number])

    def stored_fields_of_all(self, docs: Sequence[int]) -> list[StoredFields]:
        """`stored_fields` of each. The first segment, which has nearly all, fetches its own together."""
        first = self.segments[0]
        own = iter(first.store.fields_of_all(np.array([doc for doc in docs if doc < first.num_docs], np.int64)))
        return [next(own) if doc < first.num_docs else self.stored_fields(doc) for doc in docs]

    def all_stored_fields(self) -> Iterator[StoredFields]:
        """Those of each document in turn, deleted ones too."""
        return chain.from_iterable(segment.store for segment in self.segments)

    @property
    def _is_plain(self) -> bool:
        return len(self.segments) == 1 and self.num_counted_docs == self.num_docs

    def _field(self, name: str, number: int) -> Field:
        ranges, doc_count, token_count = [], 0, 0
        for part in self.parts:
            for row, entry in enumerate(part.segment.entry.fields):
                if entry.name == name:
                    lost = part.segment.token_counts[row, part.deleted]
                    doc_count += entry.doc_count - int(np.count_nonzero(lost))
                    token_count += entry.token_count - int(lost.sum())
                    ranges.append(part.fields[name])
        return Field(name, number, tuple(ranges), doc_count, token_count)


def idf(live_docs: int, doc_freqs: np.ndarray) -> np.ndarray:
    """What Pyserini compares with `min_idf`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(live_docs / doc_freqs)


def _norms(segment: Segment, field: str) -> np.ndarray:
    names = [each.name for each in segment.entry.fields] if len(segment.norms) else []
    return segment.norms[names.index(field)] if field in names else np.ones(segment.num_docs, np.uint8)
