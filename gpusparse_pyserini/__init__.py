"""Exact learned-sparse retrieval on the GPU, as a drop-in for Pyserini's impact search."""

from ._errors import GpuSparseError
from ._queries.filters import DocFilter
from ._results.arrays import SearchArrays
from ._results.hits import Hit
from ._searcher import GpuImpactSearcher
from ._sources import convert_index

__all__ = ["DocFilter", "GpuImpactSearcher", "GpuSparseError", "Hit", "SearchArrays", "convert_index"]
