"""The hits of a batch of queries as flat arrays, with scores as Pyserini reports them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from .._util.compiled import compiled
from .._util.naming import public
from .._util.ranges import balanced_ranges, even_ranges, starts_of
from .._util.threads import parallel_map
from .index import Index
from .keys import NO_HIT, key_score, key_tie_rank
from .strings import StringTable

_HITS_PER_TASK = 1 << 16
_DOCIDS_PER_TASK = 1 << 13
_FEW_HITS = 50
_LONG_LIMIT = 2.0**63


@public
class SearchArrays:
    """The hits of query i are at `offsets[i] : offsets[i + 1]` of each other array, best first."""

    offsets: np.ndarray  # int64 [queries + 1]
    lucene_docids: np.ndarray  # int32 [hits]
    scores: np.ndarray  # float32 [hits]
    _has_own_docids = False

    def __init__(
        self, offsets: np.ndarray, lucene_docids: np.ndarray, scores: np.ndarray, all_docids: StringTable
    ) -> None:
        self.offsets, self.lucene_docids, self.scores = offsets, lucene_docids, scores
        self._all_docids = all_docids

    @cached_property
    def docids(self) -> np.ndarray:
        """The collection's own ids, as NumPy strings. They are looked up on first use."""
        return docids_of(self, slice(None)).toarray()

    def __getstate__(self) -> dict[str, Any]:
        """Only these hits' docids are kept, in a table with a row for each hit."""
        state = {name: value for name, value in vars(self).items() if name != "docids"}
        return state | {"_all_docids": docids_of(self, slice(None)), "_has_own_docids": True}

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<SearchArrays: {len(self.scores)} hits for {len(self)} queries>"


def docids_of(hits: SearchArrays, chosen: slice) -> StringTable:
    """The docids of a range of the hits."""
    rows = np.arange(len(hits.lucene_docids)) if hits._has_own_docids else hits.lucene_docids
    return hits._all_docids.take(rows[chosen])


def docid_strings(hits: SearchArrays) -> Iterable[str]:
    """The docid of each hit of a new search, as a Python string."""
    docs, table = hits.lucene_docids, hits._all_docids
    if len(docs) <= _FEW_HITS:
        return table.few(docs)
    # Fetching docids waits on memory, so all cores share it. Making the strings needs the GIL.
    parts = [docs[start:stop] for start, stop in even_ranges(len(docs), len(docs) // _DOCIDS_PER_TASK)]
    return chain.from_iterable(map(StringTable.tolist, parallel_map(table.take, parts)))


def decode_keys(keys: np.ndarray, index: Index) -> SearchArrays:
    """The hits in an engine's [queries, k] keys, with tied scores told apart as Anserini does."""
    offsets = _hit_offsets(keys)
    docs, scores = np.empty(offsets[-1], np.int32), np.empty(offsets[-1], np.float32)

    def decode(rows: tuple[int, int]) -> None:
        _decode_rows(keys, offsets, rows[0], rows[1], index.tie_order, docs, scores)

    parallel_map(decode, balanced_ranges(offsets, _HITS_PER_TASK))
    return SearchArrays(offsets, docs, scores, index.docids)


def join_arrays(parts: Sequence[SearchArrays]) -> SearchArrays:
    """The hits of several batches on one index, as those of one batch."""
    if len(parts) == 1:
        return parts[0]
    return SearchArrays(
        starts_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        np.concatenate([part.lucene_docids for part in parts]),
        np.concatenate([part.scores for part in parts]),
        parts[0]._all_docids,
    )


@compiled
def _hit_offsets(keys: np.ndarray) -> np.ndarray:
    """The [queries + 1] offsets of each row's hits, which come before its padding."""
    offsets = np.zeros(len(keys) + 1, np.int64)
    for row in range(len(keys)):
        offsets[row + 1] = offsets[row] + keys.shape[1] - np.searchsorted(keys[row, ::-1], NO_HIT + 1)
    return offsets


@compiled
def _decode_rows(
    keys: np.ndarray,
    offsets: np.ndarray,
    first_row: int,
    last_row: int,
    tie_order: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
) -> None:
    """Fill the parts of `docs` and `scores` that belong to the rows from `first_row` up to `last_row`."""
    for row in range(first_row, last_row):
        start, stop = offsets[row], offsets[row + 1]
        row_keys, row_docs, row_scores = keys[row], docs[start:stop], scores[start:stop]
        for at in range(len(row_docs)):  # nothing else, so that many of these reads wait on memory at once
            row_docs[at] = tie_order[key_tie_rank(row_keys[at])]
        for at in range(len(row_scores)):
            row_scores[at] = key_score(row_keys[at])
        _separate_ties(row_scores)


@compiled
def _separate_ties(scores: np.ndarray) -> None:
    """Anserini's adjustment: round to four decimals, then lower each further tied score by 1e-6."""
    for at in range(len(scores)):
        scores[at] = min(np.floor(np.float64(scores[at]) * 1e4 + 0.5), _LONG_LIMIT) / 1e4  # as Java's Math.round
    repeats, previous = 0, np.float32(np.inf)
    for at in range(len(scores)):
        if previous - scores[at] > np.float32(1e-4):
            repeats = 0
        else:
            repeats += 1
            scores[at] -= np.float32(1e-6) * np.float32(repeats)
        previous = scores[at]
