"""Pyserini's `search.lucene`."""

from typing import TYPE_CHECKING

from ..._util.exports import lazy_exports

if TYPE_CHECKING:
    from ..._pyserini.generators import JBagOfWordsQueryGenerator, JQueryGenerator, JQuerySideBm25QueryGenerator
    from ..._pyserini.impact import LuceneImpactSearcher
    from ..._pyserini.lucene import JQuery, JScoredDoc, LuceneSearcher, LuceneSimilarities
    from ..._pyserini.slim import SlimSearcher

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        "_pyserini.generators": "JBagOfWordsQueryGenerator JQueryGenerator JQuerySideBm25QueryGenerator",
        "_pyserini.impact": "LuceneImpactSearcher",
        "_pyserini.lucene": "JQuery JScoredDoc LuceneSearcher LuceneSimilarities",
        "_pyserini.slim": "SlimSearcher",
    },
    lacked="""JCovid19QueryGenerator JDisjunctionMaxQueryGenerator LuceneFlatDenseSearcher LuceneFusionSearcher
        LuceneHnswDenseSearcher""",
)
