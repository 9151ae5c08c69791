"""Stored documents from a corpus, for an index that has its documents' ids and not their texts."""

from dataclasses import dataclass, replace

import numpy as np

from .._index.manifest import Source
from .._index.records import StoredFields
from .._index.segments.store import Store
from .._index.strings import StringTable
from .._index.writer import IndexWriter
from .._util.arrays import bounded_ranges
from .._util.errors import InputError
from .._util.progress import counted
from .indexing import checked_texts
from .options import Options
from .sources import Collection

_DOCUMENTS_PER_COPY = 1 << 15


@dataclass(frozen=True)
class CorpusStore:
    """A corpus's documents in its own order. Of those that share an id, the last is used."""

    store: Store
    reversed_docids: StringTable

    def fields_of(self, docids: StringTable) -> list[StoredFields]:
        """No fields for a docid that the corpus lacks."""
        rows = self.reversed_docids.rows_of(docids)
        found = iter(self.store.fields_of_all(len(self.reversed_docids) - 1 - rows[rows >= 0]))
        return [next(found) if row >= 0 else {} for row in rows.tolist()]


def read_corpus_store(
    collection: Collection, options: Options, docids: StringTable, deleted: np.ndarray, scratch: IndexWriter
) -> CorpusStore:
    """Store a corpus in `scratch`. It must have every live docid."""
    batches = checked_texts(collection, replace(options, store=True), scratch)
    for texts in counted("Reading", batches, lambda each: len(each.docids), "texts"):
        scratch.add_documents(StringTable.of(texts.docids))
        scratch.store.add(texts.stored())
    [whole] = scratch.finish(Source("corpus")).segments
    backwards = whole.docids.take(np.arange(whole.num_docs)[::-1])
    if len(missing := np.setdiff1d(np.flatnonzero(backwards.rows_of(docids) < 0), deleted)):
        raise InputError(
            f"{collection} lacks {len(missing):,} of the index's documents, such as {docids[int(missing[0])]!r}. "
            "Give the corpus that was indexed, and name its ids with --id-field."
        )
    return CorpusStore(whole.store, backwards)


def store_corpus(corpus: Collection, options: Options, writer: IndexWriter) -> None:
    """Store the corpus's document for each docid that `writer` has been given."""
    with writer.scratch_writer() as scratch:
        documents = read_corpus_store(corpus, options, docids := writer.docids(), writer.deleted(), scratch)
        for bounds in bounded_ranges(len(docids), _DOCUMENTS_PER_COPY):
            writer.store.add(documents.fields_of(docids.slice(*bounds)))
