"""Run files, formatted from arrays in compiled code: a run has millions of lines."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, BinaryIO

import numpy as np

from .._core.arrays import SearchArrays
from .._core.strings import StringTable
from .._util.compiled import compiled
from .._util.errors import InputError
from .._util.ranges import balanced_ranges
from .._util.threads import parallel_map
from .run_shaping import RunLines, Shaping

RUN_FORMATS = ("trec", "msmarco", "kilt")

_LINES_PER_TASK = 1 << 15
_LONGEST_NUMBERS = 48  # a rank and a score, with all of a line's separators
_SPACE, _TAB, _NEWLINE, _ZERO, _POINT, _MINUS, _Q = b" \t\n0.-Q"


def write_run(
    file: BinaryIO, qids: Sequence[str], hits: SearchArrays, run_format: str, tag: str, shaping: Shaping | None = None
) -> None:
    """Write a run in the trec or msmarco format."""
    qid_table = StringTable.of(qids)
    tag_bytes = StringTable.of([tag]).text

    def format_queries(rows: tuple[int, int]) -> np.ndarray:
        offsets, docids, scores = _lines_of(qids, hits, *rows, shaping)
        _check_printable(docids, run_format)
        return _format_lines(
            (qid_table.text, qid_table.starts[rows[0] : rows[1] + 1]),
            offsets,
            (docids.text, docids.starts),
            scores,
            tag_bytes,
            run_format == "trec",
        )

    for text in parallel_map(format_queries, balanced_ranges(hits.offsets, _LINES_PER_TASK)):
        file.write(text.data)


def write_kilt_run(
    file: BinaryIO, qids: Sequence[str], hits: SearchArrays, records: Mapping[str, dict[str, Any]], shaping: Shaping
) -> None:
    """Write each topic's record again, with the hits as its output."""
    for first, last in balanced_ranges(hits.offsets, _LINES_PER_TASK):
        offsets, docids, _ = _lines_of(qids, hits, first, last, shaping)
        pages = [{"wikipedia_id": docid} for docid in docids.tolist()]
        for qid, (start, stop) in zip(qids[first:last], pairwise(offsets), strict=True):
            file.write(json.dumps({**records[qid], "output": [{"provenance": pages[start:stop]}]}).encode() + b"\n")


def _lines_of(qids: Sequence[str], hits: SearchArrays, first: int, last: int, shaping: Shaping | None) -> RunLines:
    """The lines for a range of queries, with ids stripped as in Pyserini."""
    offsets = hits.offsets[first : last + 1]
    chosen = slice(offsets[0], offsets[-1])
    docids = hits._all_docids.take(hits.lucene_docids[chosen])
    if not _is_plain(docids):
        docids = StringTable.of(docid.strip() for docid in docids.tolist())
    lines = RunLines(offsets - offsets[0], docids, hits.scores[chosen])
    return shaping.apply(qids[first:last], lines) if shaping else lines


def _is_plain(docids: StringTable) -> bool:
    return bool(docids.text.view(np.int8).min(initial=127) > _SPACE)  # bytes outside ASCII are negative


def _check_printable(docids: StringTable, run_format: str) -> None:
    if _is_plain(docids) and np.diff(docids.starts).all():
        return
    separator = re.compile(r"\s" if run_format == "trec" else r"[\t\r\n]", re.ASCII)
    for docid in docids.tolist():
        if not docid or separator.search(docid):
            raise InputError(
                f"The docid {docid!r} would break the columns of a {run_format} run. Index the collection "
                "with ids that are not empty and have no whitespace, or search from Python."
            )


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
