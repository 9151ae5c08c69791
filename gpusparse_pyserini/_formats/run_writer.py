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
from .._util.errors import InputError
from .._util.ranges import balanced_ranges
from .._util.threads import parallel_results
from .output import Write
from .run_shaping import RunLines, Shaping
from .run_writer_loops import format_lines

RUN_FORMATS = ("trec", "msmarco", "kilt")

_LINES_PER_TASK = 1 << 15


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
            texts = parallel_results(lambda rows: self._text(qids[slice(*rows)], self._lines(qids, hits, rows)), tasks)
            for text in texts:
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
        tag = self.tag.encode(errors="surrogatepass")
        return format_lines(StringTable.of(qids), lines, tag, self.run_format == "trec")

    def _write_records(self, qids: Sequence[str], lines: RunLines) -> None:
        pages = [{"wikipedia_id": docid} for docid in lines.docids.tolist()]
        for qid, (start, stop) in zip(qids, pairwise(lines.offsets), strict=True):
            record = {**self.records[qid], "output": [{"provenance": pages[start:stop]}]}
            self.write_bytes(json.dumps(record).encode() + b"\n")


def _is_plain(docids: StringTable) -> bool:
    """Whether the docids hold only ASCII characters that are neither blanks nor controls."""
    return bool(docids.text.view(np.int8).min(initial=127) > ord(" "))  # bytes outside ASCII are negative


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
