"""Writing an index's documents as Anserini's JsonVectorCollection."""

from collections.abc import Iterator
from itertools import compress, repeat

import msgspec
import numpy as np

from ..._index.fields import CONTENTS, document_lengths
from ..._index.index import Index
from ..._index.manifest import Analysis
from ..._index.segments.forward import DocumentRows, Rows, fill_rows, row_format, row_starts
from ..._index.segments.segment import Segment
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
    stored = index.all_stored_fields() if index.traits.has_store else repeat({})
    texts, encoder = (fields.get("contents", "") for fields in stored), msgspec.json.Encoder()
    with progress_bar("Exporting", index.num_docs, "documents") as progress:
        for part, segment in zip(index.parts, index.segments, strict=True):
            terms = StringTable.of(
                msgspec.json.encode(term).decode() for term in segment.fields[CONTENTS].terms.tolist()
            )
            for start, stop, rows in _rows(segment, steps):
                vectors, sizes = format_vectors(rows, terms)
                columns = (
                    segment.docids.slice(start, stop).tolist(),
                    vectors,
                    _word_counts(index, segment, start, sizes),
                )
                lines = [
                    _Line(docid, next(texts), msgspec.Raw(vector), count, index.method.scale)
                    for docid, vector, count in zip(*columns, strict=True)
                ]
                write(encoder.encode_lines(compress(lines, index.is_live[part.docs.start + start :][: len(lines)])))
                progress.update(stop - start)


def _rows(segment: Segment, steps: StepSizes) -> Iterator[tuple[int, int, DocumentRows]]:
    """Yield one range of documents after another, as its start, its stop and its rows of the forward index."""
    postings, format = segment.postings, row_format(segment.term_count, segment.entry.largest_weight)
    for docs in split_range(range(segment.num_docs), ceil_div(len(postings), steps.forward_postings)):
        starts = row_starts(segment.row_lengths, docs, format)
        rows = Rows(format, starts, np.empty((starts[-1], 2), np.int64))
        fill_rows(postings, docs, rows)
        for start, stop in balanced_ranges(starts, ceil_div(steps.written_postings, format.per_vector)):
            yield docs.start + start, docs.start + stop, rows.take(np.arange(start, stop)).unpacked()


def _word_counts(index: Index, segment: Segment, start: int, sizes: np.ndarray) -> list[WordCount | None]:
    if not index.holds_text:
        return [None] * len(sizes)
    lengths = document_lengths(segment.norms[0, start : start + len(sizes)], sizes)
    analysis = msgspec.structs.asdict(index.method.analysis or Analysis())
    return [WordCount(length, **analysis) for length in lengths.tolist()]
