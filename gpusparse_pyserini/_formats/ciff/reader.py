"""The Common Index File Format: a header, the posting lists, then the documents' ids."""

import logging
import re
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from ..._index.fields import CONTENTS, length_codes
from ..._index.index import DOCUMENT_LIMIT, Index
from ..._index.manifest import Analysis, Method
from ..._index.strings import StringTable
from ..._index.writer import IndexWriter
from ..._util.arrays import gather_ranges
from ..._util.errors import InputError
from ..._util.progress import progress_bar
from ..text import PARQUET_START, open_binary, read_head
from .protobuf import MessageStream
from .protobuf_loops import Malformed, fields_in
from .reader_loops import parse_documents, parse_lists

_log = logging.getLogger(__name__)

# A file starts with the header's length, which may be the byte "{". The field tag after it cannot occur in JSON.
_START = re.compile(rb"[\x80-\xff]{0,4}[\x01-\x7f][\x08\x10\x18]")

# The format cannot say whether its weights count words, so our own files say it in their description.
_OUR_WEIGHTS, _OUR_COUNTS = "gpusparse_pyserini: impact weights", "gpusparse_pyserini: counts of words"
_IN_LANGUAGE, _ANALYSED_AS = ", in the language ", ", analysed as "  # the second is followed by JSON


class Header(IntEnum):
    """The fields of the message Header in CommonIndexFileFormat.proto."""

    VERSION = 1
    LIST_COUNT = 2
    DOC_COUNT = 3
    TOTAL_LIST_COUNT = 4
    TOTAL_DOC_COUNT = 5
    TOKEN_COUNT = 6
    AVERAGE_LENGTH = 7
    DESCRIPTION = 8


class _Summary(NamedTuple):
    list_count: int
    doc_count: int
    token_count: int
    description: str


def is_ciff(path: Path) -> bool:
    return path.is_file() and bool(_START.match(head := read_head(path))) and not PARQUET_START.match(head)


def description_of(index: Index) -> str:
    if not index.holds_text:
        return _OUR_WEIGHTS
    if (analysis := index.method.analysis) is None:
        return _OUR_COUNTS
    is_default = analysis == Analysis(language=analysis.language)
    choices = "" if is_default else _ANALYSED_AS + msgspec.json.encode(analysis).decode()
    return f"{_OUR_COUNTS}{_IN_LANGUAGE}{analysis.language}{choices}"


def _described_analysis(description: str) -> Analysis:
    start, _, choices = description.partition(_ANALYSED_AS)
    if not choices:
        return Analysis(language=start.partition(_IN_LANGUAGE)[2] or None)
    try:
        return msgspec.json.decode(choices, type=Analysis)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Malformed(f"its description names no valid analysis ({error})") from error


def copy_ciff(path: Path, writer: IndexWriter, bm25: bool, analysis: Analysis | None) -> None:
    """Give a CIFF file's postings, terms and docids to `writer`, and for `bm25` its documents' lengths."""
    with open_binary(path) as file:
        try:
            messages = MessageStream(file, writer.sizes.ciff_bytes)
            summary = _read_header(path, messages)
            if summary.description.startswith(_OUR_COUNTS):
                bm25, analysis = True, analysis or _described_analysis(summary.description)
            _copy_lists(messages, summary, writer)
            docids, lengths = _read_documents(messages, summary.doc_count)
            writer.add_documents(docids)
            if bm25:
                _add_lengths(path, lengths, summary, writer)
                writer.method = Method.of(analysis)
            if not messages.is_finished():
                raise Malformed("it has more messages than its header counts")
        except Malformed as error:
            raise InputError(f"{path} is not a valid CIFF file: {error}. Fetch or export it again.") from error


def _read_header(path: Path, messages: MessageStream) -> _Summary:
    [(data, [bounds])] = messages.read(1)
    fields = fields_in(data, *bounds)  # proto3 leaves out a field that is 0
    header = {name: value if isinstance(value := fields.get(name), int) else 0 for name in Header}
    list_count, doc_count = header[Header.LIST_COUNT], header[Header.DOC_COUNT]
    if header[Header.VERSION] > 1:
        raise InputError(f"{path} has CIFF version {header[Header.VERSION]}. Export it as version 1.")
    if not (0 < list_count < 2**31 and 0 < doc_count < DOCUMENT_LIMIT):
        raise Malformed(f"its header counts {list_count:,} terms and {doc_count:,} documents")
    if list_count < header[Header.TOTAL_LIST_COUNT]:
        _log.warning(
            f"{path} holds only {list_count:,} of its collection's {header[Header.TOTAL_LIST_COUNT]:,} terms. "
            "Queries other than those it was exported for will miss documents."
        )
    description = fields.get(Header.DESCRIPTION)
    text = description.decode(errors="replace") if isinstance(description, bytes) else ""
    return _Summary(list_count, doc_count, header[Header.TOKEN_COUNT], text)


def _copy_lists(messages: MessageStream, summary: _Summary, writer: IndexWriter) -> None:
    seen, doc_count = set[str](), summary.doc_count
    with progress_bar("Converting", None, "postings") as progress:
        for data, bounds in messages.read(summary.list_count):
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
            writer.add_lists(terms.take(used), lengths[used], docs, weights)
            progress.update(len(docs))


def _add_lengths(path: Path, lengths: np.ndarray, summary: _Summary, writer: IndexWriter) -> None:
    if lengths.min() < 0 or not lengths.any():
        raise InputError(f"{path} has no valid document lengths, which BM25 needs. Leave out --bm25.")
    token_count = summary.token_count if summary.token_count > 0 else int(lengths.sum())
    writer.end_field(CONTENTS, length_codes(lengths), int(np.count_nonzero(lengths)), token_count)


def _read_documents(messages: MessageStream, doc_count: int) -> tuple[StringTable, np.ndarray]:
    """The documents' ids and lengths, in the order of their numbers."""
    numbers, parts, lengths = [], [], []
    for data, bounds in messages.read(doc_count):
        some_numbers, docid_bounds, some_lengths = parse_documents(data, bounds)
        numbers.append(some_numbers)
        lengths.append(some_lengths)
        parts.append(_strings(data, docid_bounds))
    docs = np.concatenate(numbers)
    order = np.argsort(docs, kind="stable")
    if not np.array_equal(docs[order], np.arange(doc_count)):
        raise Malformed(f"its documents are not numbered from 0 to {doc_count - 1:,}")
    return StringTable.joined(parts).take(order), np.concatenate(lengths)[order]


def _strings(data: np.ndarray, bounds: np.ndarray) -> StringTable:
    """The strings at the [strings, 2] `bounds` in `data`."""
    starts, sources = gather_ranges(*bounds.T)
    strings = StringTable(data[sources], starts)
    try:
        np.insert(strings.text, starts, 0).tobytes().decode()  # the zeros keep a character from spanning two strings
    except UnicodeDecodeError as error:
        raise Malformed("a term or docid is not UTF-8") from error
    return strings
