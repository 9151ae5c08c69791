"""The forward index: a row of (term, weight) entries for each document, in any order, packed in 16-byte vectors.

An entry is `weight << term_bits | term`, and entry i of a vector is at bit `i * entry_bits` of its little-endian 128
bits. A row starts on a new vector, and the unused entries at its end are 0. The GPU reads the same format.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._util.arrays import (
    balanced_ranges,
    bounded_ranges,
    ceil_div,
    join_starts,
    narrowed,
    round_up,
    split_range,
    starts_of,
)
from ..._util.machine import core_count
from ..._util.threads import parallel_map
from . import forward_loops
from .postings import Postings

_VECTORS_PER_PAIR = 8  # a scored pair takes about as long as copying this many vectors
_SHORT_LIST_COST = 8  # in steps, for opening a short list or reading one of its postings, since both miss the cache
_POSTINGS_PER_VISIT = 8  # the fewest that are worth unpacking a block of a list for

Queries = tuple[np.ndarray, np.ndarray, np.ndarray]  # in CSR form: int64 starts, int32 term ids, float32 weights


class Pace(NamedTuple):
    """How a pass over the posting lists is cut up."""

    block_docs: int  # documents whose part of the output stays in a core's cache
    task_steps: int  # postings that take about a tenth of a second, which is all that Ctrl-C has to wait for
    fewest_task_steps: int = 1 << 16


_COUNTING, _FILLING = Pace(1 << 18, 1 << 26), Pace(1 << 14, 1 << 24)


class RowFormat(NamedTuple):
    per_vector: int  # entries
    term_bits: int

    @property
    def entry_bits(self) -> int:
        return 128 // self.per_vector


class DocumentRows(NamedTuple):
    """Row r has the terms and weights at `starts[r] : starts[r + 1]`, in any order."""

    starts: np.ndarray  # int64 [rows + 1]
    terms: np.ndarray  # int32 [entries], term ids
    weights: np.ndarray  # int32 [entries]


@dataclass(frozen=True)
class Rows:
    """The forward index of some documents. Row r is packed in `vectors[starts[r] : starts[r + 1]]`."""

    format: RowFormat
    starts: np.ndarray  # int64 [rows + 1]
    vectors: np.ndarray  # int64 [vectors, 2]
    task_vectors: int = 1 << 15

    def take(self, rows: np.ndarray) -> "Rows":
        """A copy of the rows with these numbers."""
        firsts = self.starts[rows]
        starts = starts_of(self.starts[1:][rows] - firsts)
        taken = Rows(self.format, starts, np.empty((starts[-1], 2), np.int64), self.task_vectors)
        parallel_map(partial(forward_loops.copy_rows, self, firsts, taken), balanced_ranges(starts, self.task_vectors))
        return taken

    def unpacked(self) -> DocumentRows:
        """The entries of all rows, without the unused ones."""
        starts = forward_loops.entry_starts(self)
        unpacked = DocumentRows(starts, np.empty(starts[-1], np.int32), np.empty(starts[-1], np.int32))
        parallel_map(
            partial(forward_loops.unpack_rows, self, unpacked), balanced_ranges(self.starts, self.task_vectors)
        )
        return unpacked

    def score(self, queries: Queries, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Lucene's float32 [pairs] impact scores, where query q is paired with `rows[starts[q] : starts[q + 1]]`."""
        scores = np.empty(len(rows), np.float32)
        pairs = np.ascontiguousarray(starts, np.int64), np.ascontiguousarray(rows, np.int32)
        tasks = bounded_ranges(len(rows), self.task_vectors // _VECTORS_PER_PAIR)
        parallel_map(partial(forward_loops.score_rows, self, queries, *pairs, scores), tasks)
        return scores


def join_rows(parts: Sequence[DocumentRows]) -> DocumentRows:
    """The rows of one or more parts, in order."""
    if len(parts) == 1:
        return parts[0]
    starts, terms, weights = zip(*parts, strict=True)
    return DocumentRows(join_starts(starts), np.concatenate(terms), np.concatenate(weights))


def row_format(term_count: int, max_weight: int) -> RowFormat:
    """The tightest format for term ids below `term_count` and weights up to `max_weight`."""
    term_bits = max(1, (term_count - 1).bit_length())
    return RowFormat(min(5, 128 // (term_bits + int(max_weight).bit_length())), term_bits)


def row_starts(lengths: np.ndarray, docs: range, format: RowFormat) -> np.ndarray:
    """The int64 [len(docs) + 1] offsets, in vectors, of these documents' rows, given all of the `row_lengths`."""
    return forward_loops.vector_starts(lengths[docs.start : docs.stop], format.per_vector)


def row_lengths(postings: Postings, pace: Pace = _COUNTING) -> np.ndarray:
    """Each document's number of postings, in the narrowest unsigned type."""
    counts = np.zeros(postings.doc_count, np.int32)
    _visit_postings(postings, None, range(len(counts)), partial(forward_loops.add_up, postings, counts, False), pace)
    return narrowed(counts)


def weight_sums(postings: Postings, terms: range, pace: Pace = _COUNTING) -> np.ndarray:
    """Each document's int64 sum of its weights for these terms."""
    sums = np.zeros(postings.doc_count, np.int64)
    _visit_postings(postings, terms, range(len(sums)), partial(forward_loops.add_up, postings, sums, True), pace)
    return sums


def fill_rows(postings: Postings, docs: range, rows: Rows, pace: Pace = _FILLING) -> None:
    """Overwrite `rows.vectors` with the postings of these documents. `rows.starts` is their `row_starts`."""
    ends = rows.starts[:-1] * 128  # the bit at which each row's next entry goes
    _visit_postings(postings, None, docs, partial(forward_loops.add_postings, postings, docs.start, rows, ends), pace)


def _visit_postings(
    postings: Postings, terms: range | None, docs: range, visit: Callable[[np.ndarray, int, range], None], pace: Pace
) -> None:
    """Call `visit(some_terms, block_docs, some_docs)` on all cores, so that each posting of `docs` is in one call.

    Calls that run at the same time have different documents. Long lists are read a block of documents at a time.
    Short ones would be visited for many blocks in which they have nothing, so each core reads them once.
    """
    lengths = postings.sizes()
    chosen = np.arange(len(lengths)) if terms is None else np.arange(terms.start, terms.stop)
    is_long = lengths[chosen] > _POSTINGS_PER_VISIT * (postings.doc_count // pace.block_docs)
    long, short = chosen[is_long], chosen[~is_long]
    steps = len(postings) * len(docs) // max(1, postings.doc_count)
    cores = max(1, min(core_count(), steps // pace.fewest_task_steps))
    parts = split_range(docs, round_up(ceil_div(steps, pace.task_steps), cores))
    parallel_map(partial(visit, long, pace.block_docs), parts)
    for start, stop in balanced_ranges(starts_of(lengths[short] + cores), cores * pace.task_steps // _SHORT_LIST_COST):
        parallel_map(partial(visit, short[start:stop], len(docs)), split_range(docs, cores))
