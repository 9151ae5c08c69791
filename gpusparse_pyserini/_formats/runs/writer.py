"""Writing run files. A run has millions of lines, so compiled code formats them from arrays."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..._index.strings import StringTable
from ..._query.results import SearchArrays
from ..._util.arrays import balanced_ranges
from ..._util.errors import InputError
from ..._util.threads import streamed_map
from ..output import Write
from .shaping import RunLines, Shaping, is_plain, run_lines
from .writer_loops import format_lines

RUN_FORMATS = ("trec", "msmarco", "kilt")

_LINES_PER_TASK = 1 << 15
_TASKS_AHEAD = 256  # the most tasks whose text waits in memory to be written
_LARGEST_FORMATTED = 2.0**62  # the limit on scores in the compiled loop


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

            def text_of(rows: tuple[int, int]) -> np.ndarray:
                return self._text(qids[slice(*rows)], self._lines(qids, hits, rows))

            for text in streamed_map(text_of, tasks, ahead=_TASKS_AHEAD):
                self.write_bytes(text.data)

    def _lines(self, qids: Sequence[str], hits: SearchArrays, rows: tuple[int, int]) -> RunLines:
        return self.shaping.apply(qids[slice(*rows)], run_lines(hits, rows))

    def _text(self, qids: Sequence[str], lines: RunLines) -> np.ndarray:
        _check_printable(lines.docids, self.run_format)
        with np.errstate(over="ignore"):
            narrow = lines._replace(scores=lines.scores.astype(np.float32, copy=False))
        is_trec = self.run_format == "trec"
        if is_trec and lines.scores.dtype != np.float32 and not _prints_as(narrow.scores, lines.scores):
            return np.frombuffer(_with_every_digit(qids, lines, self.tag).encode(errors="surrogatepass"), np.uint8)
        return format_lines(StringTable.of(qids), narrow, self.tag.encode(errors="surrogatepass"), is_trec)

    def _write_records(self, qids: Sequence[str], lines: RunLines) -> None:
        pages = [{"wikipedia_id": docid} for docid in lines.docids.tolist()]
        for qid, (start, stop) in zip(qids, pairwise(lines.offsets), strict=True):
            record = {**self.records[qid], "output": [{"provenance": pages[start:stop]}]}
            self.write_bytes(json.dumps(record).encode() + b"\n")


def printed_scores(scores: np.ndarray) -> np.ndarray:
    """The float64 scores that a reader of the run would find. A search's float32 scores get six decimals."""
    return np.rint(scores.astype(np.float64) * 1e6) / 1e6 if scores.dtype == np.float32 else scores


def _prints_as(narrow: np.ndarray, scores: np.ndarray) -> bool:
    return np.array_equal(printed_scores(narrow), scores) and bool((abs(scores) < _LARGEST_FORMATTED).all())


def _with_every_digit(qids: Sequence[str], lines: RunLines, tag: str) -> str:
    """TREC lines with scores in full. Six decimals could turn another program's scores into ties."""
    docids, scores = lines.docids.tolist(), lines.scores.tolist()
    return "".join(
        f"{qid} Q0 {docids[at]} {at - start + 1} {_digits(scores[at])} {tag}\n"
        for qid, (start, stop) in zip(qids, pairwise(lines.offsets.tolist()), strict=True)
        for at in range(start, stop)
    )


def _digits(score: float) -> str:
    return text if float(text := f"{score:.6f}") == score else repr(score)


def _check_printable(docids: StringTable, run_format: str) -> None:
    if is_plain(docids) and np.diff(docids.starts).all():
        return
    separator = re.compile(r"\s" if run_format == "trec" else r"[\t\r\n]", re.ASCII)
    for docid in docids.tolist():
        if not docid or separator.search(docid):
            raise InputError(
                f"The docid {docid!r} would break the columns of a {run_format} run. Index the collection "
                "with ids that are not empty and have no whitespace, or search from Python."
            )
