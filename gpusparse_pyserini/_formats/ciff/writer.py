"""Writing an index in the Common Index File Format."""

import struct

import numpy as np

from ..._index.fields import CONTENTS, document_lengths
from ..._index.index import Index
from ..._index.lists import PostingLists
from ..._index.sizes import StepSizes
from ..._util.arrays import bounded_ranges
from ..._util.progress import progress_bar
from ..output import Write
from .protobuf import bytes_field, number_field, with_length
from .reader import Header, description_of
from .writer_loops import format_documents, format_lists

_POSTINGS_PER_RECORD = 4  # a document's record takes about as many bytes as this many postings
_AVERAGE_LENGTH_TAG = bytes([Header.AVERAGE_LENGTH << 3 | 1])


def write_ciff(index: Index, write: Write, steps: StepSizes) -> None:
    """Write the field `contents` of the live documents. Terms are sorted by their bytes, as PISA expects."""
    sizes = index.postings.live_sizes(terms := index.terms_of(CONTENTS))
    terms = (terms := terms[sizes > 0])[index.terms.take(terms).byte_order()]
    docs = np.flatnonzero(index.is_live)
    sums = np.concatenate([segment.token_counts[0] for segment in index.segments], dtype=np.int64)
    lengths = document_lengths(index.norms(CONTENTS), sums) if index.holds_text else sums
    write(_header(index, len(terms), len(docs), int(sums[docs].sum())))

    def formatted(some: np.ndarray, lists: PostingLists) -> tuple[np.ndarray, int]:
        return format_lists(index.terms.take(some), lists, numbers), len(lists.docs)

    numbers = np.cumsum(index.is_live, dtype=np.int32) - 1
    with progress_bar("Exporting", int(sizes.sum()), "postings") as progress:
        for messages, count in index.postings.in_steps(terms, formatted, steps.written_postings):
            write(messages.data)
            progress.update(count)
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
    fields.append(_AVERAGE_LENGTH_TAG + struct.pack("<d", token_count / max(1, doc_count)))
    fields.append(bytes_field(Header.DESCRIPTION, description_of(index).encode()))
    return with_length(b"".join(fields))
