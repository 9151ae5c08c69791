"""The hits of a batch of queries as flat arrays, with scores as Pyserini reports them."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._index.index import Index
from .._index.strings import StringTable, StringTables
from .._util import public
from .._util.arrays import gather_ranges, gather_rows, starts_of
from .results_loops import decode_rows, hit_offsets


@public
class SearchArrays:
    """The hits of query i are at `offsets[i] : offsets[i + 1]` of each other array, best first."""

    offsets: np.ndarray  # int64 [queries + 1]
    lucene_docids: np.ndarray  # int32 [hits]
    scores: np.ndarray  # float32 [hits]
    _has_own_docids = False

    def __init__(
        self, offsets: np.ndarray, lucene_docids: np.ndarray, scores: np.ndarray, all_docids: StringTable | StringTables
    ) -> None:
        self.offsets, self.lucene_docids, self.scores = offsets, lucene_docids, scores
        self._all_docids = all_docids

    @cached_property
    def docids(self) -> np.ndarray:
        """The collection's own ids, as NumPy strings. They are looked up on first use."""
        return docids_of(self, slice(None)).to_numpy()

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays, with only these hits' docids. It names no private class, so those are free to move."""
        state, docids = vars(self).copy(), docids_of(self, slice(None))
        state.pop("docids", None)
        return state | {"_all_docids": (docids.text, docids.starts), "_has_own_docids": True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if isinstance(docids := state["_all_docids"], tuple):  # release 0.1.0 pickled the table itself
            self._all_docids = StringTable(*docids)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __repr__(self) -> str:
        return f"<SearchArrays: {len(self.scores)} hits for {len(self)} queries>"


def with_own_docids(offsets: np.ndarray, docs: np.ndarray, scores: np.ndarray, docids: StringTable) -> SearchArrays:
    """Hits that need no index, since `docids` has a row for each."""
    hits = SearchArrays(offsets, docs, scores, docids)
    hits._has_own_docids = True
    return hits


def docids_of(hits: SearchArrays, chosen: slice) -> StringTable:
    """The docids of a range of the hits."""
    if hits._has_own_docids:
        assert isinstance(hits._all_docids, StringTable)
        return hits._all_docids.slice(*chosen.indices(len(hits.lucene_docids))[:2])
    return hits._all_docids.take(hits.lucene_docids[chosen])


def decode_keys(parts: Iterable[np.ndarray], index: Index, likely_hits: int = 0) -> SearchArrays:
    """The hits in numbered [queries, k] keys, part after part, with tied scores told apart as Anserini does."""
    docs, scores = np.empty(likely_hits, np.int32), np.empty(likely_hits, np.float32)
    all_offsets, count = list[np.ndarray](), 0
    for keys in map(np.ascontiguousarray, parts):
        offsets, count = hit_offsets(keys, count)
        if count > len(docs):
            _resize(docs, scores, max(count, len(docs) * 3 // 2))
        decode_rows(keys, offsets, docs, scores)
        all_offsets.append(offsets[1:] if all_offsets else offsets)
    _resize(docs, scores, count)
    return SearchArrays(offsets if len(all_offsets) == 1 else np.concatenate(all_offsets), docs, scores, index.docids)


def _resize(docs: np.ndarray, scores: np.ndarray, size: int) -> None:
    if size != len(docs):
        docs.resize(size, refcheck=False)  # in place, which is safe since neither has a view yet
        scores.resize(size, refcheck=False)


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


def take_queries(hits: SearchArrays, rows: np.ndarray) -> SearchArrays:
    return _take(hits, *gather_rows(hits.offsets, rows))


def first_hits(hits: SearchArrays, counts: np.ndarray) -> SearchArrays:
    """At most `counts[i]` of the hits of query i."""
    starts = hits.offsets[:-1]
    return _take(hits, *gather_ranges(starts, np.minimum(hits.offsets[1:], starts + counts)))


def _take(hits: SearchArrays, offsets: np.ndarray, kept: np.ndarray) -> SearchArrays:
    if hits._has_own_docids:
        return with_own_docids(offsets, hits.lucene_docids[kept], hits.scores[kept], hits._all_docids.take(kept))
    return SearchArrays(offsets, hits.lucene_docids[kept], hits.scores[kept], hits._all_docids)
