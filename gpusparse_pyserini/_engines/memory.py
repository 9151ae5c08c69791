"""How much GPU memory an index needs, found without a GPU."""

import re

from .._core.index import Index
from .._util.errors import InputError
from .._util.ranges import even_ranges
from .gpu.layout import DENSE_LISTS, MAX_SHARD_DOCS, TILE, Layout, lay_out

SEARCH_BYTES = 512 << 20  # what a search would like beside the index; with less, its batches shrink

_SIZE = re.compile(r"(\d+\.?\d*) *([KMGT]?)(?:i?B)?", re.IGNORECASE | re.ASCII)


def gpu_bytes_needed(index: Index) -> int:
    """The size of the whole index in GPU memory."""
    return sum(layout.nbytes for layout in lay_out_shards(index, range(index.num_docs)))


def lay_out_shards(
    index: Index, docs: range, count: int = 1, tile_size: int = TILE, dense_lists: int = DENSE_LISTS
) -> list[Layout]:
    """Cut documents into `count` shards, or more if one would be too large."""
    count = max(count, -(-len(docs) // MAX_SHARD_DOCS))
    try:
        return [lay_out(index, part, tile_size, dense_lists) for part in split_docs(docs, count)]
    except OverflowError:
        return lay_out_shards(index, docs, 2 * count, tile_size, dense_lists)


def split_docs(docs: range, count: int) -> list[range]:
    return [docs[start:stop] for start, stop in even_ranges(len(docs), count)] or [docs]


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as 8G or 512MiB. Units are powers of 1024."""
    match = _SIZE.fullmatch(str(size).strip())
    count = int(float(match[1]) * 1024 ** " KMGT".index(match[2].upper() or " ")) if match else 0
    if not count:
        raise InputError(f"{size!r} is not an amount of GPU memory. Give one such as 8G or 512M.")
    return count
