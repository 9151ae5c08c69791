"""The key: one int64 that holds a hit's score and its document, and sorts as Lucene ranks hits.

    bits 63 to 32   the bits of the float32 score
    bits 31 to 0    the complement of the document's tie rank in its segment

Scores are never negative, so the larger key is the better hit. No two documents share a key, and none has the key 0.
Once `join_segments` has placed a hit of a later segment, its key has the document's number in place of the rank, and
only its place in the row shows how it ranks among equal scores.

The functions here pack and unpack arrays of keys, and those of keys_loops.pxd one key in a compiled loop.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._index.index import Index
from .._index.part import Part
from .._util.arrays import even_ranges
from .._util.threads import parallel_map
from . import keys_loops

NO_HIT, SCORE_SHIFT = keys_loops.NO_HIT, keys_loops.SCORE_SHIFT
RANK_MASK = (1 << SCORE_SHIFT) - 1

_KEYS_PER_TASK = 1 << 17


def make_key(score: Any, tie_rank: Any) -> Any:
    """The int64 key of a score, which is first rounded to float32, and a tie rank."""
    return np.int64(np.float32(score).view(np.int32)) << SCORE_SHIFT | RANK_MASK - np.int64(tie_rank)


def key_score(key: Any) -> Any:
    """The float32 score in a key."""
    return np.int32(key >> SCORE_SHIFT).view(np.float32)


def key_tie_rank(key: Any) -> Any:
    """The uint32 tie rank in a key."""
    return np.uint32(~key & RANK_MASK)


def merge_keys(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Merge [queries, k] arrays of keys for disjoint sets of documents into one. Every row descends."""
    if len(parts) == 1:
        return parts[0]
    left, right = merge_keys(parts[::2]), merge_keys(parts[1::2])
    merged = np.empty(left.shape, np.int64)
    tasks = [slice(*rows) for rows in even_ranges(len(merged), merged.size // _KEYS_PER_TASK)]
    parallel_map(lambda rows: keys_loops.merge_rows(left[rows], right[rows], merged[rows]), tasks)
    return merged


def join_segments(best: np.ndarray, keys: np.ndarray, index: Index, part: Part) -> None:
    """Merge the keys of a part into `best`, which has the [queries, k] keys of all parts before it."""
    orders = index.segments[0].tie_order, part.segment.tie_order
    join = partial(keys_loops.join_rows, best, keys, index.docids.tables, *orders, part.docs.start)
    parallel_map(
        join, even_ranges(len(best), np.count_nonzero(keys[:, 0] > best[:, -1]) * best.shape[1] // _KEYS_PER_TASK)
    )


def key_docs(keys: np.ndarray, index: Index) -> np.ndarray:
    """The int32 document of each of a flat array of hits' keys."""
    docs, order = key_tie_rank(keys).astype(np.int32), index.segments[0].tie_order
    is_rank = docs < len(order)
    docs[is_rank] = order[docs[is_rank]]
    return docs
