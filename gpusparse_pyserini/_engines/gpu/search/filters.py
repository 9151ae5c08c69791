"""Document filters as the kernels take them: a short one as a list of its documents, and a long one as bits."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from ...._query.batch import DocSet
from ...._util.arrays import bounded_ranges, ceil_div, round_up
from ..load.layout import Layout
from ..runtime.buffer import Buffer
from ..runtime.calls import POINTER_ALIGNMENT, Constant, KernelCall
from ..runtime.staging import Staging
from .filters_loops import list_documents, sort_out
from .sizes import Tuning

_DOCS_PER_STEP, _DOCS_PER_PROGRAM = 1 << 19, 1024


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

    def restrictions(self, filters: Sequence[DocSet | None], layout: Layout, is_listed: bool) -> Restrictions:
        long = [] if is_listed else sort_out(filters, self._tuning.most_excluded)[0]
        return Restrictions(*list_documents(filters, long, layout.docs), long)

    def kept_bits(self, doc_set: DocSet, layout: Layout) -> Buffer:
        kept, bits = self._kept.pop(layout, (None, None))  # so that an interrupted change leaves nothing half written
        bits = bits or self._staging.gpu.allocate(4 * layout.filter_words).at(0, np.int32, 1, layout.filter_words)
        if kept is not doc_set:
            self.write_bits(bits, [doc_set], layout)
        self._kept[layout] = doc_set, bits
        return bits

    def write_bits(self, bits: Buffer, doc_sets: list[DocSet], layout: Layout) -> None:
        """Enqueue the work that sets, in each filter's row of `bits`, the bit of each slot that may be returned."""
        gpu, (docs, spans) = self._staging.gpu, list_documents(doc_sets, [], layout.docs)
        for number, each in enumerate(doc_sets):
            gpu.fill(bits[number : number + 1], 0 if each.is_allowed else 0xFF)
        numbers = np.repeat(np.arange(len(doc_sets), dtype=np.int32), spans[:, 1])
        for start, stop in bounded_ranges(len(docs), _DOCS_PER_STEP):
            count = stop - start
            half = round_up(4 * count, POINTER_ALIGNMENT)
            with self._staging.turn(2 * half) as pinned:  # which the kernel reads across the bus
                lists = pinned.at(0, np.int32, count), pinned.at(half, np.int32, count)
                lists[0].numpy()[:], lists[1].numpy()[:] = docs[start:stop], numbers[start:stop]
                arguments = (*lists, count, bits, layout.tiles, layout.tile_size // 32, Constant(_DOCS_PER_PROGRAM))
                gpu.launch(KernelCall("filters.flip_bits", (ceil_div(count, _DOCS_PER_PROGRAM), 1), arguments, {}))
