"""A shard's arrays, in one buffer that can be copied as a whole."""

from itertools import accumulate

import numpy as np

from ...._index.segments.forward import Rows
from ...._query.formula import IMPACT
from ..runtime.buffer import Buffer
from ..runtime.calls import Constant
from .layout import Layout

_PART_TYPES = {  # the others are int32
    "packets": np.int64,
    "packet_tiles": np.int16,
    "by_length": np.float64,
    "smoothing": np.float64,
    "norms": np.uint8,
    "deleted": np.uint8,
}


class Shard:
    def __init__(self, layout: Layout, buffer: Buffer, pinned_rows: Buffer | None = None) -> None:
        """View the first `layout.nbytes` of a buffer of bytes. `pinned_rows` is for a layout that holds no rows."""
        self.layout, self.buffer, self.pinned_rows = layout, buffer[: layout.nbytes], pinned_rows
        row_buffer = self.buffer[-layout.row_bytes :] if pinned_rows is None else pinned_rows
        self.parts = parts = _views(self.buffer, layout.parts) | {"rows": row_buffer.view(np.int64)}
        # The first arguments of the kernels that read postings, and of those that read the forward index.
        lists, sparse_lists = (parts["packets"], parts["offsets"], parts["packet_tiles"]), layout.sparse_lists
        self.postings = (*lists, sparse_lists, layout.tiles, Constant(sparse_lists > 0))
        per_packet, term_bits = layout.row_format
        self.rows = (parts["rows"], parts["row_starts"], parts["tie_ranks"], term_bits, Constant(per_packet))

    def formula(self, kind: int) -> tuple:
        """The arguments of the kernels that score postings."""
        names = ("fields", "by_length", "smoothing", "norms")
        return *(None if kind == IMPACT else self.parts[name] for name in names), len(self.layout.docs), Constant(kind)

    def on(self, buffer: Buffer) -> "Shard":
        """The same shard in another buffer."""
        return Shard(self.layout, buffer, self.pinned_rows)

    def host_rows(self) -> Rows:
        """The rows of the forward index, which must be in host memory."""
        return Rows(self.layout.row_format, self.layout.row_starts, self.parts["rows"].numpy().reshape(-1, 2))


def _views(buffer: Buffer, sizes: dict[str, int]) -> dict[str, Buffer]:
    return {
        name: buffer[stop - size : stop].view(_PART_TYPES.get(name, np.int32))
        for (name, size), stop in zip(sizes.items(), accumulate(sizes.values()), strict=True)
    }
