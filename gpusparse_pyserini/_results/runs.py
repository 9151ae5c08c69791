"""Run files, formatted from arrays in compiled code: a run has millions of lines."""

import re
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np

from .._errors import InputError
from .._index.strings import StringTable
from .._native import balanced_ranges, compiled, parallel_map
from .arrays import SearchArrays

RUN_FORMATS = ("trec", "msmarco")

_LINES_PER_TASK = 1 << 15
_LONGEST_NUMBERS = 48  # a rank and a score, with all of a line's separators
_SPACE, _TAB, _NEWLINE, _ZERO, _POINT, _MINUS, _Q = b" \t\n0.-Q"


def write_run(file: BinaryIO, qids: Sequence[str], hits: SearchArrays, run_format: str, tag: str) -> None:
    qid_table = StringTable.of(qids)
    tag_bytes = StringTable.of([tag]).text

    def format_queries(rows: tuple[int, int]) -> np.ndarray:
        offsets = hits.offsets[rows[0] : rows[1] + 1]
        lines = slice(offsets[0], offsets[-1])
        docids = _printable(hits._all_docids.take(hits.lucene_docids[lines]), run_format)
        return _format_lines(
            (qid_table.text, qid_table.starts[rows[0] : rows[1] + 1]),
            offsets - offsets[0],
            (docids.text, docids.starts),
            hits.scores[lines],
            tag_bytes,
            run_format == "trec",
        )

    for text in parallel_map(format_queries, balanced_ranges(hits.offsets, _LINES_PER_TASK)):
        file.write(text.data)


def _printable(docids: StringTable, run_format: str) -> StringTable:
    """Strip the ids as Pyserini does, and refuse one that would break its line."""
    text = docids.text
    if text.min(initial=127) > _SPACE and text.max(initial=0) < 128 and np.diff(docids.starts).all():
        return docids
    stripped = [docid.strip() for docid in docids.tolist()]
    separator = re.compile(r"\s" if run_format == "trec" else r"[\t\r\n]", re.ASCII)
    for docid in stripped:
        if not docid or separator.search(docid):
            raise InputError(
                f"The docid {docid!r} would break the columns of a {run_format} run. Index the collection "
                "with ids that have no whitespace, or search from Python."
            )
    return StringTable.of(stripped)


@compiled
def _format_lines(
    qids: tuple[np.ndarray, np.ndarray],
    offsets: np.ndarray,
    docids: tuple[np.ndarray, np.ndarray],
    scores: np.ndarray,
    tag: np.ndarray,
    is_trec: bool,
) -> np.ndarray:
    (qid_text, qid_starts), (docid_text, docid_starts) = qids, docids
    line_sizes = np.diff(qid_starts) + len(tag) + _LONGEST_NUMBERS
    out = np.empty(len(docid_text) + (line_sizes * np.diff(offsets)).sum(), np.uint8)
    separator = _SPACE if is_trec else _TAB
    at = 0
    for query in range(len(offsets) - 1):
        for hit in range(offsets[query], offsets[query + 1]):
            at = _put_text(out, at, qid_text, qid_starts[query], qid_starts[query + 1], separator)
            if is_trec:
                out[at], out[at + 1], out[at + 2] = _Q, _ZERO, _SPACE
                at += 3
            at = _put_text(out, at, docid_text, docid_starts[hit], docid_starts[hit + 1], separator)
            at = _put_integer(out, at, hit - offsets[query] + 1, 1, _SPACE if is_trec else _NEWLINE)
            if is_trec:
                at = _put_score(out, at, scores[hit])
                at = _put_text(out, at, tag, 0, len(tag), _NEWLINE)
    return out[:at]


@compiled
def _put_text(out: np.ndarray, at: int, text: np.ndarray, start: int, stop: int, ending: int) -> int:
    for offset in range(stop - start):
        out[at + offset] = text[start + offset]
    out[at + stop - start] = ending
    return at + stop - start + 1


@compiled
def _put_integer(out: np.ndarray, at: int, value: int, digits: int, ending: int) -> int:
    """Write at least `digits` digits."""
    limit = 10**digits
    while value >= limit:
        digits, limit = digits + 1, limit * 10
    for place in range(at + digits - 1, at - 1, -1):
        out[place] = _ZERO + value % 10
        value //= 10
    out[at + digits] = ending
    return at + digits + 1


@compiled
def _put_score(out: np.ndarray, at: int, score: np.float32) -> int:
    """Write f"{score:.6f} ". A float32 times 1e6 is exact in float64, so it is rounded only once."""
    if np.signbit(score):
        out[at] = _MINUS
        at += 1
    size = abs(np.float64(score))
    carry, millionths = divmod(int(np.rint((size - np.floor(size)) * 1e6)), 1_000_000)
    at = _put_integer(out, at, int(size) + carry, 1, _POINT)
    return _put_integer(out, at, millionths, 6, _SPACE)
