"""Writing run files. A run has millions of lines, so compiled code formats them from arrays."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from .._core.arrays import SearchArrays, docids_of
from .._core.strings import StringTable
from .._util.compiled import compiled
from .._util.errors import InputError
from .._util.ranges import balanced_ranges
from .._util.threads import parallel_map
from .output import Write
from .run_shaping import RunLines, Shaping

RUN_FORMATS = ("trec", "msmarco", "kilt")

_LINES_PER_TASK = 1 << 15
_LONGEST_NUMBERS = 48  # a rank and a score, with all of a line's separators
_SPACE, _TAB, _NEWLINE, _ZERO, _POINT, _MINUS, _Q = b" \t\n0.-Q"


@dataclass(frozen=True)
class RunWriter:
    """Writes the hits of one batch of queries after another to a run file."""

    write_bytes: Write
    run_format: str = "trec"  # one of RUN_FORMATS
    tag: str = "Anserini"
    shaping: Shaping = Shaping()
    records: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # the topics that a KILT run repeats, by qid

    def write(self, qids: Sequence[str], hits: SearchArrays) -> None:
        tasks = balanced_ranges(hits.offsets, _LINES_PER_TASK)
        if self.run_format == "kilt":
            for rows in tasks:
                self._write_records(qids[slice(*rows)], self._lines(qids, hits, rows))
        else:
            for text in parallel_map(lambda rows: self._text(qids[slice(*rows)], self._lines(qids, hits, rows)), tasks):
                self.write_bytes(text.data)

    def _lines(self, qids: Sequence[str], hits: SearchArrays, rows: tuple[int, int]) -> RunLines:
        """The shaped lines of a range of queries, with docids stripped as in Pyserini."""
        offsets = hits.offsets[rows[0] : rows[1] + 1]
        chosen = slice(offsets[0], offsets[-1])
        docids = docids_of(hits, chosen)
        if not _is_plain(docids):
            docids = StringTable.of(docid.strip() for docid in docids.tolist())
        return self.shaping.apply(qids[slice(*rows)], RunLines(offsets - offsets[0], docids, hits.scores[chosen]))

    def _text(self, qids: Sequence[str], lines: RunLines) -> np.ndarray:
        _check_printable(lines.docids, self.run_format)
        qid_table, docids, tag = StringTable.of(qids), lines.docids, StringTable.of([self.tag]).text
        return _format_lines(
            (qid_table.text, qid_table.starts),
            lines.offsets,
            (docids.text, docids.starts),
            lines.scores,
            tag,
            self.run_format == "trec",
        )

    def _write_records(self, qids: Sequence[str], lines: RunLines) -> None:
        pages = [{"wikipedia_id": docid} for docid in lines.docids.tolist()]
        for qid, (start, stop) in zip(qids, pairwise(lines.offsets), strict=True):
            record = {**self.records[qid], "output": [{"provenance": pages[start:stop]}]}
            self.write_bytes(json.dumps(record).encode() + b"\n")


def _is_plain(docids: StringTable) -> bool:
    """Whether the docids hold only ASCII characters that are neither blanks nor controls."""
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
    """The bytes of a TREC or MS MARCO run. `qids` and `docids` are the text and starts of string tables."""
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
    """Write `text[start:stop]` and then `ending` at `out[at]`. Like the others below, it returns the next place."""
    for offset in range(stop - start):
        out[at + offset] = text[start + offset]
    out[at + stop - start] = ending
    return at + stop - start + 1


@compiled
def _put_integer(out: np.ndarray, at: int, value: int, digits: int, ending: int) -> int:
    """Write a number with at least `digits` digits, and then `ending`."""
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
