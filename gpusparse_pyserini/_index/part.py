"""A segment as one commit of an index sees it: its place among the others, and what has been deleted from it."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._util.arrays import balanced_ranges, bits_for, is_among, starts_of, within
from .._util.threads import ProcessLock, once, parallel_map
from . import part_loops
from .fields import TermRange, ids_among
from .segments.segment import Segment

_POSTINGS_PER_TASK = 1 << 21


class Part:
    """`earlier` has the parts before this one. `last_time` is this part in an earlier commit, whose work it reuses."""

    def __init__(
        self, segment: Segment, earlier: Sequence["Part"], deleted: np.ndarray, last_time: "Part | None" = None
    ) -> None:
        first_doc: int = earlier[-1].docs.stop if earlier else 0
        self.segment = segment
        self.docs: range = range(first_doc, first_doc + segment.num_docs)
        self.deleted = within(deleted, self.docs)  # int32, by the segment's own numbers
        self.shared_terms: _Terms = (
            last_time.shared_terms if last_time else _Terms(segment, [part.shared_terms for part in earlier])
        )
        self.shared_losses: _Losses = last_time.shared_losses if last_time else _Losses(segment)

    @property
    def fields(self) -> dict[str, TermRange]:
        """The segment's terms of each field, numbered after those of earlier segments."""
        return self.shared_terms.fields

    @property
    def term_ids(self) -> np.ndarray:
        """The index's int32 id for each of the segment's terms."""
        return self.shared_terms.ids

    @once
    def deleted_bits(self) -> np.ndarray:
        return bits_for(self.deleted, len(self.docs))

    def own_terms(self, terms: np.ndarray) -> np.ndarray:
        """The segment's own int32 number for each of the index's terms, or -1."""
        return self.shared_terms.own(terms)

    def losses(self, own_terms: np.ndarray) -> np.ndarray:
        """The int64 [terms, 2] number of postings that some terms have in deleted documents, and their sum."""
        if not len(self.deleted):
            return np.zeros((len(own_terms), 2), np.int64)
        losses, log = self._losses_and_log
        return losses.count(own_terms, log, self.deleted_bits)

    @once
    def _losses_and_log(self) -> tuple["_Losses", np.ndarray]:
        while (log := (losses := self.shared_losses).log_of(self.deleted)) is None:  # a later commit got there first
            self.shared_losses = _Losses(self.segment)
        return losses, log


class _Terms:
    """The index's ids of a segment's terms. They hold for as long as the segments before it stay."""

    def __init__(self, segment: Segment, earlier: Sequence["_Terms"]) -> None:
        self._segment, self._earlier = segment, earlier
        self._first: int = earlier[-1].stop if earlier else 0
        self.stop: int = self._first + segment.term_count

    @once
    def fields(self) -> dict[str, TermRange]:
        return {name: TermRange(self._first + first, terms) for name, (first, terms) in self._segment.fields.items()}

    @once
    def ids(self) -> np.ndarray:
        ids = np.arange(self._first, self.stop, dtype=np.int32)
        for name, (first, terms) in self._segment.fields.items() if self._first else ():
            known = ids_among((each.fields[name] for each in self._earlier if name in each.fields), terms)
            np.copyto(ids[first : first + len(terms)], known, where=known >= 0)
        return ids

    def own(self, terms: np.ndarray) -> np.ndarray:
        if not self._first:
            if terms.max(initial=-1) < self.stop:
                return terms.astype(np.int32, copy=False)
            return np.where(terms < self.stop, terms, -1).astype(np.int32, copy=False)
        return self._numbers.take(terms, mode="clip") - 1

    @once
    def _numbers(self) -> np.ndarray:
        """By id, a term's own number plus 1. Zeros take no time or memory until they are touched."""
        numbers = np.zeros(self.stop + 1, np.int32)
        numbers[self.ids] = np.arange(1, len(self.ids) + 1)
        return numbers


class _Losses:
    """Counts a term's postings in deleted documents when first asked, and later only in those deleted since."""

    def __init__(self, segment: Segment) -> None:
        self._segment, self._lock = segment, ProcessLock()
        self._log = np.empty(0, np.int32)  # the deleted documents, in the order in which commits brought them

    def log_of(self, deleted: np.ndarray) -> np.ndarray | None:
        """The log that ends with these deleted documents, or None if it has others already."""
        with self._lock:
            is_new = ~is_among(deleted, np.sort(self._log))
            if len(deleted) - np.count_nonzero(is_new) < len(self._log):
                return None
            self._log = np.concatenate([self._log, deleted[is_new]])
            return self._log

    def count(self, terms: np.ndarray, log: np.ndarray, deleted_bits: np.ndarray) -> np.ndarray:
        postings = self._segment.postings
        with self._lock:
            counts = self._counts[terms]
        tasks = balanced_ranges(starts_of(postings.sizes(terms)), _POSTINGS_PER_TASK)
        parallel_map(partial(part_loops.count_losses, postings, terms, log, deleted_bits, counts), tasks)
        with self._lock:
            self._counts[terms] = counts
        return counts[:, 1:]

    @once
    def _counts(self) -> np.ndarray:
        """For each term: how much of the log it was counted for, its postings there, and their weights' sum."""
        return np.zeros((self._segment.term_count, 3), np.int64)
