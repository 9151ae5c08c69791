"""Writing an index in the Common Index File Format."""

import struct
from functools import partial

import numpy as np

from ..._index.fields import document_lengths
from ..._index.index import Index
from ..._index.sizes import StepSizes
from ..._util.arrays import balanced_ranges, bounded_ranges, starts_of
from ..._util.progress import progress_bar
from ..._util.threads import streamed_map
from ..output import Write
from .protobuf import bytes_field, number_field, with_length
from .reader import Header, description_of
from .writer_loops import format_documents, format_lists, weight_sums

_POSTINGS_PER_RECORD = 4  # a document's record takes about as many bytes as this many postings
_AVERAGE_LENGTH_TAG = bytes([Header.AVERAGE_LENGTH << 3 | 1])


def write_ciff(index: Index, write: Write, steps: StepSizes) -> None:
    """Write the field `contents` of the live documents. Terms are sorted by their bytes, as PISA expects."""
    sizes = index.postings.sizes()
    terms = index.contents.terms.byte_order()
    terms = terms[sizes[terms] > 0]
    docs, sums = np.flatnonzero(index.is_live), weight_sums(index, len(index.contents.terms))
    lengths = document_lengths(index.norms[0], sums) if index.holds_text else sums
    write(_header(index, len(terms), len(docs), int(sums.sum())))

    numbers, starts = np.cumsum(index.is_live, dtype=np.int32) - 1, starts_of(sizes[terms])
    ranges = balanced_ranges(starts, steps.written_postings)
    parts = streamed_map(partial(format_lists, index, numbers), (terms[first:last] for first, last in ranges))
    with progress_bar("Exporting", int(starts[-1]), "postings") as progress:
        for (first, last), messages in zip(ranges, parts, strict=True):
            write(messages.data)
            progress.update(int(starts[last] - starts[first]))
    for start, stop in bounded_ranges(len(docs), steps.written_postings // _POSTINGS_PER_RECORD):
        some = docs[start:stop]
        write(format_documents(start, index.docids.take(some), lengths[some].clip(max=2**31 - 1)).data)


def _header(index: Index, term_count: int, doc_count: int, token_count: int) -> bytes:
    numbers = {
        Header.VERSION: 1,
        Header.LIST_COUNT: term_count,
        Header.DOC_COUNT: doc_count,
        Header.TOTAL_LIST_COUNT: term_count,
        Header.TOTAL_DOC_COUNT: doc_count,
        Header.TOKEN_COUNT: token_count,
    }
    fields = [number_field(*field) for field in numbers.items()]
    fields.append(_AVERAGE_LENGTH_TAG + struct.pack("<d", token_count / doc_count))
    fields.append(bytes_field(Header.DESCRIPTION, description_of(index).encode()))
    return with_length(b"".join(fields))
