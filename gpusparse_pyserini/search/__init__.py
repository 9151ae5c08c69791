"""Pyserini's `search`: topics and qrels by name, and the searchers under their earlier names."""

from typing import TYPE_CHECKING

from .._util.exports import lazy_exports

if TYPE_CHECKING:
    from .._pyserini.impact import LuceneImpactSearcher
    from .._pyserini.lucene import LuceneSearcher, SimpleSearcher
    from .._pyserini.topics import get_qrels, get_qrels_file, get_topics, get_topics_with_reader

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "_pyserini.impact": "LuceneImpactSearcher",
        "_pyserini.lucene": "LuceneSearcher SimpleSearcher",
        "_pyserini.topics": "get_qrels get_qrels_file get_topics get_topics_with_reader",
    },
    lacked="FaissSearcher HybridSearcher",
)
