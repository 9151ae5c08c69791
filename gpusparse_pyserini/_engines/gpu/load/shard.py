"""A shard's arrays, in one buffer that can be copied as a whole."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from ...._index.forward import Rows
from ...._query.formula import IMPACT
from .layout import Layout

_PART_TYPES = {  # the others are int32
    "vectors": torch.int64,
    "vector_tiles": torch.int16,
    "by_length": torch.float64,
    "smoothing": torch.float64,
    "lengths": torch.uint8,
}


class Shard:
    def __init__(self, layout: Layout, buffer: torch.Tensor, pinned_rows: torch.Tensor | None = None) -> None:
        """View the first `layout.nbytes` of a buffer of bytes. If it does not hold the rows, `pinned_rows` does."""
        self.layout, self.buffer, self.pinned_rows = layout, buffer[: layout.nbytes], pinned_rows
        row_buffer = self.buffer[-layout.row_bytes :] if pinned_rows is None else pinned_rows
        self.parts = parts = _views(self.buffer, layout.parts) | {"rows": row_buffer.view(torch.int64)}
        # The first arguments of the kernels that read postings, and of those that read rows.
        lists, sparse_lists = (parts["vectors"], parts["offsets"], parts["vector_tiles"]), layout.sparse_lists
        self.postings = (*lists, sparse_lists, layout.tiles, sparse_lists > 0)
        per_vector, term_bits = layout.row_format
        self.rows = (parts["rows"], parts["row_starts"], parts["tie_ranks"], term_bits, per_vector)

    def formula(self, kind: int) -> tuple:
        """The arguments of the kernels that score postings."""
        names = ("fields", "by_length", "smoothing", "lengths")
        return *(None if kind == IMPACT else self.parts[name] for name in names), len(self.layout.docs), kind

    def on(self, buffer: torch.Tensor) -> "Shard":
        """The same shard in another buffer."""
        return Shard(self.layout, buffer, self.pinned_rows)

    def host_rows(self) -> Rows:
        """The rows, which must be in host memory."""
        return Rows(self.layout.row_format, self.layout.row_starts, self.parts["rows"].numpy().reshape(-1, 2))


def _views(buffer: torch.Tensor, sizes: dict[str, int]) -> dict[str, torch.Tensor]:
    return {
        name: buffer[stop - size : stop].view(_PART_TYPES.get(name, torch.int32))
        for (name, size), stop in zip(sizes.items(), accumulate(sizes.values()), strict=True)
    }


def host_tensor(shape: Sequence[int], dtype: torch.dtype, pinned: bool) -> torch.Tensor:
    """An empty tensor in host memory, even where the program has made CUDA torch's default device."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=pinned)
