"""Exact learned-sparse retrieval on the GPU, as a drop-in for Pyserini's impact search."""

from ._errors import GpuSparseError
from ._queries.filters import DocFilter
from ._results.arrays import SearchArrays
from ._results.hits import Hit
from ._searcher import GpuImpactSearcher
from ._slim import SlimSearcher
from ._sources import convert_index

LuceneImpactSearcher = GpuImpactSearcher  # so that a script changes only the module that it imports from

__all__ = [
    "DocFilter",
    "GpuImpactSearcher",
    "GpuSparseError",
    "Hit",
    "LuceneImpactSearcher",
    "SearchArrays",
    "SlimSearcher",
    "convert_index",
]
