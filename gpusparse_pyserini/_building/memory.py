"""Making an index that stays in memory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from .._core.index import Index
from .._core.index_writer import IndexWriter, report_repeats
from .._core.matrices import is_matrix
from .indexing import index_collection, require_postings
from .options import Options
from .sources import open_collection


def index_in_memory(vectors: Any, options: Options) -> Index:
    """A matrix's rows and columns are named by their numbers, unless the options name them."""
    if is_matrix(vectors) and vectors.ndim == 2:
        for name, count in zip(("docids", "vocabulary"), vectors.shape, strict=True):
            if getattr(options, name) is None:
                options = replace(options, **{name: map(str, range(count))})  # type: ignore[arg-type]
    collection, writer = open_collection(vectors, options), IndexWriter(None)
    require_postings(index_collection(collection, options, writer, Path()), collection, options)
    index = writer.finish(collection.source("vectors"))
    report_repeats(index)
    return index
