"""`Engine.rows` and `Engine.score` for one shard, wherever its rows are."""

import numpy as np
import torch

from ..._core.batch import DocSet, QueryBatch
from ..._core.keys import key_score
from ..._core.rows import DocumentRows, Rows
from ..._util.ranges import balanced_ranges, ceil_div, gather_ranges, starts_of
from .launcher import Launcher
from .layout import VECTOR_BYTES
from .shard import Shard, host_tensor
from .sizes import listed_sizes

_PAIRS_PER_PART = 1024  # a query with more is scored as several, so that others are not padded to its length


def read_rows(launcher: Launcher, shard: Shard, docs: np.ndarray) -> DocumentRows:
    """The rows of those of the ascending `docs` that are in the shard."""
    layout = shard.layout
    start, stop = docs.searchsorted([layout.docs.start, layout.docs.stop])
    own = docs[start:stop] - layout.docs.start
    if not launcher.has_rows_of(shard):
        return shard.host_rows().take(own).unpacked()
    rows, firsts = shard.parts["rows"].view(-1, 2), layout.row_starts[own]
    starts = starts_of(lengths := layout.row_starts[own + 1] - firsts)
    spans = torch.from_numpy(np.stack([firsts - starts[:-1], lengths])).to(rows.device)
    vectors = host_tensor((starts[-1], 2), torch.int64, pinned=rows.is_cuda)
    for first, last in balanced_ranges(starts, launcher.room // (4 * VECTOR_BYTES)):
        start, stop = starts[[first, last]].tolist()
        shifts = spans[0, first:last].repeat_interleave(spans[1, first:last], output_size=stop - start)
        vectors[start:stop].copy_(rows[shifts + torch.arange(start, stop, device=rows.device)])
    return Rows(layout.row_format, starts, vectors.numpy()).unpacked()


def score_pairs(
    launcher: Launcher, shard: Shard, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray
) -> np.ndarray:
    """The scores of pairs whose documents are all in the shard."""
    if not launcher.has_rows_of(shard):
        return shard.host_rows().score(queries, starts, docs - shard.layout.docs.start)
    part_counts = ceil_div(np.diff(starts), _PAIRS_PER_PART)
    owners, numbers = np.repeat(np.arange(len(queries)), part_counts), gather_ranges(0 * part_counts, part_counts)[1]
    lengths = np.minimum(np.diff(starts)[owners] - numbers * _PAIRS_PER_PART, _PAIRS_PER_PART)
    parts = queries.take(owners)
    lists = [DocSet(each, is_allowed=True) for each in np.split(docs, starts_of(lengths)[1:-1])]
    parts = QueryBatch(parts.starts, parts.terms, parts.weights, lists)
    keys = launcher.start(shard, parts, np.zeros(len(parts), np.float32), listed_sizes(0, int(lengths.max())))().keys
    return key_score(keys[np.arange(keys.shape[1]) < lengths[:, None]])
