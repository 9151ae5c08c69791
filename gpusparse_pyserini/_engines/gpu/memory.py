"""Cutting an index into shards, and the GPU memory that they need. This needs neither torch nor a GPU."""

from ..._core.index import Index
from ..._util.ranges import ceil_div, split_range
from .layout import DENSE_LISTS, MAX_SHARD_DOCS, TILE, Layout, lay_out

SEARCH_BYTES = 512 << 20  # what a search would like beside the index; with less, its batches shrink


def gpu_bytes_needed(index: Index) -> int:
    """The bytes that the whole index takes in GPU memory."""
    return sum(layout.nbytes for layout in lay_out_shards(index, range(index.num_docs)))


def lay_out_shards(
    index: Index, docs: range, count: int = 1, tile_size: int = TILE, dense_lists: int = DENSE_LISTS
) -> list[Layout]:
    """The layouts of `docs` cut into `count` shards, or into more if one would be too large."""
    count = max(count, ceil_div(len(docs), MAX_SHARD_DOCS))
    try:
        return [lay_out(index, part, tile_size, dense_lists) for part in split_range(docs, count)]
    except OverflowError:
        return lay_out_shards(index, docs, 2 * count, tile_size, dense_lists)
