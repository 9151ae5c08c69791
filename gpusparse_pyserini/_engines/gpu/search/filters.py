"""Document filters as the kernels take them: a short one as a list of its documents, and a long one as bits."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from ...._query.batch import DocSet
from ...._util.arrays import starts_of
from ..load.layout import Layout
from .sizes import Tuning

_DOCS_PER_STEP = 1 << 19
_NO_DOCS = np.empty(0, np.int32)


class Restrictions(NamedTuple):
    """The filters of some queries, for one shard."""

    listed: np.ndarray  # int32: the documents of each short filter, numbered within the shard
    spans: np.ndarray  # int32 [queries, 3]: the start and the count of its part of `listed`, and its bitmap or -1
    bits: torch.Tensor | None  # int32 [long filters, tiles, tile size / 32]: whether each slot may be returned


class ShardFilters:
    """Makes Restrictions, and keeps the bits of the last long filter that was alone in its batch."""

    def __init__(self, device: torch.device, tuning: Tuning) -> None:
        self._device, self._tuning = device, tuning
        self._kept: WeakKeyDictionary[Layout, tuple[DocSet, torch.Tensor]] = WeakKeyDictionary()

    def long_ones(self, filters: Sequence[DocSet | None]) -> list[DocSet]:
        """The distinct filters that need bits in an attempt on the tiles."""
        return [each for each in dict.fromkeys(filters) if each and self._tuning.needs_bits(each)]

    def restrictions(self, filters: Sequence[DocSet | None], layout: Layout, is_listed: bool) -> Restrictions:
        long = [] if is_listed else self.long_ones(filters)
        numbers = {each: number for number, each in enumerate(dict.fromkeys([*long, *filters]))}
        short = [each.docs if each else _NO_DOCS for each in list(numbers)[len(long) :]]
        listed, starts = _within(layout, [_NO_DOCS] * len(long) + short)
        spans = np.stack([starts[:-1], np.diff(starts), np.arange(len(numbers))], 1, dtype=np.int32)
        spans[len(long) :, 2] = -1
        return Restrictions(listed, spans[[numbers[each] for each in filters]], self._bits(long, layout))

    def _bits(self, doc_sets: list[DocSet], layout: Layout) -> torch.Tensor | None:
        if len(doc_sets) != 1:
            return self._build(doc_sets, layout) if doc_sets else None
        if layout not in self._kept or self._kept[layout][0] is not doc_sets[0]:
            self._kept[layout] = doc_sets[0], self._build(doc_sets, layout)
        return self._kept[layout][1]

    def _build(self, doc_sets: list[DocSet], layout: Layout) -> torch.Tensor:
        docs, starts = _within(layout, [each.docs for each in doc_sets])
        numbers = np.repeat(np.arange(len(doc_sets), dtype=np.int32), np.diff(starts))
        words = torch.zeros(len(doc_sets), layout.tiles, layout.tile_size // 32, dtype=torch.int32, device=self._device)
        for start in range(0, len(docs), _DOCS_PER_STEP):
            doc, number = (
                torch.from_numpy(each[start : start + _DOCS_PER_STEP]).to(self._device) for each in (docs, numbers)
            )
            tile, slot = doc % layout.tiles, doc // layout.tiles
            word = (number.long() * layout.tiles + tile) * words.shape[2] + slot // 32
            words.view(-1).index_add_(0, word, 1 << slot % 32)  # no document is listed twice, so adding sets its bit
        flips = [0 if each.is_allowed else -1 for each in doc_sets]
        words ^= torch.tensor(flips, dtype=torch.int32, device=self._device)[:, None, None]
        return words


def _within(layout: Layout, lists: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The documents of some lists that are in a shard, numbered within it and end to end, and each list's start."""
    docs, starts = np.concatenate(lists) - np.int32(layout.docs.start), starts_of(list(map(len, lists)))
    is_inside = docs.view(np.uint32) < len(layout.docs)
    return (docs, starts) if is_inside.all() else (docs[is_inside], starts_of(is_inside)[starts])
