"""The one reader of an index's posting lists. Compiled loops read them through the cursors of postings.pxd."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._util.arrays import balanced_ranges, sums_of_rows
from .._util.threads import parallel_map
from . import postings_loops

_POSTINGS_PER_TASK = 1 << 24


class PostingLists(NamedTuple):
    """Lists end to end. List i has the documents and weights at `starts[i] : starts[i + 1]`."""

    starts: np.ndarray  # int64 [lists + 1]
    docs: np.ndarray  # int32 [postings]
    weights: np.ndarray  # [postings], of the type `Postings.weight_dtype`


class ListParts(NamedTuple):
    """The part of every term's list that lies in a range of documents."""

    skipped: np.ndarray  # int32 [terms]: the list's postings before that part
    sizes: np.ndarray  # int32 [terms]
    largest_weights: np.ndarray  # int32 [terms], or 0 for an empty part


class Postings:
    """Each term's posting list: the live documents that have the term, ascending, with its weight in each."""

    def __init__(self, starts: np.ndarray, docs: np.ndarray, weights: np.ndarray) -> None:
        self._starts, self._docs, self._weights = starts, docs, weights

    def __len__(self) -> int:
        """The number of postings in all lists."""
        return len(self._docs)

    @property
    def weight_dtype(self) -> np.dtype:
        """uint16 if that holds every weight, and otherwise int32."""
        return self._weights.dtype

    def largest_weight(self) -> int:
        return int(self._weights.max(initial=0))

    def sizes(self, terms: np.ndarray | None = None) -> np.ndarray:
        """The int64 number of postings of each of these terms, or of every term."""
        return np.diff(self._starts) if terms is None else self._starts[terms + 1] - self._starts[terms]

    def weight_sums(self) -> np.ndarray:
        """The int64 sum of each list's weights."""
        sums = self.sizes()
        sums[sums > 0] = sums_of_rows(self._weights, sums[sums > 0])
        return sums

    def parts_in(self, docs: range) -> ListParts:
        parts = ListParts(*np.empty((3, len(self._starts) - 1), np.int32))
        tasks = balanced_ranges(self._starts, _POSTINGS_PER_TASK)
        parallel_map(partial(postings_loops.find_parts, self, docs, parts), tasks)
        return parts

    def of_term(self, term: int) -> tuple[np.ndarray, np.ndarray]:
        """The documents and the weights of one list."""
        postings = slice(self._starts[term], self._starts[term + 1])
        return self._docs[postings], self._weights[postings]

    def all_lists(self) -> PostingLists:
        return PostingLists(self._starts, self._docs, self._weights)

    def copy_parts(
        self,
        terms: np.ndarray,
        skipped: np.ndarray,
        sizes: np.ndarray,
        start: int,
        docs: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        """Lay some terms' `ListParts` end to end, and fill `docs` and `weights` from the posting `start` on.

        `start` lies in the first part, and the parts have enough postings. `weights` has the type `weight_dtype`.
        """
        postings_loops.copy_parts(self, terms, skipped, sizes, start, docs, weights.view(np.uint8))
