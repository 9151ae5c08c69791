"""The Common Index File Format: a header, the postings lists, then the documents' ids."""

import logging
import re
from collections import Counter
from pathlib import Path

import numpy as np

from .._core.index import DOCUMENT_LIMIT
from .._core.index_writer import IndexWriter
from .._core.strings import StringTable
from .._util.errors import InputError
from .._util.progress import progress_bar
from .._util.ranges import gather_ranges
from .ciff_loops import parse_documents, parse_lists
from .protobuf import MessageStream
from .protobuf_loops import Malformed, numbers_in
from .text import open_binary, read_head

_log = logging.getLogger(__name__)

# The fields that we use of Header in CommonIndexFileFormat.proto.
_VERSION, _LIST_COUNT, _DOC_COUNT, _TOTAL_LIST_COUNT = 1, 2, 3, 4

# A length, which may well look like "{", then the tag of a header field, which JSON cannot hold.
_START = re.compile(rb"[\x80-\xff]{0,4}[\x01-\x7f][\x08\x10\x18]")


def is_ciff(path: Path) -> bool:
    return path.is_file() and bool(_START.match(read_head(path)))


def copy_ciff(path: Path, writer: IndexWriter) -> None:
    """Give a CIFF file's postings, terms and docids to `writer`."""
    with open_binary(path) as file:
        try:
            messages = MessageStream(file)
            list_count, doc_count = _read_header(path, messages)
            _copy_lists(messages, list_count, doc_count, writer)
            writer.add_documents(_read_docids(messages, doc_count))
            if not messages.is_finished():
                raise Malformed("it has more messages than its header counts")
        except Malformed as error:
            raise InputError(f"{path} is not a valid CIFF file: {error}. Fetch or export it again.") from error


def _read_header(path: Path, messages: MessageStream) -> tuple[int, int]:
    [(data, [bounds])] = messages.read(1)
    header = Counter(numbers_in(data, *bounds))  # proto3 leaves out a field that is 0
    list_count, doc_count = header[_LIST_COUNT], header[_DOC_COUNT]
    if header[_VERSION] > 1:
        raise InputError(f"{path} has CIFF version {header[_VERSION]}. Export it as version 1.")
    if not (0 < list_count < 2**31 and 0 < doc_count < DOCUMENT_LIMIT):
        raise Malformed(f"its header counts {list_count:,} terms and {doc_count:,} documents")
    if list_count < header[_TOTAL_LIST_COUNT]:
        _log.warning(
            f"{path} holds only {list_count:,} of its collection's {header[_TOTAL_LIST_COUNT]:,} terms. "
            "Queries other than those it was exported for will miss documents."
        )
    return list_count, doc_count


def _copy_lists(messages: MessageStream, list_count: int, doc_count: int, writer: IndexWriter) -> None:
    seen: set[str] = set()
    with progress_bar("Converting", None, "postings") as progress:
        for data, bounds in messages.read(list_count):
            term_bounds, lengths, docs, weights, invalid = parse_lists(data, bounds, doc_count)
            terms = _strings(data, term_bounds)
            if invalid >= 0:
                raise Malformed(
                    f"the list of {terms[invalid]!r} has a weight outside 0 to 2**31 - 1, or documents that "
                    f"do not ascend from 0 to at most {doc_count - 1:,}"
                )
            for term in terms.tolist():
                if term in seen:
                    raise Malformed(f"the term {term!r} has two lists")
                seen.add(term)
            used = np.flatnonzero(lengths)
            writer.add_postings(docs, weights)
            writer.add_terms(terms.take(used), lengths[used])
            progress.update(len(docs))


def _read_docids(messages: MessageStream, doc_count: int) -> StringTable:
    numbers, parts = [], []
    for data, bounds in messages.read(doc_count):
        some_numbers, docid_bounds = parse_documents(data, bounds)
        numbers.append(some_numbers)
        parts.append(_strings(data, docid_bounds))
    docs = np.concatenate(numbers)
    order = np.argsort(docs, kind="stable")
    if not np.array_equal(docs[order], np.arange(doc_count)):
        raise Malformed(f"its documents are not numbered from 0 to {doc_count - 1:,}")
    return StringTable.joined(parts).take(order)


def _strings(data: np.ndarray, bounds: np.ndarray) -> StringTable:
    """The strings at the [strings, 2] `bounds` in `data`."""
    starts, sources = gather_ranges(*bounds.T)
    strings = StringTable(data[sources], starts)
    try:
        np.insert(strings.text, starts, 0).tobytes().decode()  # kept apart, or two halves could make a character
    except UnicodeDecodeError as error:
        raise Malformed("a term or docid is not UTF-8") from error
    return strings
