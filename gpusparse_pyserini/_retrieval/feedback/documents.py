"""The vectors of feedback documents, gathered in one pass over the postings, with no transposed index."""

import numpy as np

from ..._core.index import Index
from ..._core.strings import StringTable
from ..._util.machine import core_count
from ..._util.ranges import balanced_ranges, starts_of
from ..._util.threads import parallel_map
from .documents_loops import SCAN_STEPS_PER_SEARCH, by_document, find_postings
from .vectors import DocumentVectors

_SHORTEST_TERM, _LONGEST_TERM = 2, 20
_COMMONEST_TERM = np.float32(0.1)  # as a share of the documents
_STEPS_PER_TASK = 1 << 20


class FeedbackTerms:
    """The terms that Anserini lets into a feedback document's vector, and their order in Java."""

    def __init__(self, index: Index, only_alphanumeric: bool) -> None:
        self._index = index
        text, starts = index.terms.text, index.terms.starts

        def count_bytes(chosen: np.ndarray) -> np.ndarray:
            return np.diff(starts_of(chosen)[starts])

        lengths = count_bytes(text & 0xC0 != 0x80) + count_bytes(text >= 0xF0)  # in UTF-16 units
        shares = index.doc_freqs.astype(np.float32) / np.float32(max(1, index.num_live_docs))
        eligible = (lengths >= _SHORTEST_TERM) & (lengths <= _LONGEST_TERM) & (shares <= _COMMONEST_TERM)
        if only_alphanumeric:
            eligible &= count_bytes(~np.isin(text, list(b"abcdefghijklmnopqrstuvwxyz0123456789"))) == 0

        # UTF-16 differs from UTF-8 in sorting U+E000 to U+FFFF, whose first bytes are 0xEE and 0xEF, last.
        self.by_rank = StringTable(np.where(text >> 1 == 0xEE >> 1, text | 0xF0, text), starts).byte_order()
        self.ranks = np.argsort(self.by_rank)
        self._eligible = self.by_rank[eligible[self.by_rank]]

    def vectors_of(self, docs: np.ndarray) -> DocumentVectors:
        """The vectors of these documents, with only the eligible terms."""
        index, terms = self._index, self._eligible
        docs = np.unique(docs)
        is_wanted = np.zeros(index.num_docs // 8 + 1, np.uint8)  # bits, so that it stays in the cache
        np.bitwise_or.at(is_wanted, docs >> 3, (1 << (docs & 7)).astype(np.uint8))
        slots = np.empty(index.num_docs, np.int32)
        slots[docs] = np.arange(len(docs))

        def gather(bounds: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            some = terms[slice(*bounds)]
            counts, found = find_postings(index, some, docs, is_wanted)
            term_ranks = np.repeat(self.ranks[some].astype(np.int32), counts)
            return slots[index.docs[found]], term_ranks, index.weights[found].astype(np.float32)

        lengths = index.term_starts[terms + 1] - index.term_starts[terms]
        steps = starts_of(np.minimum(lengths, len(docs) * SCAN_STEPS_PER_SEARCH))
        tasks = balanced_ranges(steps, max(_STEPS_PER_TASK, steps[-1] // (4 * core_count()))) or [(0, 0)]
        found_slots, term_ranks, weights = map(np.concatenate, zip(*parallel_map(gather, tasks), strict=True))
        starts = starts_of(np.bincount(found_slots, minlength=len(docs)))
        return DocumentVectors(docs, starts, *by_document(found_slots, term_ranks, weights, starts))
