"""Turning postings that come document by document into term order, in bounded memory.

Postings are sorted a bufferful at a time, into runs in a scratch file. Then each range of terms is gathered from all
of the runs. Runs hold ascending documents, so laying their pieces end to end keeps each term's list in order.
"""

from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np

from .._util.compiled import compiled
from .._util.ranges import balanced_ranges, starts_of

RUN_POSTINGS = 1 << 23
_INT32_BYTES = 4


class _Run(NamedTuple):
    """At `offset`, in int32: the CSR offsets of terms 0 to `term_count`, then (document, weight) pairs."""

    offset: int
    term_count: int


class Transposer:
    """Sorts postings by term. Call `add` any number of times, then `finish`, then `postings`."""

    def __init__(self, scratch: BinaryIO) -> None:
        self._scratch = scratch
        self._buffer = np.empty((3, RUN_POSTINGS), np.int32)
        self._buffered = 0
        self._runs: list[_Run] = []
        self._lengths = np.zeros(0, np.int64)

    def add(self, terms: np.ndarray, docs: np.ndarray, weights: np.ndarray) -> None:
        """Take a term, a document and a weight for each posting. Documents must ascend, across calls too."""
        done = 0
        while done < len(terms):
            count = min(len(terms) - done, RUN_POSTINGS - self._buffered)
            for column, values in zip(self._buffer, (terms, docs, weights), strict=True):
                column[self._buffered : self._buffered + count] = values[done : done + count]
            done += count
            self._buffered += count
            if self._buffered == RUN_POSTINGS:
                self._write_run()

    def finish(self) -> np.ndarray:
        """End the input, and return the int64 [terms] length of each term's list."""
        self._write_run()
        del self._buffer
        return self._lengths

    def postings(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield documents and weights, for some whole lists at a time."""
        starts = starts_of(self._lengths)
        for first, last in balanced_ranges(starts, RUN_POSTINGS):
            gathered = np.empty((starts[last] - starts[first], 2), np.int32)
            cursors = starts[first:last] - starts[first]
            for run in self._runs:
                if first < run.term_count:
                    bounds = self._read(run, first, min(last, run.term_count) + 1)
                    pairs = self._read(run, *(run.term_count + 1 + 2 * int(bound) for bound in bounds[[0, -1]]))
                    _append_lists(pairs.reshape(-1, 2), np.diff(bounds), cursors, gathered)
            yield gathered[:, 0], gathered[:, 1]

    def _write_run(self) -> None:
        terms, docs, weights = self._buffer[:, : self._buffered]
        lengths = np.bincount(terms, minlength=len(self._lengths))
        starts = starts_of(lengths)
        self._runs.append(_Run(self._scratch.tell(), len(lengths)))
        self._scratch.write(starts.astype(np.int32).data)
        self._scratch.write(_sort_by_term(terms, docs, weights, starts).ravel().data)
        lengths[: len(self._lengths)] += self._lengths
        self._lengths, self._buffered = lengths, 0

    def _read(self, run: _Run, start: int, stop: int) -> np.ndarray:
        self._scratch.seek(run.offset + _INT32_BYTES * start)
        return np.frombuffer(self._scratch.read(_INT32_BYTES * (stop - start)), np.int32, stop - start)


@compiled
def _sort_by_term(terms: np.ndarray, docs: np.ndarray, weights: np.ndarray, cursors: np.ndarray) -> np.ndarray:
    """The int32 [postings, 2] documents and weights in term order. `cursors` starts as each term's offset."""
    pairs = np.empty((len(terms), 2), np.int32)
    for at, term in enumerate(terms):
        pairs[cursors[term], 0], pairs[cursors[term], 1] = docs[at], weights[at]
        cursors[term] += 1
    return pairs


@compiled
def _append_lists(pairs: np.ndarray, lengths: np.ndarray, cursors: np.ndarray, gathered: np.ndarray) -> None:
    """Copy the lists in `pairs`, which have these `lengths`, to each term's cursor in `gathered`."""
    source = 0
    for term, length in enumerate(lengths):
        for target in range(cursors[term], cursors[term] + length):
            gathered[target, 0], gathered[target, 1] = pairs[source, 0], pairs[source, 1]
            source += 1
        cursors[term] += length
