"""Writing an index's documents as Anserini's JsonVectorCollection."""

from collections.abc import Iterator
from itertools import chain, repeat

import msgspec
import numpy as np

from ..._index.fields import document_lengths
from ..._index.forward import DocumentRows, Rows, fill_rows, row_format, row_starts
from ..._index.index import Index
from ..._index.manifest import Analysis
from ..._index.sizes import StepSizes
from ..._index.strings import StringTable
from ..._util.arrays import balanced_ranges, ceil_div, split_range
from ..._util.progress import progress_bar
from ..output import Write
from .reader import WordCount
from .writer_loops import format_vectors


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    contents: str
    vector: msgspec.Raw
    gpusparse_bm25: WordCount | None = None
    gpusparse_scale: float | None = None  # so that an update does not apply it a second time


def write_vectors(index: Index, write: Write, steps: StepSizes) -> None:
    """Write a line for each live document, with the terms of the field `contents`."""
    terms = StringTable.of(msgspec.json.encode(term).decode() for term in index.contents.terms.tolist())
    texts, encoder = _stored_contents(index), msgspec.json.Encoder()
    with progress_bar("Exporting", index.num_docs, "documents") as progress:
        for start, stop, rows in _rows(index, steps):
            vectors, sizes = format_vectors(rows, terms)
            columns = index.docids.slice(start, stop).tolist(), vectors, _word_counts(index, start, sizes)
            lines = [
                _Line(docid, next(texts), msgspec.Raw(vector), count, index.method.scale)
                for docid, vector, count in zip(*columns, strict=True)
            ]
            write(encoder.encode_lines([lines[row] for row in np.flatnonzero(index.is_live[start:stop]).tolist()]))
            progress.update(stop - start)


def _rows(index: Index, steps: StepSizes) -> Iterator[tuple[int, int, DocumentRows]]:
    """Yield one range of documents after another, as its start, its stop and its rows of the forward index."""
    format = row_format(len(index.terms), index.postings.largest_weight())
    for docs in split_range(range(index.num_docs), ceil_div(len(index.postings), steps.forward_postings)):
        starts = row_starts(index, docs, format)
        rows = Rows(format, starts, np.empty((starts[-1], 2), np.int64))
        fill_rows(index, docs, rows)
        for start, stop in balanced_ranges(starts, ceil_div(steps.written_postings, format.per_vector)):
            yield docs.start + start, docs.start + stop, rows.take(np.arange(start, stop)).unpacked()


def _word_counts(index: Index, start: int, sizes: np.ndarray) -> list[WordCount | None]:
    if not index.holds_text:
        return [None] * len(sizes)
    lengths = document_lengths(index.norms[0, start : start + len(sizes)], sizes)
    analysis = msgspec.structs.asdict(index.method.analysis or Analysis())
    return [WordCount(length, **analysis) for length in lengths.tolist()]


def _stored_contents(index: Index) -> Iterator[str]:
    if (store := index.store) is None:
        return repeat("")
    return (fields.get("contents", "") for fields in chain.from_iterable(map(store.unpacked, range(len(store)))))
