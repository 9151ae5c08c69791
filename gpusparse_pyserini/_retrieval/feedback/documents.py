"""The vectors of feedback documents, gathered in one pass over the postings, with no transposed index."""

import numpy as np

from ..._core.index import Index
from ..._core.strings import StringTable
from ..._util.compiled import compiled
from ..._util.machine import core_count
from ..._util.ranges import balanced_ranges, starts_of
from ..._util.threads import parallel_map
from .vectors import DocumentVectors

_SHORTEST_TERM, _LONGEST_TERM = 2, 20
_COMMONEST_TERM = np.float32(0.1)  # as a share of the documents
_SCAN_STEPS_PER_SEARCH = 128  # postings that a scan reads in the time of one binary search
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
            counts, found = _find_postings(index.term_starts, index.docs, some, docs, is_wanted)
            term_ranks = np.repeat(self.ranks[some].astype(np.int32), counts)
            return slots[index.docs[found]], term_ranks, index.weights[found].astype(np.float32)

        lengths = index.term_starts[terms + 1] - index.term_starts[terms]
        steps = starts_of(np.minimum(lengths, len(docs) * _SCAN_STEPS_PER_SEARCH))
        tasks = balanced_ranges(steps, max(_STEPS_PER_TASK, steps[-1] // (4 * core_count()))) or [(0, 0)]
        found_slots, term_ranks, weights = map(np.concatenate, zip(*parallel_map(gather, tasks), strict=True))
        starts = starts_of(np.bincount(found_slots, minlength=len(docs)))
        return DocumentVectors(docs, starts, *_by_document(found_slots, term_ranks, weights, starts))


@compiled
def _find_postings(
    term_starts: np.ndarray, all_docs: np.ndarray, terms: np.ndarray, docs: np.ndarray, is_wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How many postings of the wanted documents each term has, and where they are in the index."""
    counts = np.empty(len(terms), np.int64)
    found = np.empty(len(docs), np.int64)
    total = 0
    for i, term in enumerate(terms):
        if total + len(docs) >= len(found):
            found = np.concatenate((found, np.empty(len(found) + 1, np.int64)))
        start = term_starts[term]
        postings = all_docs[start : term_starts[term + 1]]
        if len(postings) > len(docs) * _SCAN_STEPS_PER_SEARCH:
            counts[i] = _search_list(postings, start, docs, found[total:])
        else:
            counts[i] = _scan_list(postings, start, is_wanted, found[total:])
        total += counts[i]
    return counts, found[:total]


@compiled
def _scan_list(postings: np.ndarray, start: int, is_wanted: np.ndarray, found: np.ndarray) -> int:
    """Write to `found` the index positions of a list's postings whose document has its bit set, and return the count.

    `found` needs one spare place, since it is written without a branch.
    """
    count = np.uint64(0)
    for at in range(len(postings)):
        doc = np.uint64(postings[at])
        found[count] = start + at
        count += np.uint64(is_wanted[doc >> np.uint64(3)]) >> (doc & np.uint64(7)) & np.uint64(1)
    return int(count)


@compiled
def _search_list(postings: np.ndarray, start: int, docs: np.ndarray, found: np.ndarray) -> int:
    """What `_scan_list` does, by a binary search for each of `docs`."""
    count = 0
    for doc in docs:
        at = np.searchsorted(postings, doc)
        if at < len(postings) and postings[at] == doc:
            found[count] = start + at
            count += 1
    return count


@compiled
def _by_document(
    slots: np.ndarray, terms: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The postings' terms and weights, sorted stably by their `slots`. `starts` has each slot's offset."""
    ends = starts.copy()
    sorted_terms, sorted_weights = np.empty_like(terms), np.empty_like(weights)
    for at, slot in enumerate(slots):
        sorted_terms[ends[slot]], sorted_weights[ends[slot]] = terms[at], weights[at]
        ends[slot] += 1
    return sorted_terms, sorted_weights
