"""Document filters as the kernels take them: a short one as a list of its documents, and a long one as bits."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...._query.batch import DocSet
from ...._util.arrays import bounded_ranges, ceil_div, round_up, starts_of
from ..load.layout import Layout
from ..runtime.buffer import Buffer
from ..runtime.calls import POINTER_ALIGNMENT, Constant, KernelCall
from ..runtime.staging import Staging
from .sizes import Tuning

_DOCS_PER_STEP, _DOCS_PER_PROGRAM = 1 << 19, 1024
_NO_DOCS = np.empty(0, np.int32)


class Restrictions(NamedTuple):
    """The filters of some queries, for one shard."""

    listed: np.ndarray  # int32: the documents of each short filter, numbered within the shard
    spans: np.ndarray  # int32 [queries, 3]: the start and the count of its part of `listed`, and its bitmap or -1
    long: list[DocSet]  # the filter of each bitmap


class ShardFilters:
    """Makes Restrictions, and keeps the bits of the last long filter that was alone in its batch."""

    def __init__(self, staging: Staging, tuning: Tuning) -> None:
        self._staging, self._tuning = staging, tuning
        self._kept: WeakKeyDictionary[Layout, tuple[DocSet, Buffer]] = WeakKeyDictionary()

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
        return Restrictions(listed, spans[[numbers[each] for each in filters]], long)

    def kept_bits(self, doc_set: DocSet, layout: Layout) -> Buffer:
        kept, bits = self._kept.pop(layout, (None, None))  # so that an interrupted change leaves nothing half written
        bits = bits or self._staging.gpu.allocate(4 * layout.filter_words).at(0, np.int32, 1, layout.filter_words)
        if kept is not doc_set:
            self.write_bits(bits, [doc_set], layout)
        self._kept[layout] = doc_set, bits
        return bits

    def write_bits(self, bits: Buffer, doc_sets: list[DocSet], layout: Layout) -> None:
        """Enqueue the work that sets, in each filter's row of `bits`, the bit of each slot that may be returned."""
        gpu, (docs, starts) = self._staging.gpu, _within(layout, [each.docs for each in doc_sets])
        for number, each in enumerate(doc_sets):
            gpu.fill(bits[number : number + 1], 0 if each.is_allowed else 0xFF)
        numbers = np.repeat(np.arange(len(doc_sets), dtype=np.int32), np.diff(starts))
        for start, stop in bounded_ranges(len(docs), _DOCS_PER_STEP):
            count = stop - start
            half = round_up(4 * count, POINTER_ALIGNMENT)
            with self._staging.turn(2 * half) as pinned:  # which the kernel reads across the bus
                lists = pinned.at(0, np.int32, count), pinned.at(half, np.int32, count)
                lists[0].numpy()[:], lists[1].numpy()[:] = docs[start:stop], numbers[start:stop]
                arguments = (*lists, count, bits, layout.tiles, layout.tile_size // 32, Constant(_DOCS_PER_PROGRAM))
                gpu.launch(KernelCall("filters.flip_bits", (ceil_div(count, _DOCS_PER_PROGRAM), 1), arguments, {}))


def _within(layout: Layout, lists: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The documents of some lists that are in a shard, numbered within it and end to end, and each list's start."""
    docs, starts = np.concatenate(lists) - np.int32(layout.docs.start), starts_of(list(map(len, lists)))
    is_inside = docs.view(np.uint32) < len(layout.docs)
    return (docs, starts) if is_inside.all() else (docs[is_inside], starts_of(is_inside)[starts])
