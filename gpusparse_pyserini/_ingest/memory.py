"""Making an index that stays in memory."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from .._index.commits import report_repeats
from .._index.documents import Documents
from .._index.index import Index
from .._index.strings import StringTable
from .._index.vocabulary import Vocabulary
from .._index.writer import IndexWriter
from .._util.arrays import balanced_ranges
from .._util.matrices import as_csr, is_matrix, transposed
from .._util.threads import parallel_map
from .docids import are_plain
from .indexer.vectors import Rounding
from .indexing import index_whole
from .options import Options
from .sources import Matrix, open_collection


def index_in_memory(vectors: Any, options: Options) -> Index:
    """Index vectors or a matrix. Rows and columns that the options do not name are named by their numbers."""
    if is_matrix(vectors) and vectors.ndim == 2:
        for name, count in zip(("docids", "vocabulary"), vectors.shape, strict=True):
            if getattr(options, name) is None:
                options = replace(options, **{name: map(str, range(count))})  # type: ignore[arg-type]
    collection, writer = open_collection(vectors, options), IndexWriter(None, options.sizes)
    if not (isinstance(collection, Matrix) and _copy_columns(collection, options, writer)):
        index_whole(collection, options, writer, Path())
    index = writer.finish(collection.source("vectors"))
    report_repeats(index)
    return index


def _copy_columns(matrix: Matrix, options: Options, writer: IndexWriter) -> bool:
    """Write the matrix's columns as posting lists. A GPU or SciPy transposes several times as fast as the Inverter.

    Returns False, with nothing written, if a token may need splitting, a document is empty or an id is unusual.
    """
    if options.store or not getattr(matrix.given, "is_cuda", True):
        return False
    if not are_plain(matrix.docids) or len(set(matrix.docids)) < len(matrix.docids):
        return False
    vocabulary = Vocabulary()
    if (vocabulary.numbers(matrix.columns) < 0).any():
        return False
    lists, rounding = as_csr(transposed(matrix.given)), Rounding(vocabulary, options.scale)
    is_filled, lengths = np.zeros(len(matrix.docids), bool), np.zeros(lists.height, np.int64)

    def round_lists(bounds: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        some = lists.slice(*bounds)
        terms = np.repeat(np.arange(*bounds, dtype=np.int32), np.diff(some.starts))
        kept = rounding.apply(
            Documents(
                matrix.docids, some.columns, terms, some.values.astype(np.float64), matrix.places(0, len(matrix.docids))
            )
        )
        is_filled[kept.rows] = True
        lengths[slice(*bounds)] = np.diff(kept.tokens.searchsorted(np.arange(bounds[0], bounds[1] + 1, dtype=np.int32)))
        return kept.rows, kept.weights.astype(np.int32)

    parts = parallel_map(round_lists, ranges := balanced_ranges(lists.starts, options.sizes.column_postings))
    if not len(is_filled) or not is_filled.all():
        return False
    tokens = StringTable.of(matrix.columns)
    for (first, last), (docs, weights) in zip(ranges, parts, strict=True):
        used = first + np.flatnonzero(lengths[first:last])
        writer.add_lists(tokens.take(used), lengths[used], docs, weights)
    writer.set_columns(tokens)
    writer.add_documents(StringTable.of(matrix.docids))
    rounding.report()
    return True
