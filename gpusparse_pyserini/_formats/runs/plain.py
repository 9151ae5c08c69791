"""The quick way to read a run as programs write it: ASCII, with one space or one tab between cells, and nothing else.

Any other file, or one with an error, is left to reader.py, which reads row by row and can name the line. The lines are
parsed by compiled code of our own, since `pyarrow.csv` is slower on one core.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..._index.strings import StringTable
from ..text import open_binary
from .plain_loops import parse_lines

BLOCK_BYTES = 1 << 22
_LONGEST_LINE = 1 << 16


class Ranking(NamedTuple):
    """One query's hits, in the order of the file."""

    docids: StringTable
    ranks: np.ndarray  # float64
    scores: np.ndarray  # float64

    def take(self, rows: np.ndarray) -> "Ranking":
        return Ranking(self.docids.take(rows), self.ranks[rows], self.scores[rows])

    def depth(self, most: int | None) -> int:
        """The number of hits, capped at `most` if that is given."""
        return min(len(self.scores), most or len(self.scores))


def read_plain_run(
    path: Path, places: Mapping[str, int], first_row: Sequence[str], block_bytes: int
) -> tuple[dict[str, Ranking], list[str]] | None:
    """Each query's hits and the last line's cells, or None unless the file is plain and starts with `first_row`."""
    columns = [places[name] for name in ("qid", "docid", "rank", "score")]
    parts: dict[str, list[Ranking]] = defaultdict(list)
    with open_binary(path) as file:
        first_line = file.peek(_LONGEST_LINE).partition(b"\n")[0]
        separator = ord("\t" if b"\t" in first_line else " ")
        if first_line.split() != [cell.encode() for cell in first_row] or max(places.values()) >= len(first_row):
            return None
        while block := file.read(block_bytes):
            block += file.readline(_LONGEST_LINE)
            if not block.endswith(b"\n") and not file.peek(1):
                block += b"\n"
            try:
                stretches, *arrays = parse_lines(block, separator, len(first_row), *columns)
            except ValueError:
                return None
            if not _add(stretches, arrays, parts):
                return None
            last_line = block[block.rfind(b"\n", 0, -1) + 1 :]
    rankings = {qid: _joined(each) for qid, each in parts.items()}
    if any(ranking.docids.has_repeats() for ranking in rankings.values()):
        return None
    return rankings, last_line.decode().split()


def _add(stretches: list[tuple[str, int]], arrays: list[np.ndarray], parts: dict[str, list[Ranking]]) -> bool:
    """Add each query's consecutive lines to its `parts`. Returns False if the lines of queries are interleaved."""
    text, starts, ranks, scores = arrays
    for (qid, start), (_, stop) in zip(stretches, [*stretches[1:], ("", len(ranks))], strict=True):
        if start and qid in parts:
            return False
        docids = StringTable(text[starts[start] : starts[stop]], starts[start : stop + 1] - starts[start])
        parts[qid].append(Ranking(docids, ranks[start:stop], scores[start:stop]))
    return True


def _joined(parts: list[Ranking]) -> Ranking:
    if len(parts) == 1:
        return parts[0]
    docids, ranks, scores = zip(*parts, strict=True)
    return Ranking(StringTable.joined(docids), np.concatenate(ranks), np.concatenate(scores))
