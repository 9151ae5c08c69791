"""Cutting an index into shards that fit in GPU memory, together or in turns. This needs no GPU."""

from dataclasses import replace
from itertools import accumulate

from ...._index.segments.segment import Segment
from ...._util.arrays import ceil_div, split_range
from ...._util.devices import least_shared_memory
from ...._util.errors import GpuSparseError
from ..kernels.formats import SLOT_BITS
from .layout import DENSE_LISTS, MAX_SHARD_DOCS, Layout, lay_out

SEARCH_BYTES = 1 << 30  # what a search would like beside the index; with less, its batches shrink
STREAM_BUFFERS = 2  # one is searched while the other is filled

_LARGE_TILE = 1 << SLOT_BITS


def gpu_bytes_needed(segment: Segment) -> tuple[int, int]:
    """The bytes that a whole segment takes in GPU memory, and how many of them may stay in host memory instead."""
    layouts = lay_out_shards(segment, range(segment.num_docs))
    return sum(layout.nbytes for layout in layouts), sum(layout.row_bytes for layout in layouts)


def lay_out_shards(
    segment: Segment, docs: range, count: int = 1, tile_size: int | None = None, dense_lists: int = DENSE_LISTS
) -> list[Layout]:
    """The layouts of `docs` cut into `count` shards, or into more if one would be too large."""
    count, tile_size = max(count, ceil_div(len(docs), MAX_SHARD_DOCS)), tile_size or _tile_size()
    try:
        return [lay_out(segment, part, tile_size, dense_lists) for part in split_range(docs, count)]
    except OverflowError:
        return lay_out_shards(segment, docs, 2 * count, tile_size, dense_lists)


def _tile_size() -> int:
    """The tile size for this machine. Large tiles have fuller chunks, but a multiprocessor must hold two at once."""
    return _LARGE_TILE if least_shared_memory() > 2 * 4 * _LARGE_TILE else _LARGE_TILE // 2


def fitting_layouts(
    segment: Segment, layouts: list[Layout], room: int, most_pinned: int, dense_lists: int
) -> list[Layout]:
    """These shards, or their documents in smaller ones, so that they fit in `room` bytes, together or in turns.

    The forward index is the first to stay in host memory, unless it would pin more than `most_pinned` bytes.
    """
    docs, row_bytes = range(layouts[0].docs.start, layouts[-1].docs.stop), sum(each.row_bytes for each in layouts)
    holds_rows = sum(layout.nbytes for layout in layouts) <= room or row_bytes > most_pinned
    while resident_count(layouts := [replace(each, holds_rows=holds_rows) for each in layouts], room) is None:
        largest, most = max(layout.nbytes for layout in layouts), ceil_div(len(docs), layouts[0].tile_size)
        if len(layouts) >= most:
            needed = min(STREAM_BUFFERS, len(layouts)) * largest
            raise GpuSparseError(
                f"Even in pieces, the index needs {needed:,} bytes of GPU memory, and {room:,} are free for it. "
                "Free some, raise --gpu-memory, or use --device cpu."
            )
        count = min(most, len(layouts) * largest * 4 // max(1, room) + 1)  # a quarter each, so some can stay
        layouts = lay_out_shards(segment, docs, count, layouts[0].tile_size, dense_lists)
    return layouts


def resident_count(layouts: list[Layout], room: int) -> int | None:
    """How many shards can stay in GPU memory, or None if there is no room to stream the rest."""
    sizes = [layout.nbytes for layout in layouts]
    if sum(sizes) <= room:
        return len(sizes)
    room -= STREAM_BUFFERS * max(sizes)
    return sum(total <= room for total in accumulate(sizes)) if room >= 0 else None
