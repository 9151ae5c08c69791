"""Copying an index's segments into one."""

from collections.abc import Iterator
from itertools import compress, repeat

import numpy as np

from ..._index.fields import CONTENTS
from ..._index.index import Index
from ..._index.lists import PostingLists
from ..._index.writer import IndexWriter
from ..._util.arrays import bounded_ranges
from ..._util.progress import progress_bar
from ..._util.threads import in_background

_DOCIDS_PER_STEP = 1 << 20


def copy_kept(index: Index, is_kept: np.ndarray, writer: IndexWriter) -> None:
    """Give `writer` what converting the kept documents would give it."""
    numbers = None if is_kept.all() else np.cumsum(is_kept, dtype=np.int32) - 1
    _copy_documents(index, is_kept, None, writer)
    with in_background(writer.docids().byte_order) as tie_order:
        for name, steps in _lists_by_field(index, is_kept, numbers, writer):
            has_terms = False
            for terms, (starts, docs, weights) in steps:
                used = np.flatnonzero(sizes := np.diff(starts))
                writer.add_lists(index.terms.take(terms[used]), sizes[used], docs, weights)
                has_terms |= len(used) > 0
            if has_terms or name == CONTENTS:
                writer.end_field(name, index.norms(name)[is_kept] if index.has_lengths else None)
    writer.set_tie_order(tie_order.result())


def copy_with_deletions(index: Index, is_kept: np.ndarray, writer: IndexWriter) -> None:
    """Copy an index of one segment as Lucene deletes: the others keep their numbers, and count in the statistics."""
    _copy_documents(index, np.ones(index.num_docs, bool), ~is_kept, writer)
    writer.set_tie_order(index.segments[0].tie_order)
    for name, steps in _lists_by_field(index, is_kept, None, writer):
        for terms, (starts, docs, weights) in steps:
            counts = index.doc_freqs[terms], index.total_freqs[terms]
            writer.add_lists(index.terms.take(terms), np.diff(starts), docs, weights, *counts)
        if field := index.fields.get(name):
            writer.end_field(name, index.norms(name) if index.has_lengths else None, field.doc_count, field.token_count)


def _lists_by_field(
    index: Index, is_kept: np.ndarray, numbers: np.ndarray | None, writer: IndexWriter
) -> Iterator[tuple[str, Iterator[tuple[np.ndarray, PostingLists]]]]:
    """For each field, its terms with their lists in the kept documents, a step at a time. `numbers` renumbers."""
    kept = index.with_segments(index.segments, np.flatnonzero(~is_kept))

    def renumbered(terms: np.ndarray, lists: PostingLists) -> tuple[np.ndarray, PostingLists]:
        return terms, lists if numbers is None else lists._replace(docs=numbers.take(lists.docs))

    def steps(name: str) -> Iterator[tuple[np.ndarray, PostingLists]]:
        for terms, lists in kept.postings.in_steps(kept.terms_of(name), renumbered, writer.sizes.merge_postings):
            yield terms, lists
            progress.update(len(lists.docs))

    with progress_bar("Merging", len(index.postings), "postings") as progress:
        for name in index.traits.fields:
            yield name, steps(name)


def _copy_documents(index: Index, is_copied: np.ndarray, is_deleted: np.ndarray | None, writer: IndexWriter) -> None:
    writer.method, writer.traits = index.method, writer.traits | index.traits
    writer.set_columns(index.columns)
    docs = np.flatnonzero(is_copied)
    for some in (docs[start:stop] for start, stop in bounded_ranges(len(docs), _DOCIDS_PER_STEP)):
        writer.add_documents(index.docids.take(some), None if is_deleted is None else is_deleted[some])
    for part in index.parts if writer.traits.has_store else ():
        stored = part.segment.store if part.segment.stored_bytes else repeat(dict[str, str]())
        writer.store.add(compress(stored, is_copied[part.docs.start : part.docs.stop].tobytes()))
