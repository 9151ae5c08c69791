"""Turning postings that come document by document into term order, in bounded memory.

Postings are sorted a bufferful at a time, into runs in a scratch file. Then each range of terms is gathered from all
of the runs. Runs hold ascending documents, so laying their pieces end to end keeps each term's list in order.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from ..._util.arrays import balanced_ranges, ceil_div, starts_of
from .transposer_loops import append_lists, count_terms, sort_by_term

_INT32_BYTES = 4
# Runs start at an eighth of the longest, and grow to a quarter of all postings so far. Short runs stay in the
# processor's cache and leave little to sort at the end. Long ones keep a large collection's runs few.
_FIRST_RUN_SHARE, _LATER_RUN_SHARE = 8, 4


class _Run(NamedTuple):
    """At `offset`, in int32: the CSR offsets of terms 0 to `term_count`, then (document, weight) pairs."""

    offset: int
    term_count: int


class Transposer:
    """Sorts postings by term. Call `add` any number of times, then `finish`, then `postings`."""

    def __init__(self, scratch: BinaryIO, run_postings: int) -> None:
        self._scratch, self._longest_run = scratch, run_postings
        self._run_postings = ceil_div(run_postings, _FIRST_RUN_SHARE)
        self._buffer = np.empty((3, run_postings), np.int32)
        self._buffered = 0
        self._runs: list[_Run] = []
        self._lengths = np.zeros(0, np.int64)

    def add(self, terms: np.ndarray, docs: np.ndarray, weights: np.ndarray) -> None:
        """Add postings, each as a term, a document and a weight. Documents must ascend, across calls too."""
        done = 0
        while done < len(terms):
            count = min(len(terms) - done, self._run_postings - self._buffered)
            for column, values in zip(self._buffer, (terms, docs, weights), strict=True):
                column[self._buffered : self._buffered + count] = values[done : done + count]
            done += count
            self._buffered += count
            if self._buffered == self._run_postings:
                self._write_run()
                wanted = int(self._lengths.sum()) // _LATER_RUN_SHARE
                self._run_postings = min(max(self._run_postings, wanted), self._longest_run)

    def finish(self) -> np.ndarray:
        """End the input, and return the int64 [terms] size of each posting list."""
        self._write_run()
        del self._buffer
        return self._lengths

    def postings(self) -> Iterator[tuple[int, int, np.ndarray, np.ndarray]]:
        """Yield the start and stop of one range of terms after another, with the documents and weights of its lists."""
        starts = starts_of(self._lengths)
        for first, last in balanced_ranges(starts, self._run_postings):
            gathered = np.empty((starts[last] - starts[first], 2), np.int32)
            cursors = starts[first:last] - starts[first]
            for run in self._runs:
                if first < run.term_count:
                    bounds = self._read(run, first, min(last, run.term_count) + 1)
                    pairs = self._read(run, *(run.term_count + 1 + 2 * int(bound) for bound in bounds[[0, -1]]))
                    append_lists(pairs.reshape(-1, 2), np.diff(bounds), cursors, gathered)
            yield first, last, gathered[:, 0], gathered[:, 1]

    def _write_run(self) -> None:
        terms, docs, weights = self._buffer[:, : self._buffered]
        lengths = count_terms(terms, max(len(self._lengths), int(terms.max(initial=-1)) + 1))
        starts = starts_of(lengths)
        self._runs.append(_Run(self._scratch.tell(), len(lengths)))
        self._scratch.write(starts.astype(np.int32).data)
        self._scratch.write(sort_by_term(terms, docs, weights, starts).ravel().data)
        lengths[: len(self._lengths)] += self._lengths
        self._lengths, self._buffered = lengths, 0

    def _read(self, run: _Run, start: int, stop: int) -> np.ndarray:
        self._scratch.seek(run.offset + _INT32_BYTES * start)
        return np.frombuffer(self._scratch.read(_INT32_BYTES * (stop - start)), np.int32, stop - start)
