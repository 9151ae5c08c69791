"""Merging the kept documents of two indexes. The result is what converting those documents would give."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from ..._index.fields import CONTENTS, Field
from ..._index.index import Index
from ..._index.manifest import Source
from ..._index.strings import StringTable
from ..._index.writer import IndexWriter
from ..._util.arrays import balanced_ranges, starts_of
from ..._util.errors import InputError
from ..._util.progress import progress_bar
from ..._util.threads import streamed_map
from .inverter import check_doc_count
from .merging_loops import merge_lists

_DEFAULT_NORM = 1  # for a document that has none. Anserini gives it to every document of an impact index too


@dataclass(frozen=True)
class Part:
    """One of the two indexes that are merged."""

    index: Index
    is_kept: np.ndarray  # bool [documents]
    numbers: np.ndarray  # int32 [documents], in the merged index, or -1
    has_postings: np.ndarray  # uint8 [documents], in the field that is being merged


def merge(old: Index, old_kept: np.ndarray, new: Index, new_kept: np.ndarray, writer: IndexWriter) -> None:
    """Give `writer` the kept documents of `old` and then those of `new`."""
    old_count = int(old_kept.sum())
    check_doc_count(old_count + int(new_kept.sum()))
    parts = _part(old, old_kept, 0), _part(new, new_kept, old_count)
    with progress_bar("Merging", len(old.postings) + len(new.postings), "postings") as progress:
        for name in (CONTENTS, *sorted((old.fields | new.fields).keys() - {CONTENTS})):
            _merge_field(parts, name, writer, progress.update)
    for part in parts:
        writer.add_documents(part.index.docids.take(np.flatnonzero(part.is_kept)))
        if part.index.store is not None:
            writer.store.copy(part.index.store, part.is_kept)
        elif old.store is not None or new.store is not None:
            writer.store.add(repeat({}, int(part.is_kept.sum())))
    writer.set_tie_order(_tie_order(*parts))


def copy_kept(index: Index, is_kept: np.ndarray, writer: IndexWriter) -> None:
    """Give `writer` a copy of the index that has only the kept documents."""
    writer.method = index.method
    if index.columns is not None:
        writer.set_columns(index.columns)
    merge(index, is_kept, empty_index(), np.zeros(0, bool), writer)


def copy_with_deletions(index: Index, is_kept: np.ndarray, writer: IndexWriter) -> None:
    """Like `copy_kept`, but as Lucene deletes: the other documents keep their numbers and count in statistics."""
    writer.method, empty = index.method, empty_index()
    numbers = np.where(is_kept, np.arange(index.num_docs, dtype=np.int32), -1)
    parts = Part(index, is_kept, numbers, np.zeros(index.num_docs, np.uint8)), _part(empty, empty.is_live, 0)
    for field in index.fields.values():
        terms, sources = _joined_terms(field, empty.contents)
        for first, last, (kept, _, docs, weights) in _merged_lists(parts, sources, writer):
            own = sources[first:last, 0]
            writer.add_postings(docs, weights)
            writer.add_terms(terms.slice(first, last), kept, index.doc_freqs[own], index.total_freqs[own])
        writer.add_lengths(index.norms[field.number])
        writer.end_field(field.name, field.doc_count, field.token_count)
    writer.add_documents(index.docids, ~is_kept)
    if index.store is not None:
        writer.store.copy(index.store, index.is_live)
    writer.set_tie_order(index.tie_order)


def empty_index() -> Index:
    return IndexWriter(None).finish(Source("update"))


def _part(index: Index, is_kept: np.ndarray, first: int) -> Part:
    numbers = np.where(is_kept, np.cumsum(is_kept, dtype=np.int32) + (first - 1), -1)
    return Part(index, is_kept, numbers, np.zeros(len(numbers), np.uint8))


def _merge_field(parts: tuple[Part, Part], name: str, writer: IndexWriter, advance: Callable[[int], object]) -> None:
    """Merge one field's posting lists, norms and statistics."""
    old, new = parts
    old.has_postings[:] = new.has_postings[:] = 0
    absent = Field(name, 0, 0, StringTable.of([]))
    terms, sources = _joined_terms(*(part.index.fields.get(name, absent) for part in parts))
    token_count = 0
    for first, _, (kept, totals, docs, weights) in _merged_lists(parts, sources, writer):
        used = np.flatnonzero(kept)
        writer.add_postings(docs, weights)
        writer.add_terms(terms.take(first + used), kept[used], None, totals[used] if old.index.has_lengths else None)
        token_count += int(totals.sum())
        advance(len(docs))
    if not token_count and name == CONTENTS:
        raise InputError(f"The update would leave no document with a term in {old.index}. To be rid of it, delete it.")
    if token_count and old.index.has_lengths:
        for part in parts:
            writer.add_lengths(_norms(part.index, name)[part.is_kept])
        doc_count = sum(np.count_nonzero(part.has_postings[part.is_kept]) for part in parts)
        writer.end_field(name, doc_count, token_count)


def _merged_lists(
    parts: tuple[Part, Part], sources: np.ndarray, writer: IndexWriter
) -> Iterator[tuple[int, int, tuple[np.ndarray, ...]]]:
    """Yield the start and stop of one range of `sources` after another, with what `merge_lists` gives for it."""
    old, new = parts
    starts = starts_of(_list_sizes(old.index, sources[:, 0]) + _list_sizes(new.index, sources[:, 1]))

    def merge_range(bounds: tuple[int, int]) -> tuple[int, int, tuple[np.ndarray, ...]]:
        first, last = bounds
        return first, last, merge_lists(old, new, sources[first:last], starts[last] - starts[first])

    return streamed_map(merge_range, balanced_ranges(starts, writer.sizes.merge_postings))


def _joined_terms(old: Field, new: Field) -> tuple[StringTable, np.ndarray]:
    """A field's old terms and then its new ones, with the int64 [terms, 2] id of each in the two indexes, or -1."""
    count, added = len(old.terms), new.terms
    places = old.terms.rows_of(added).astype(np.int64) if len(added) else np.empty(0, np.int64)
    unknown = np.flatnonzero(places < 0)
    places[unknown] = count + np.arange(len(unknown))
    sources = np.full((count + len(unknown), 2), -1, np.int64)
    sources[:count, 0] = old.first_term + np.arange(count)
    sources[places, 1] = new.first_term + np.arange(len(added))
    return StringTable.joined([old.terms, added.take(unknown)]), sources


def _list_sizes(index: Index, terms: np.ndarray) -> np.ndarray:
    """The size of each term's posting list, or 0 for the term -1."""
    return np.append(index.postings.sizes(), 0)[terms]


def _norms(index: Index, name: str) -> np.ndarray:
    if index.has_lengths and name in index.fields:
        return index.norms[index.fields[name].number]
    return np.full(index.num_docs, _DEFAULT_NORM, np.uint8)


def _tie_order(old: Part, new: Part) -> np.ndarray:
    """Merge the parts' tie orders. Sorting all docids again would take longer than merging the postings."""
    docids, old_order, added = old.index.docids, old.index.tie_order, new.index.docids.take(new.index.tie_order)
    # With a zero byte at its end, a new docid sorts just after the old ones that equal it.
    ended = StringTable(np.insert(added.text, added.starts[1:], 0), added.starts + np.arange(len(added) + 1))
    places = docids.places(ended, old_order)
    order = np.insert(old.numbers[old_order], places, new.numbers[new.index.tie_order])
    return order[order >= 0]
