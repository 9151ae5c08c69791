"""Long filters, which stay on the GPU as bits while they are in use. A short one travels with its request."""

from collections import OrderedDict
from collections.abc import Sequence
from weakref import ref

import numpy as np

from ...._query.filters import DocBits, DocSet
from ...._util.arrays import ceil_div
from ..load.layout import Layout
from ..runtime.calls import Constant, KernelCall
from ..runtime.staging import Staging
from .sizes import Tuning

_WORDS_PER_PROGRAM = 128


def filters_that_fit(layouts: Sequence[Layout], tuning: Tuning, room: int) -> int:
    """How many filters can be kept for every shard in so many bytes, beside the one that is being sent."""
    return max(1, min(room // sum(4 * layout.tiles * tuning.threads for layout in layouts) - 1, tuning.most_filters))


class FilterTable:
    """The most recently used filters of one shard, each in a row of `words`: int32 [filters, tiles, threads]."""

    def __init__(self, layout: Layout, staging: Staging, tuning: Tuning, size: int) -> None:
        self._layout, self._staging, self._tuning = layout, staging, tuning
        shape = size, layout.tiles, tuning.threads
        self.words = staging.gpu.allocate(4 * int(np.prod(shape))).at(0, np.int32, *shape)
        self._sent = staging.gpu.allocate(len(layout.docs) // 8 + 2)
        self._rows = OrderedDict[ref[DocSet | DocBits], int]()

    def rows_of(self, filters: Sequence[DocSet | DocBits]) -> dict[DocSet | DocBits, int]:
        """Each filter's row. The work that writes new ones is enqueued, after the attempts that read the old ones."""
        rows, keys = self._rows, list(map(ref, filters))
        for key in filter(rows.__contains__, keys):
            rows.move_to_end(key)
        for each, key in zip(filters, keys, strict=True):
            if key not in rows:
                if len(rows) == len(self.words):
                    rows.popitem(last=False)
                row = min(set(range(len(rows) + 1)).difference(rows.values()))
                self._write(each, row)
                rows[key] = row  # last, so that an interrupted write leaves the row unused
        return {each: rows[key] for each, key in zip(filters, keys, strict=True)}

    def _write(self, doc_filter: DocSet | DocBits, row: int) -> None:
        docs, tiles, tuning = self._layout.docs, self._layout.tiles, self._tuning
        self._staging.upload(self._sent, doc_filter.as_bits(docs.stop)[docs.start // 8 :])
        shape = map(Constant, (tuning.tile, tuning.threads, _WORDS_PER_PROGRAM))
        arguments = (self._sent, docs.start % 8, len(docs), self.words[row : row + 1], tiles, *shape)
        grid = (ceil_div(tiles * tuning.threads, _WORDS_PER_PROGRAM), 1)
        self._staging.gpu.launch(KernelCall("filters.arrange_bits", grid, arguments, {}))
