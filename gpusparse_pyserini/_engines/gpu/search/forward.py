"""`Engine.rows` and `Engine.score` for one shard, whether its forward index is on the GPU or on the host."""

import numpy as np

from ...._index.segments.forward import DocumentRows, Rows
from ...._query.batch import QueryBatch
from ...._query.filters import DocSet
from ...._query.keys import key_score
from ...._util.arrays import ceil_div, gather_ranges, starts_of
from ..load.shard import Shard
from ..runtime.calls import KernelCall
from .launcher import Launcher
from .sizes import listed_sizes

_PAIRS_PER_PART = 1024  # a query with more is scored as several, so that others are not padded to its length


def read_rows(launcher: Launcher, shard: Shard, docs: np.ndarray) -> DocumentRows:
    """The rows of the shard's documents among `docs`, which ascend."""
    layout = shard.layout
    start, stop = docs.searchsorted([layout.docs.start, layout.docs.stop])
    own = docs[start:stop] - layout.docs.start
    if not launcher.has_rows_of(shard):
        return shard.host_rows().take(own).unpacked()
    firsts, rows = layout.row_starts[own], shard.parts["rows"]
    starts = starts_of(layout.row_starts[own + 1] - firsts)
    staging = launcher.staging
    packets = staging.for_results(np.int64, int(starts[-1]), 2)
    with staging.turn(16 * len(starts)) as pinned:
        spans = pinned.at(0, np.int64, len(starts), 2)
        spans.numpy()[:, 0], spans.numpy()[:-1, 1] = starts, firsts
        staging.gpu.launch(KernelCall("refining.copy_rows", (len(own), 1), (rows, spans, packets), {"num_warps": 2}))
    staging.gpu.wait()
    return Rows(layout.row_format, starts, packets.numpy()).unpacked()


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
