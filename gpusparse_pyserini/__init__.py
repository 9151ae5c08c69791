"""Exact learned-sparse retrieval on the GPU, as a drop-in for Pyserini's impact search."""

from ._building.convert import convert_index
from ._core.arrays import SearchArrays
from ._retrieval.filters import DocFilter
from ._searchers.hits import Hit
from ._searchers.impact import GpuImpactSearcher
from ._searchers.slim import SlimSearcher
from ._util.errors import GpuSparseError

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
