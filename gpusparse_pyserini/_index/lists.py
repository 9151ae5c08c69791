"""An index's posting lists and their statistics, across its segments and without its deleted documents."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .._util.arrays import balanced_ranges, starts_of
from .._util.threads import streamed_map
from . import part_loops
from .part import Part

Result = TypeVar("Result")


class PostingLists(NamedTuple):
    """Lists end to end. List i has the documents and weights at `starts[i] : starts[i + 1]`."""

    starts: np.ndarray  # int64 [lists + 1]
    docs: np.ndarray  # int32 [postings]
    weights: np.ndarray  # int32 [postings]


class Lists:
    """Terms are given as arrays of the index's ids, and each count is an int64 for each term."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts = parts

    def __len__(self) -> int:
        """The postings of all segments. Those of deleted documents count until they are merged away."""
        return sum(part.segment.entry.posting_count for part in self._parts)

    def largest_weight(self) -> int:
        return max(part.segment.entry.largest_weight for part in self._parts)

    def sizes(self, terms: np.ndarray) -> np.ndarray:
        """The postings that a search reads, which include those of deleted documents."""
        return self._summed(terms, lambda part, own: part.segment.postings.sizes(own))

    def live_sizes(self, terms: np.ndarray) -> np.ndarray:
        return self._summed(terms, lambda part, own: part.segment.postings.sizes(own) - part.losses(own)[:, 0])

    def doc_freqs(self, terms: np.ndarray) -> np.ndarray:
        return self._summed(terms, lambda part, own: part.segment.doc_freqs[own] - part.losses(own)[:, 0])

    def total_freqs(self, terms: np.ndarray) -> np.ndarray:
        return self._summed(terms, lambda part, own: part.segment.total_freqs[own] - part.losses(own)[:, 1])

    def by_doc_freq(self, terms: np.ndarray, classify: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """`classify(self.doc_freqs(terms))`, where each class is one stretch of frequencies.

        Only terms that are near the end of a stretch have their deleted postings counted.
        """
        most = self._summed(terms, lambda part, own: part.segment.doc_freqs[own])
        classes, deleted = classify(most), sum(len(part.deleted) for part in self._parts)
        if deleted:
            unsure = np.flatnonzero(classify(np.maximum(most - deleted, 0)) != classes)
            classes[unsure] = classify(self.doc_freqs(terms[unsure]))
        return classes

    def read(self, terms: np.ndarray) -> PostingLists:
        own_terms = np.stack([part.own_terms(terms) for part in self._parts])
        return PostingLists(*part_loops.read_lists(self._parts, own_terms, int(self.sizes(terms).sum())))

    def of_term(self, term: int) -> tuple[np.ndarray, np.ndarray]:
        """The documents and the weights of one list."""
        return self.read(np.array([term], np.int32))[1:]

    def in_steps(
        self, terms: np.ndarray, work: Callable[[np.ndarray, PostingLists], Result], step_postings: int
    ) -> Iterator[Result]:
        """Yield `work(some_terms, their_lists)` for one stretch of the terms after another. All cores share that."""
        stretches = (terms[start:stop] for start, stop in balanced_ranges(starts_of(self.sizes(terms)), step_postings))
        return streamed_map(lambda some: work(some, self.read(some)), stretches)

    def _summed(self, terms: np.ndarray, count: Callable[[Part, np.ndarray], np.ndarray]) -> np.ndarray:
        total = np.zeros(len(terms), np.int64)
        for part in self._parts:
            own = part.own_terms(terms)
            found = np.flatnonzero(own >= 0)
            total[found] += count(part, own[found])
        return total
