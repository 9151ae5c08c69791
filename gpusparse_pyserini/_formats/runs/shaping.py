"""Dropping and merging hits as a run is written: --remove-query, --max-passage, BRIGHT's exclusions and the like."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np

from ..._index.strings import StringTable
from ..._query.results import SearchArrays, docids_of
from ..._util.arrays import pack_pairs, starts_of
from ..._util.errors import GpuSparseError, brief_reason, import_optional

_SPLITS = {"bright-aops": "aops", "bright-leetcode": "leetcode", "bright-theoremqa-questions": "theoremqa_questions"}


def excluded_documents(index_name: str) -> dict[str, list[str]]:
    """Docids to drop, by qid. Empty unless the index's name or path holds one of the three names, as in Pyserini."""
    name = next((name for name in _SPLITS if name in index_name), None)
    if name is None:
        return {}
    datasets = import_optional("datasets", f"Leaving out the excluded documents of {name}")
    try:
        examples = datasets.load_dataset("xlangai/BRIGHT", "examples")[_SPLITS[name]]
        return dict(zip(examples["id"], examples["excluded_ids"], strict=True))
    except Exception as error:  # datasets, the hub and its HTTP client each have their own
        raise GpuSparseError(
            f"Cannot load the excluded documents of {name} from xlangai/BRIGHT: {brief_reason(error)}. "
            "Check the network."
        ) from error


class RunLines(NamedTuple):
    """Query q has the lines `offsets[q] : offsets[q + 1]`."""

    offsets: np.ndarray  # int64 [queries + 1]
    docids: StringTable  # [lines]
    scores: np.ndarray  # [lines]: float32 from a search, and otherwise float64
    docs: np.ndarray  # int32 [lines], Lucene's numbers

    def take(self, kept: np.ndarray) -> "RunLines":
        """Only the lines with these ascending numbers."""
        return RunLines(np.searchsorted(kept, self.offsets), self.docids.take(kept), self.scores[kept], self.docs[kept])


def run_lines(hits: SearchArrays, rows: tuple[int, int]) -> RunLines:
    """The lines of a range of queries, with docids stripped as in Pyserini."""
    offsets = hits.offsets[rows[0] : rows[1] + 1]
    chosen = slice(offsets[0], offsets[-1])
    docids = docids_of(hits, chosen)
    if not is_plain(docids):
        docids = StringTable.of(docid.strip() for docid in docids.tolist())
    return RunLines(offsets - offsets[0], docids, hits.scores[chosen], hits.lucene_docids[chosen])


def is_plain(docids: StringTable) -> bool:
    """Whether the docids hold only ASCII characters that are neither blanks nor controls."""
    return bool(docids.text.view(np.int8).min(initial=127) > ord(" "))  # bytes outside ASCII are negative


@dataclass(frozen=True)
class Shaping:
    remove_duplicates: bool = False
    remove_query: bool = False
    excluded: Mapping[str, Collection[str]] = field(default_factory=dict)  # docids, by qid
    passage_delimiter: str | None = None  # if given, each document keeps only its best passage
    passage_hits: int = 100

    def apply(self, qids: Sequence[str], lines: RunLines) -> RunLines:
        if self.remove_query or self.excluded:
            lines = _without(lines, [[*self.excluded.get(qid, ()), *[qid] * self.remove_query] for qid in qids])
        if self.passage_delimiter:
            lines = lines._replace(docids=lines.docids.cut_at(self.passage_delimiter))
        if self.remove_duplicates or self.passage_delimiter is not None:
            _, firsts = np.unique(_pair_codes(lines.offsets, lines.docids.codes()), return_index=True)
            lines = lines.take(np.sort(firsts))
        if self.passage_delimiter is not None:
            ranks = np.arange(len(lines.scores)) - np.repeat(lines.offsets[:-1], np.diff(lines.offsets))
            lines = lines.take(np.flatnonzero(ranks < self.passage_hits))
        return lines


def _without(lines: RunLines, banned: Sequence[Sequence[str]]) -> RunLines:
    """The lines whose docid is not among those banned for their query."""
    codes = StringTable.joined([lines.docids, StringTable.of(chain.from_iterable(banned))]).codes()
    hit_codes, banned_codes = np.split(codes, [len(lines.docids)])
    banned_pairs = _pair_codes(starts_of(list(map(len, banned))), banned_codes)
    return lines.take(np.flatnonzero(~np.isin(_pair_codes(lines.offsets, hit_codes), banned_pairs)))


def _pair_codes(offsets: np.ndarray, docid_codes: np.ndarray) -> np.ndarray:
    """An int64 for each line, which is the same where both the query and the docid are."""
    return pack_pairs(np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)), docid_codes)
