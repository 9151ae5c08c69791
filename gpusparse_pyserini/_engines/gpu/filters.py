"""Document filters as bits in GPU memory. A filter is int32 [tiles, threads], with a bit for each slot."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ..._core.batch import DocSet
from .layout import Layout

Allowed = tuple[torch.Tensor, torch.Tensor]  # a row of bits for each distinct filter, and each query's row

_DOCS_PER_STEP = 1 << 19


class FilterBits:
    """Builds the bits of a batch's filters. It keeps those of the last filter that a whole batch shared."""

    def __init__(self, device: torch.device, threads: int) -> None:
        self._device, self._threads = device, threads
        self._shared: WeakKeyDictionary[Layout, tuple[DocSet | None, torch.Tensor]] = WeakKeyDictionary()

    def bytes_per_query(self, filters: Sequence[DocSet | None] | None, layout: Layout) -> int:
        return layout.tiles * self._threads * 4 if filters and len(set(filters)) > 1 else 0

    def of(self, filters: Sequence[DocSet | None], layout: Layout) -> Allowed:
        """The [distinct filters, tiles * threads] bits for a shard, and each query's row in them."""
        rows = {doc_set: row for row, doc_set in enumerate(dict.fromkeys(filters))}
        if len(rows) > 1:
            bits = self._build(list(rows), layout)
            return bits, torch.tensor([rows[each] for each in filters], dtype=torch.int32, device=self._device)
        if layout not in self._shared or self._shared[layout][0] is not filters[0]:
            self._shared[layout] = filters[0], self._build(filters[:1], layout)
        return self._shared[layout][1], torch.zeros(len(filters), dtype=torch.int32, device=self._device)

    def _build(self, doc_sets: Sequence[DocSet | None], layout: Layout) -> torch.Tensor:
        bounds = np.array([layout.docs.start, layout.docs.stop], np.int32)
        listed = [
            bounds[:0] if each is None else each.docs[slice(*each.docs.searchsorted(bounds))] for each in doc_sets
        ]
        docs, rows = np.concatenate(listed), np.repeat(np.arange(len(listed), dtype=np.int32), list(map(len, listed)))
        words = torch.zeros(len(doc_sets), layout.tiles * self._threads, dtype=torch.int32, device=self._device)
        for start in range(0, len(docs), _DOCS_PER_STEP):
            doc, row = (
                torch.from_numpy(each[start : start + _DOCS_PER_STEP]).to(self._device) for each in (docs, rows)
            )
            doc = doc - layout.docs.start
            tile, slot = doc % layout.tiles, doc // layout.tiles
            step, thread = slot // 4 // self._threads, slot // 4 % self._threads
            word = (row.long() * layout.tiles + tile) * self._threads + thread
            # No document is listed twice, so adding its bit sets it.
            words.view(-1).index_add_(0, word, 1 << 4 * step + slot % 4)
        flips = [0 if each is not None and each.is_allowed else -1 for each in doc_sets]
        words ^= torch.tensor(flips, dtype=torch.int32, device=self._device)[:, None]
        return words
