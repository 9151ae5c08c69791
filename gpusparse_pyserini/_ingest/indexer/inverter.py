"""Inverting batches of documents into the posting lists of an index."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import compress

import numpy as np

from ..._index.documents import Documents
from ..._index.fields import CONTENTS, length_codes
from ..._index.index import DOCUMENT_LIMIT
from ..._index.strings import StringTable
from ..._index.writer import IndexWriter
from ..._util.arrays import sums_of_rows
from ..._util.errors import InputError
from ..._util.progress import progress_bar
from .transposer import Transposer

_log = logging.getLogger(__name__)


class Inverter:
    """Call `add` any number of times, and then `finish`."""

    def __init__(self, writer: IndexWriter, transposer: Transposer) -> None:
        self.writer, self._transposer = writer, transposer
        self.doc_count = self.posting_count = 0
        self.left_out: dict[str, int] = {}  # for each docid that is not indexed: the indexed documents before it
        self._counts_words = False
        self._left_out_count = self._filled_count = 0
        self._first_left_out = ""

    def add(self, batch: Documents, is_indexed: np.ndarray) -> None:
        """Add a batch whose tokens are terms and whose weights are whole. Only indexed documents may have postings."""
        if self.doc_count and self._counts_words != (batch.lengths is not None):
            raise InputError(f"{batch.place(0)}: vectors for BM25 and for impact search are mixed. Index them apart.")
        docs = self.doc_count - 1 + np.cumsum(is_indexed)
        self.doc_count, self.posting_count = int(docs[-1]) + 1, self.posting_count + len(batch.rows)
        check_doc_count(self.doc_count)
        self._transposer.add(batch.tokens, docs.astype(np.int32).take(batch.rows), batch.weights)
        self.writer.add_documents(StringTable.of(compress(batch.docids, is_indexed)))
        self.writer.store.add(compress(batch.stored, is_indexed))
        if batch.lengths is not None:
            self._counts_words = True
            self._filled_count += int(np.count_nonzero(np.bincount(batch.rows)))
            self.writer.add_lengths(length_codes(batch.lengths[is_indexed]))
        for row in np.flatnonzero(~is_indexed).tolist():
            self.left_out[batch.docids[row]] = int(docs[row]) + 1
            self._left_out_count += 1
            self._first_left_out = self._first_left_out or f"{batch.docids[row]!r} ({batch.place(row)})"

    def finish(self, terms: StringTable) -> None:
        """Write the posting lists. `terms[n]` is the text of the term that the batches numbered n."""
        sizes, token_count = self._transposer.finish(), 0
        with progress_bar("Writing", self.posting_count, "postings") as progress:
            for first, last, docs, weights in self._transposer.postings():
                used = first + np.flatnonzero(sizes[first:last])
                total_freqs = sums_of_rows(weights, sizes[used]) if self._counts_words else None
                self.writer.add_postings(docs, weights)
                self.writer.add_terms(terms.take(used), sizes[used], total_freqs=total_freqs)
                token_count += 0 if total_freqs is None else int(total_freqs.sum())
                progress.update(len(docs))
        if self._counts_words and token_count:
            self.writer.end_field(CONTENTS, self._filled_count, token_count)

    def report(self) -> None:
        if self._left_out_count:
            _log.warning(
                f"As in Anserini, documents with no {'text' if self._counts_words else 'term'} are left out of the "
                f"index. Documents left out: {self._left_out_count:,}. The first is {self._first_left_out}."
            )


@contextmanager
def inverting(writer: IndexWriter) -> Iterator[Inverter]:
    with writer.scratch_file() as scratch:
        inverter = Inverter(writer, Transposer(scratch, writer.sizes.run_postings))
        yield inverter
    inverter.report()


def check_doc_count(count: int) -> None:
    if count >= DOCUMENT_LIMIT:
        raise InputError("An index holds fewer than 2**31 documents. Split the collection.")
