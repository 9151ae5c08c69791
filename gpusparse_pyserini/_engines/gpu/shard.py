"""A shard's arrays, in one buffer that can be copied as a whole."""

from collections.abc import Sequence
from itertools import accumulate

import torch

from .layout import Layout

_PART_TYPES = {"vectors": torch.int64, "offsets": torch.int32, "vector_tiles": torch.int16, "tie_ranks": torch.int32}


class Shard:
    def __init__(self, layout: Layout, buffer: torch.Tensor) -> None:
        """View the first `layout.nbytes` of a buffer of bytes."""
        self.layout, self.buffer = layout, buffer[: layout.nbytes]
        sizes = layout.part_sizes
        self.parts = {
            name: self.buffer[stop - size : stop].view(_PART_TYPES[name])
            for (name, size), stop in zip(sizes.items(), accumulate(sizes.values()), strict=True)
        }
        # The first arguments of each kernel that reads postings.
        lists = (self.parts["vectors"], self.parts["offsets"], self.parts["vector_tiles"])
        self.postings = (*lists, layout.sparse_lists, layout.tiles, layout.sparse_lists > 0)


def host_tensor(shape: Sequence[int], dtype: torch.dtype, pinned: bool) -> torch.Tensor:
    """An empty tensor in host memory, even where the program has made CUDA torch's default device."""
    return torch.empty(shape, dtype=dtype, device="cpu", pin_memory=pinned)
