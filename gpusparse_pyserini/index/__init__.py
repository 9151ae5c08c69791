"""Pyserini's `index`, which repeats the reader's names from `index.lucene`."""

from typing import TYPE_CHECKING

from .._util.exports import lazy_exports

if TYPE_CHECKING:
    from .._java.documents import Document
    from .._pyserini.reader import IndexReader, IndexTerm, LuceneIndexReader, Posting

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "_java.documents": "Document",
        "_pyserini.reader": "IndexReader IndexTerm LuceneIndexReader Posting",
    },
    lacked="Generator",
)
