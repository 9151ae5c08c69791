"""Exact sparse retrieval, as a drop-in for Pyserini's impact search and BM25."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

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
__all__ = [
    "DocFilter",
    "GpuImpactSearcher",
    "GpuLuceneSearcher",
    "GpuSparseError",
    "Hit",
    "LuceneImpactSearcher",
    "LuceneSearcher",
    "Run",
    "SearchArrays",
    "SlimSearcher",
    "convert_index",
    "evaluate",
    "export_index",
    "read_qrels",
    "read_run",
    "read_topics",
    "show_progress",
    "update_index",
]

# Each name is imported on first use, so that a command can take over Ctrl-C before any slow import.
_HOMES = {
    "DocFilter": "._search.filters",
    "GpuImpactSearcher": "._pyserini.impact",
    "GpuLuceneSearcher": "._pyserini.lucene",
    "GpuSparseError": "._util.errors",
    "Hit": "._search.hits",
    "LuceneImpactSearcher": "._pyserini.impact",
    "LuceneSearcher": "._pyserini.lucene",
    "Run": "._search.run",
    "SearchArrays": "._query.results",
    "SlimSearcher": "._pyserini.slim",
    "convert_index": "._ingest.convert",
    "evaluate": "._eval.experiment",
    "export_index": "._ingest.export",
    "read_qrels": "._eval.experiment",
    "read_run": "._eval.experiment",
    "read_topics": "._eval.experiment",
    "show_progress": "._util.progress",
    "update_index": "._ingest.update",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
