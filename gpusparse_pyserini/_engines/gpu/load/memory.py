"""Cutting an index into shards, and the GPU memory that they need. This needs neither torch nor a GPU."""

from ...._index.index import Index
from ...._util.arrays import ceil_div, split_range
from ...._util.devices import least_shared_memory
from .layout import DENSE_LISTS, MAX_SHARD_DOCS, Layout, lay_out
from .packing import SLOT_BITS

SEARCH_BYTES = 1 << 30  # what a search would like beside the index; with less, its batches shrink

_LARGE_TILE = 1 << SLOT_BITS


def gpu_bytes_needed(index: Index) -> tuple[int, int]:
    """The bytes that the whole index takes in GPU memory, and how many of them may stay in host memory instead."""
    layouts = lay_out_shards(index, range(index.num_docs))
    return sum(layout.nbytes for layout in layouts), sum(layout.row_bytes for layout in layouts)


def lay_out_shards(
    index: Index, docs: range, count: int = 1, tile_size: int | None = None, dense_lists: int = DENSE_LISTS
) -> list[Layout]:
    """The layouts of `docs` cut into `count` shards, or into more if one would be too large."""
    count, tile_size = max(count, ceil_div(len(docs), MAX_SHARD_DOCS)), tile_size or _tile_size()
    try:
        return [lay_out(index, part, tile_size, dense_lists) for part in split_range(docs, count)]
    except OverflowError:
        return lay_out_shards(index, docs, 2 * count, tile_size, dense_lists)


def _tile_size() -> int:
    """Large tiles have fuller pieces, but a multiprocessor needs two, to add to one while the other waits."""
    return _LARGE_TILE if least_shared_memory() > 2 * 4 * _LARGE_TILE else _LARGE_TILE // 2
