"""The flags that drop and merge hits after the search, applied to arrays."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .._core.strings import StringTable, hash_bytes
from .._util.compiled import compiled
from .._util.ranges import starts_of


class RunLines(NamedTuple):
    """Query q has the lines offsets[q] : offsets[q + 1]."""

    offsets: np.ndarray
    docids: StringTable
    scores: np.ndarray


@dataclass(frozen=True)
class Shaping:
    remove_duplicates: bool = False
    remove_query: bool = False
    excluded: Mapping[str, Collection[str]] = field(default_factory=dict)  # docids, by qid
    passage_delimiter: str | None = None  # if given, each document keeps only its best passage
    passage_hits: int = 100

    def apply(self, qids: Sequence[str], lines: RunLines) -> RunLines:
        if self.remove_duplicates or self.remove_query or self.excluded:
            banned = [[*self.excluded.get(qid, ()), *[qid] * self.remove_query] for qid in qids]
            lines = _select(lines, banned, self.remove_duplicates, len(lines.scores))
        if self.passage_delimiter is not None:
            delimiter = StringTable.of([self.passage_delimiter]).text
            documents = StringTable(*_cut_at(lines.docids.text, lines.docids.starts, delimiter))
            limit = min(self.passage_hits, len(lines.scores))
            lines = _select(lines._replace(docids=documents), [[]] * len(qids), True, limit)
        return lines


def _select(lines: RunLines, banned: Sequence[Sequence[str]], unique: bool, limit: int) -> RunLines:
    extra = StringTable.of(docid for docids in banned for docid in docids)
    text = np.concatenate([lines.docids.text, extra.text])
    starts = np.concatenate([lines.docids.starts, len(lines.docids.text) + extra.starts[1:]])
    banned_offsets = len(lines.docids) + starts_of(list(map(len, banned)))
    kept = np.flatnonzero(_mark_kept(text, starts, lines.offsets, banned_offsets, unique, limit))
    return RunLines(np.searchsorted(kept, lines.offsets), lines.docids.take(kept), lines.scores[kept])


@compiled
def _mark_kept(
    text: np.ndarray, starts: np.ndarray, offsets: np.ndarray, banned_offsets: np.ndarray, unique: bool, limit: int
) -> np.ndarray:
    """Each query has a range of the strings as its hits and another as its banned ids."""
    is_kept = np.zeros(offsets[-1], np.bool_)
    for query in range(len(offsets) - 1):
        size = 2
        while size < 2 * (offsets[query + 1] - offsets[query] + banned_offsets[query + 1] - banned_offsets[query]):
            size *= 2
        seen = np.full(size, -1)
        for row in range(banned_offsets[query], banned_offsets[query + 1]):
            seen[_slot_of(text, starts, row, seen)] = row
        count = 0
        for row in range(offsets[query], offsets[query + 1]):
            if count == limit:
                break
            slot = _slot_of(text, starts, row, seen)
            if seen[slot] < 0:
                is_kept[row] = True
                count += 1
                if unique:
                    seen[slot] = row
    return is_kept


@compiled
def _slot_of(text: np.ndarray, starts: np.ndarray, row: int, table: np.ndarray) -> int:
    """Where a hash table of rows has this row's string, or else the empty place for it."""
    start, length = starts[row], starts[row + 1] - starts[row]
    slot = hash_bytes(text, start, start + length) & len(table) - 1
    while table[slot] >= 0:
        other = starts[table[slot]]
        if starts[table[slot] + 1] - other == length and _matches(text, start, text, other, length):
            break
        slot = slot + 1 & len(table) - 1
    return slot


@compiled
def _cut_at(text: np.ndarray, starts: np.ndarray, delimiter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each string up to its first delimiter. An empty delimiter cuts nothing."""
    new_text, new_starts = np.empty(len(text), np.uint8), np.zeros(len(starts), np.int64)
    size, end = len(delimiter), 0
    for row in range(len(starts) - 1):
        for at in range(starts[row], starts[row + 1]):
            if 0 < size <= starts[row + 1] - at and _matches(text, at, delimiter, 0, size):
                break
            new_text[end] = text[at]
            end += 1
        new_starts[row + 1] = end
    return new_text[:end], new_starts


@compiled
def _matches(left: np.ndarray, left_start: int, right: np.ndarray, right_start: int, length: int) -> bool:
    same = 0
    while same < length and left[left_start + same] == right[right_start + same]:
        same += 1
    return same == length
