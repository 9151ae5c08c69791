"""The CPU engine: adds postings into one cache-sized tile of scores at a time, straight from the mapped index."""

import numpy as np

from .._core.batch import DocSet, QueryBatch
from .._core.index import Index
from .._core.keys import make_key, merge_keys, score_below
from .._core.scoring import posting_score
from .._util.compiled import compiled
from .._util.machine import core_count
from .._util.ranges import even_ranges
from .._util.threads import parallel_map

TILE = 1 << 14
_SCAN_BLOCK = 64
_NO_FILTER = DocSet(np.empty(0, np.int32), is_allowed=False)
_TILES_WORTH_A_THREAD = 8
_STEPS_PER_TASK = 1 << 26  # about a tenth of a second, which is all that Ctrl-C has to wait for


class CpuEngine:
    def __init__(self, index: Index, docs: range, tile: int = TILE) -> None:
        self._index, self._docs, self._tile = index, docs, tile

    def search(self, queries: QueryBatch, k: int) -> np.ndarray:
        # Cores share the queries, and the documents too when there are few queries.
        spare_cores = core_count() // max(1, len(queries))
        parts = even_ranges(len(self._docs), min(spare_cores, len(self._docs) // self._tile // _TILES_WORTH_A_THREAD))
        keys = np.zeros((max(1, len(parts)), len(queries), k), np.int64)

        def search_part(task: tuple[int, tuple[int, int]]) -> None:
            part, rows = task
            for row in range(*rows):
                self._search_one(queries, row, self._docs[slice(*parts[part])], keys[part, row])

        query_ranges = even_ranges(len(queries), self._task_count(queries))
        parallel_map(search_part, [(part, rows) for part in range(len(parts)) for rows in query_ranges])
        return merge_keys(list(keys))

    def __str__(self) -> str:
        return "cpu"

    def close(self) -> None:
        pass

    def _task_count(self, queries: QueryBatch) -> int:
        """Several tasks for each core, and more if one would take long."""
        if len(queries) <= 8 * core_count():
            return len(queries)
        starts = self._index.term_starts
        steps = int((starts[queries.terms + 1] - starts[queries.terms]).sum()) + len(queries) * len(self._docs)
        return max(8 * core_count(), steps // _STEPS_PER_TASK)

    def _search_one(self, queries: QueryBatch, row: int, docs: range, keys: np.ndarray) -> None:
        index, entries = self._index, slice(queries.starts[row], queries.starts[row + 1])
        doc_set = (queries.filters and queries.filters[row]) or _NO_FILTER
        postings = (index.term_starts, index.docs, index.weights)
        query = (queries.terms[entries], queries.weights[entries])
        listed = (doc_set.docs, doc_set.is_allowed)
        _search(postings, index.tie_ranks, query, listed, docs.start, docs.stop, self._tile, keys)
        keys[::-1].sort()


@compiled
def _search(
    postings: tuple[np.ndarray, np.ndarray, np.ndarray],
    tie_ranks: np.ndarray,
    query: tuple[np.ndarray, np.ndarray],
    listed: tuple[np.ndarray, bool],
    first_doc: int,
    last_doc: int,
    tile: int,
    heap: np.ndarray,
) -> None:
    """Leave in `heap`, which starts as NO_HIT, one query's best keys from `first_doc` up to `last_doc`.

    `postings` is the index's term starts, documents and weights, `query` its terms and weights, and `listed` a DocSet.
    """
    term_starts, docs, weights = postings
    terms, query_weights = query
    cursors, stops = term_starts[terms], term_starts[terms + 1]
    for i in range(len(terms)):
        cursors[i] += np.searchsorted(docs[cursors[i] : stops[i]], first_doc)

    # Adding even 0.0 to -0.0 clears its sign, which tells a match of weight 0 from no match.
    sums = np.empty(tile)
    for start in range(first_doc, last_doc, tile):
        stop = min(start + tile, last_doc)
        sums[:] = -0.0
        for i in range(len(terms)):
            rest = slice(cursors[i], stops[i])
            cursors[i] += _add_postings(docs[rest], weights[rest], query_weights[i], start, stop, sums)
        _apply_filter(listed[0], listed[1], start, sums[: stop - start])
        _collect(sums[: stop - start], tie_ranks[start:stop], heap)


@compiled
def _add_postings(
    docs: np.ndarray, weights: np.ndarray, query_weight: np.float32, start: int, stop: int, sums: np.ndarray
) -> int:
    """Add the leading postings that fall in the tile, and return their count."""
    size = np.uint64(stop - start)
    for at in range(len(docs)):
        slot = np.uint64(docs[at] - start)  # unsigned, so one comparison checks both ends
        if slot >= size:
            return at
        sums[slot] += posting_score(query_weight, np.float32(weights[at]))
    return len(docs)


@compiled
def _apply_filter(docs: np.ndarray, is_allowed: bool, start: int, sums: np.ndarray) -> None:
    """Mark as unmatched the sums of the tile that starts at document `start` which the filter rules out."""
    slots = docs[np.searchsorted(docs, start) : np.searchsorted(docs, start + len(sums))] - start
    if is_allowed:
        kept = sums[slots]
        sums[:] = -0.0
        sums[slots] = kept
    else:
        sums[slots] = -0.0


@compiled
def _collect(sums: np.ndarray, tie_ranks: np.ndarray, heap: np.ndarray) -> None:
    """Offer the heap the key of each sum that could beat its smallest."""
    bits = sums.view(np.int64)  # ordered as the sums are, but with -0.0 below 0.0
    floor = _floor_bits(heap[0])
    for start in range(0, len(sums), _SCAN_BLOCK):
        block = bits[start : start + _SCAN_BLOCK]
        reaching = 0
        for at in range(len(block)):
            reaching += block[at] >= floor
        if reaching:
            for slot in range(start, start + len(block)):
                if bits[slot] >= floor:
                    key = make_key(sums[slot], tie_ranks[slot])
                    if key > heap[0]:
                        _replace_smallest(heap, key)
            floor = _floor_bits(heap[0])


@compiled
def _floor_bits(key: int) -> np.int64:
    """The bits of a float64 that every sum reaches if it rounds to this key's score or more."""
    return np.float64(score_below(key)).view(np.int64)


@compiled
def _replace_smallest(heap: np.ndarray, key: int) -> None:
    """Put `key` in the place of a min-heap's root, and restore the heap."""
    parent = 0
    while 2 * parent + 1 < len(heap):
        left = 2 * parent + 1
        child = left + (heap[min(left + 1, len(heap) - 1)] < heap[left])
        if heap[child] >= key:
            break
        heap[parent] = heap[child]
        parent = child
    heap[parent] = key
