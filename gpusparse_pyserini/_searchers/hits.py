"""Hits as Python objects, as Pyserini returns them."""

from itertools import islice, pairwise
from typing import Any, ClassVar

import msgspec
from msgspec.structs import astuple

from .._anserini.documents import StoredDocuments
from .._core.arrays import SearchArrays, docid_strings
from .._util.errors import GpuSparseError


class Hit(msgspec.Struct, gc=False):  # built in C and hidden from the collector: batches make millions
    """One retrieved document."""

    docid: str
    score: float
    lucene_docid: int

    _documents: ClassVar[StoredDocuments | None] = None

    @property
    def lucene_document(self) -> Any:
        """Lucene's own object for the stored fields, fetched now from the Lucene index."""
        if self._documents is None:
            raise GpuSparseError("This hit does not know its index. Call `searcher.doc(hit.lucene_docid)`.")
        document = self._documents.by_id(self.lucene_docid)
        return document and document.lucene_document()

    def __eq__(self, other: object) -> bool:
        return astuple(self) == astuple(other) if isinstance(other, Hit) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[type, tuple]:
        return Hit, astuple(self)


class PairHit(Hit):
    """A hit that also unpacks as (docid, score), as those of Pyserini's `SlimSearcher` do."""

    def __getitem__(self, place: int | slice) -> Any:
        return (self.docid, self.score)[place]

    def __len__(self) -> int:
        return 2

    def __reduce__(self) -> tuple[type, tuple]:
        return PairHit, astuple(self)


def hit_class(base: type[Hit], documents: StoredDocuments) -> type[Hit]:
    """A class for one searcher's hits, so that they can reach its documents at no cost for each hit."""
    return type(Hit)("Hit", (base,), {"_documents": documents, "__module__": Hit.__module__})  # type: ignore[misc]


def hit_lists(arrays: SearchArrays, make_hit: type[Hit]) -> list[list[Hit]]:
    """A list of hit objects for each query of `arrays`."""
    hits = map(make_hit, docid_strings(arrays), arrays.scores.data, arrays.lucene_docids.data)
    return [list(islice(hits, stop - start)) for start, stop in pairwise(arrays.offsets.tolist())]
