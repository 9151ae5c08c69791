"""Exact sparse retrieval, as a drop-in for Pyserini's impact search and BM25."""

import sys as _sys
import typing as _typing
from importlib.util import find_spec as _find_spec

from ._util import exports as _exports

if _typing.TYPE_CHECKING:
    from ._eval.experiment import evaluate, read_qrels, read_run, read_topics
    from ._ingest.convert import convert_index
    from ._ingest.export import export_index
    from ._ingest.update import update_index
    from ._pyserini.impact import GpuImpactSearcher, LuceneImpactSearcher
    from ._pyserini.lucene import GpuLuceneSearcher, LuceneSearcher
    from ._pyserini.slim import SlimSearcher
    from ._query.results import SearchArrays
    from ._search.filters import DocFilter
    from ._search.hits import Hit
    from ._search.run import Run
    from ._util.errors import GpuSparseError
    from ._util.progress import show_progress

if not _find_spec("._util.cython_shared", __name__):
    raise ImportError(
        f"The loops in {__path__[0]} are not compiled. Run `pip install -e .` in the folder above it.", name=__name__
    )

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = _exports.lazy_exports(
    __name__,
    {
        "_eval.experiment": "evaluate read_qrels read_run read_topics",
        "_ingest.convert": "convert_index",
        "_ingest.export": "export_index",
        "_ingest.update": "update_index",
        "_pyserini.impact": "GpuImpactSearcher LuceneImpactSearcher",
        "_pyserini.lucene": "GpuLuceneSearcher LuceneSearcher",
        "_pyserini.slim": "SlimSearcher",
        "_query.results": "SearchArrays",
        "_search.filters": "DocFilter",
        "_search.hits": "Hit",
        "_search.run": "Run",
        "_util.errors": "GpuSparseError",
        "_util.progress": "show_progress",
    },
)
_sys.meta_path.append(_exports.LackedModules)
