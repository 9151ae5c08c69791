"""Inverting batches of documents into the posting lists of an index."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import compress

import numpy as np

from ..._index.documents import Documents
from ..._index.fields import CONTENTS, length_codes
from ..._index.index import DOCUMENT_LIMIT
from ..._index.strings import StringTable
from ..._index.writer import IndexWriter
from ..._util.errors import InputError
from ..._util.progress import progress_bar
from .transposer import Transposer

_log = logging.getLogger(__name__)


class _Field:
    """The postings and the norms of one field, until they are written."""

    def __init__(self, transposer: Transposer) -> None:
        self.transposer = transposer
        self.norms = bytearray()
        self.posting_count = 0

    def add(self, batch: Documents, docs: np.ndarray, lengths: np.ndarray | None) -> None:
        """`docs` has a number for each document of the batch, and `lengths` a length for each that is indexed."""
        self.transposer.add(batch.tokens, docs.take(batch.rows), batch.weights)
        self.posting_count += len(batch.rows)
        if lengths is not None:
            self.norms += length_codes(lengths).data


class Inverter:
    """Call `add` any number of times, and then `finish`."""

    def __init__(self, writer: IndexWriter, transposers: Mapping[str, Transposer], caps_norms: bool) -> None:
        self.writer, self._caps_norms = writer, caps_norms
        self._fields = {name: _Field(transposer) for name, transposer in transposers.items()}
        self.doc_count = 0
        self.left_out: dict[str, int] = {}  # for each docid that is not indexed: the indexed documents before it
        self._counts_words = False
        self._left_out_count = 0
        self._first_left_out = ""

    @property
    def posting_count(self) -> int:
        return self._fields[CONTENTS].posting_count

    def add(self, batch: Documents, is_indexed: np.ndarray, /, **others: Documents) -> None:
        """Add a batch whose tokens are terms and whose weights are whole. Only indexed documents may have postings.

        `others` has the same documents' postings in each field but `contents`.
        """
        if self.doc_count and self._counts_words != (batch.lengths is not None):
            raise InputError(f"{batch.place(0)}: vectors for BM25 and for impact search are mixed. Index them apart.")
        self._counts_words = batch.lengths is not None
        docs = self.doc_count - 1 + np.cumsum(is_indexed)
        self.doc_count = int(docs[-1]) + 1
        check_doc_count(self.doc_count)
        for name, postings in {CONTENTS: batch, **others}.items():
            lengths = self._lengths(postings)
            self._fields[name].add(postings, docs.astype(np.int32), None if lengths is None else lengths[is_indexed])
        self.writer.add_documents(StringTable.of(compress(batch.docids, is_indexed)))
        self.writer.store.add(compress(batch.stored, is_indexed))
        for row in np.flatnonzero(~is_indexed).tolist():
            self.left_out[batch.docids[row]] = int(docs[row]) + 1
            self._left_out_count += 1
            self._first_left_out = self._first_left_out or f"{batch.docids[row]!r} ({batch.place(row)})"

    def finish(self, terms: StringTable) -> None:
        """Write the posting lists. `terms[n]` is the text of the term that the batches numbered n, in any field."""
        total = sum(field.posting_count for field in self._fields.values())
        with progress_bar("Writing", total, "postings") as progress:
            for name, field in self._fields.items():
                if field.posting_count or name == CONTENTS:
                    self._write(name, field, terms, progress.update)
                elif self.doc_count and name not in self.writer.traits.fields:
                    _log.warning(f"No document has a term in the field `{name}`, so it is not indexed.")

    def report(self) -> None:
        if self._left_out_count:
            _log.warning(
                f"As in Anserini, documents with no {'text' if self._counts_words else 'term'} are left out of the "
                f"index. Documents left out: {self._left_out_count:,}. The first is {self._first_left_out}."
            )

    def _lengths(self, batch: Documents) -> np.ndarray | None:
        if not self._caps_norms:
            return batch.lengths
        lengths = np.bincount(batch.rows, minlength=len(batch.docids)) if batch.lengths is None else batch.lengths
        return lengths.clip(max=1)

    def _write(self, name: str, field: _Field, terms: StringTable, advance: Callable[[int], object]) -> None:
        sizes = field.transposer.finish()
        for first, last, docs, weights in field.transposer.postings():
            used = first + np.flatnonzero(sizes[first:last])
            self.writer.add_lists(terms.take(used), sizes[used], docs, weights)
            advance(len(docs))
        has_lengths = field.norms or self._caps_norms or self.writer.method.language  # which an empty index needs
        self.writer.end_field(name, np.frombuffer(field.norms, np.uint8) if has_lengths else None)


@contextmanager
def inverting(writer: IndexWriter, fields: Iterable[str] = (), caps_norms: bool = False) -> Iterator[Inverter]:
    """`fields` are those beside `contents`. `caps_norms` writes norms of at most 1, as Anserini's -impact does."""
    with ExitStack() as scratch:
        transposers = {
            name: Transposer(scratch.enter_context(writer.scratch_file()), writer.sizes.run_postings)
            for name in (CONTENTS, *sorted(fields))
        }
        inverter = Inverter(writer, transposers, caps_norms)
        yield inverter
    inverter.report()


def check_doc_count(count: int) -> None:
    if count >= DOCUMENT_LIMIT:
        raise InputError("An index holds fewer than 2**31 documents. Split the collection.")
