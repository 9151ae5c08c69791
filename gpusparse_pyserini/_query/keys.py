"""The key: one int64 that holds a hit's score and its document.

    bits 63 to 32   the bits of the float32 score
    bits 31 to 0    in a *ranking* key, the complement of the document's tie rank in its segment, so bit 31 is set
                    in a *numbered* key, the document's number plus 1

Scores are never negative, so the larger ranking key is the hit that Lucene ranks first. No two documents share a key,
and none has the key 0. Once a segment's best hits are in order, their keys are numbered. From then on, only a key's
place in its row shows how it ranks among equal scores.

The functions here act on arrays of keys, and those of keys_loops.pxd on one key in a compiled loop.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._index.index import Index
from .._index.part import Part
from .._index.segments.segment import Segment
from .._util.arrays import even_ranges
from .._util.threads import parallel_map
from . import keys_loops

NO_HIT, SCORE_SHIFT = keys_loops.NO_HIT, keys_loops.SCORE_SHIFT
RANK_MASK = (1 << SCORE_SHIFT) - 1

_KEYS_PER_TASK = 1 << 17


def key_score(key: Any) -> Any:
    """The float32 score in a key."""
    return np.int32(key >> SCORE_SHIFT).view(np.float32)


def key_doc(key: Any) -> Any:
    """The int32 document of a numbered key."""
    return np.int32(key & RANK_MASK) - 1


def merge_keys(parts: Sequence[np.ndarray]) -> np.ndarray:
    """Merge [queries, k] arrays of ranking keys for disjoint sets of documents into one. Every row descends."""
    if len(parts) == 1:
        return parts[0]
    left, right = merge_keys(parts[::2]), merge_keys(parts[1::2])
    merged = np.empty(left.shape, np.int64)
    tasks = [slice(*rows) for rows in even_ranges(len(merged), merged.size // _KEYS_PER_TASK)]
    parallel_map(lambda rows: keys_loops.merge_rows(left[rows], right[rows], merged[rows]), tasks)
    return merged


def numbered(keys: np.ndarray, segment: Segment) -> np.ndarray:
    """A segment's [queries, k] keys with its numbers for their documents, unless they have those already."""
    if not keys_loops.are_ranking(keys):
        return keys
    keys = np.require(keys, requirements=["C", "W"])
    keys_loops.number_keys(keys, segment.tie_order)
    return keys


def join_segments(best: np.ndarray, keys: np.ndarray, index: Index, part: Part) -> None:
    """Merge the keys of a part into `best`, which has the numbered [queries, k] keys of all parts before it."""
    join = partial(keys_loops.join_rows, best, numbered(keys, part.segment), index.docids.tables, part.docs.start)
    changed_rows = np.count_nonzero(keys[:, 0] | RANK_MASK > best[:, -1])
    parallel_map(join, even_ranges(len(best), changed_rows * best.shape[1] // _KEYS_PER_TASK))
