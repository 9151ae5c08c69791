"""Exact sparse retrieval, as a drop-in for Pyserini's impact search and BM25."""

import importlib as _importlib
import typing as _typing
from importlib.util import find_spec as _find_spec

from ._util.naming import keep_old_pickles_loading as _keep_old_pickles_loading

if _typing.TYPE_CHECKING:
    from ._building.convert import convert_index
    from ._building.export import export_index
    from ._building.update import update_index
    from ._core.arrays import SearchArrays
    from ._retrieval.filters import DocFilter
    from ._searchers.hits import Hit
    from ._searchers.impact import GpuImpactSearcher, LuceneImpactSearcher
    from ._searchers.lucene import GpuLuceneSearcher, LuceneSearcher
    from ._searchers.run import Run
    from ._searchers.slim import SlimSearcher
    from ._util.errors import GpuSparseError
    from ._util.progress import show_progress
    from ._workflows.experiment import evaluate, read_qrels, read_run, read_topics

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
    "DocFilter": "._retrieval.filters",
    "GpuImpactSearcher": "._searchers.impact",
    "GpuLuceneSearcher": "._searchers.lucene",
    "GpuSparseError": "._util.errors",
    "Hit": "._searchers.hits",
    "LuceneImpactSearcher": "._searchers.impact",
    "LuceneSearcher": "._searchers.lucene",
    "Run": "._searchers.run",
    "SearchArrays": "._core.arrays",
    "SlimSearcher": "._searchers.slim",
    "convert_index": "._building.convert",
    "evaluate": "._workflows.experiment",
    "export_index": "._building.export",
    "read_qrels": "._workflows.experiment",
    "read_run": "._workflows.experiment",
    "read_topics": "._workflows.experiment",
    "show_progress": "._util.progress",
    "update_index": "._building.update",
}


def __getattr__(name: str) -> _typing.Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(_importlib.import_module(_HOMES[name], __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


_keep_old_pickles_loading(
    {
        "_index.strings": "_core.strings",
        "_queries.filters": "_retrieval.filters",
        "_results.arrays": "_core.arrays",
        "_results.hits": "_searchers.hits",
    }
)
