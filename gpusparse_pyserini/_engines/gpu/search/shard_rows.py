"""`Engine.rows` and `Engine.score` for one shard, wherever its rows are."""

import numpy as np
import torch
import triton
import triton.language as tl

from ...._index.forward import DocumentRows, Rows
from ...._query.batch import DocSet, QueryBatch
from ...._query.keys import key_score
from ...._util.arrays import ceil_div, gather_ranges, starts_of
from ..load.shard import Shard, host_tensor
from ..runtime.driver import current_stream, wait_for_stream
from ..runtime.toolchain import KernelCall
from .launcher import Launcher
from .sizes import listed_sizes

_PAIRS_PER_PART = 1024  # a query with more is scored as several, so that others are not padded to its length
_COPIED_WORDS = tl.constexpr(128)  # at a time, two to a vector


def read_rows(launcher: Launcher, shard: Shard, docs: np.ndarray) -> DocumentRows:
    """The rows of those of the ascending `docs` that are in the shard."""
    layout = shard.layout
    start, stop = docs.searchsorted([layout.docs.start, layout.docs.stop])
    own = docs[start:stop] - layout.docs.start
    if not launcher.has_rows_of(shard):
        return shard.host_rows().take(own).unpacked()
    firsts, rows = layout.row_starts[own], shard.parts["rows"]
    starts = starts_of(layout.row_starts[own + 1] - firsts)
    spans, vectors = (host_tensor(shape, torch.int64, rows.is_cuda) for shape in [(len(starts), 2), (starts[-1], 2)])
    if starts[-1]:
        spans.numpy()[:, 0], spans.numpy()[:-1, 1] = starts, firsts
        KernelCall(copy_rows, (len(own), 1), (rows, spans, vectors), {"num_warps": 2}).launch()
        if rows.is_cuda:
            wait_for_stream(current_stream(rows.device.index))
    return Rows(layout.row_format, starts, vectors.numpy()).unpacked()


@triton.jit
def copy_rows(rows: tl.tensor, spans: tl.tensor, out: tl.tensor) -> None:
    """Copy rows end to end. `spans` is each one's first vector in `out` and in `rows`. The grid is [rows]."""
    span = spans + 2 * tl.program_id(0)
    start, source, stop = tl.load(span), tl.load(span + 1), tl.load(span + 2)
    for first in range(0, 2 * (stop - start), _COPIED_WORDS):
        word = first + tl.arange(0, _COPIED_WORDS)
        is_in_row = word < 2 * (stop - start)
        tl.store(out + 2 * start + word, tl.load(rows + 2 * source + word, is_in_row), is_in_row)


def score_pairs(
    launcher: Launcher, shard: Shard, queries: QueryBatch, starts: np.ndarray, docs: np.ndarray
) -> np.ndarray:
    """The scores of pairs whose documents are all in the shard."""
    if not launcher.has_rows_of(shard):
        vectors = queries.starts, queries.terms, queries.weights
        return shard.host_rows().score(vectors, starts, docs - shard.layout.docs.start)
    part_counts = ceil_div(np.diff(starts), _PAIRS_PER_PART)
    owners, numbers = np.repeat(np.arange(len(queries)), part_counts), gather_ranges(0 * part_counts, part_counts)[1]
    lengths = np.minimum(np.diff(starts)[owners] - numbers * _PAIRS_PER_PART, _PAIRS_PER_PART)
    parts = queries.take(owners)
    lists = [DocSet(each, is_allowed=True) for each in np.split(docs, starts_of(lengths)[1:-1])]
    parts = QueryBatch(parts.starts, parts.terms, parts.weights, lists)
    keys = launcher.start(shard, parts, np.zeros(len(parts), np.float32), listed_sizes(0, int(lengths.max())))().keys
    return key_score(keys[np.arange(keys.shape[1]) < lengths[:, None]])
