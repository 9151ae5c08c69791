"""Sparse vectors with the arithmetic of Anserini's `FeatureVector`, and the vectors of feedback documents."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._index.fields import CONTENTS
from ..._index.index import Index
from ..._index.segments.forward import DocumentRows
from ..._index.strings import StringTable
from ..._util.arrays import starts_of
from . import vectors_loops

ALL = 1 << 31  # more entries than any vector has


class Vectors(NamedTuple):
    """Vector v has the terms and values at `starts[v] : starts[v + 1]`.

    A term is its rank in Java's string order, which breaks ties between equal values.
    """

    starts: np.ndarray  # int64 [vectors + 1]
    terms: np.ndarray  # int32 [entries]
    values: np.ndarray  # float32 [entries]

    def entries(self, is_kept: np.ndarray) -> "Vectors":
        if is_kept.all():
            return self
        kept = np.flatnonzero(is_kept)
        return Vectors(kept.searchsorted(self.starts), self.terms[kept], self.values[kept])

    def spread(self, numbers: np.ndarray) -> np.ndarray:
        """From a number for each vector, that number for each of its entries."""
        return numbers.repeat(self.starts[1:] - self.starts[:-1])

    def top(self, size: int) -> "Vectors":
        """Each vector's largest values, descending, and equal ones by ascending term. None may be negative."""
        return Vectors(*vectors_loops.top(self, min(size, ALL)))

    def norms(self, power: int) -> np.ndarray:
        """The L1 or L2 norm of each vector, added in float64 in the order of its entries."""
        return vectors_loops.norms(self, power)

    def normalized(self, power: int) -> "Vectors":
        norms = self.norms(power)
        return self.with_values(self.values / self.spread(np.where(norms > 0, norms, 1)))

    def with_values(self, values: np.ndarray) -> "Vectors":
        return Vectors(self.starts, self.terms, values.astype(np.float32, copy=False))

    def summed(self, groups: np.ndarray) -> "Vectors":
        """For each g, the sum of the vectors `groups[g] : groups[g + 1]`, added one after another in float32."""
        return Vectors(*vectors_loops.add_up(Vectors(self.starts[groups], self.terms, self.values)))


def aligned(parts: Sequence[Vectors]) -> list[Vectors]:
    """The same vectors, padded with zeros so that all parts have the same terms, which ascend."""
    starts, terms, values = vectors_loops.align(parts)
    return [Vectors(starts, terms, own) for own in values]


_SHORTEST_TERM, _LONGEST_TERM = 2, 20
_COMMONEST_TERM = np.float32(0.1)  # as a share of the documents


class FeedbackTerms:
    """The terms that Anserini lets into a feedback document's vector, and their order in Java."""

    def __init__(self, index: Index, only_alphanumeric: bool) -> None:
        table = index.terms.whole()
        text, starts = table.text, table.starts

        def count_bytes(chosen: np.ndarray) -> np.ndarray:
            return np.diff(starts_of(chosen)[starts])

        def is_rare(doc_freqs: np.ndarray) -> np.ndarray:
            return doc_freqs.astype(np.float32) / np.float32(max(1, index.num_live_docs)) <= _COMMONEST_TERM

        lengths = count_bytes(text & 0xC0 != 0x80) + count_bytes(text >= 0xF0)  # in UTF-16 units
        eligible, terms = np.zeros(len(table), bool), index.terms_of(CONTENTS)
        eligible[terms] = index.postings.by_doc_freq(terms, is_rare)
        eligible &= (lengths >= _SHORTEST_TERM) & (lengths <= _LONGEST_TERM)
        if only_alphanumeric:
            eligible &= count_bytes(~np.isin(text, list(b"abcdefghijklmnopqrstuvwxyz0123456789"))) == 0

        # UTF-16 differs from UTF-8 in sorting U+E000 to U+FFFF, whose first bytes are 0xEE and 0xEF, last.
        self.by_rank = StringTable(np.where(text >> 1 == 0xEE >> 1, text | 0xF0, text), starts).byte_order()
        self.ranks = np.append(np.argsort(self.by_rank), -1).astype(np.int32)  # the last is for the term -1
        self.eligible_ranks = np.where(eligible, self.ranks[:-1], -1)


@dataclass(frozen=True)
class Documents:
    """Some documents, whose vectors have only the eligible terms."""

    docs: np.ndarray  # ascending
    rows: DocumentRows  # one for each of `docs`
    eligible_ranks: np.ndarray  # int32 [terms], with -1 for a term that is not eligible

    def whole(self, docs: np.ndarray) -> Vectors:
        """A vector for each of `docs`. Its terms ascend wherever their order could change its norm."""
        return Vectors(*vectors_loops.eligible_entries(self, docs, 0))

    def top(self, docs: np.ndarray, size: int) -> Vectors:
        """`whole(docs).top(size)`, for a size of at least 1, without making the whole vectors."""
        return Vectors(*vectors_loops.eligible_entries(self, docs, min(size, ALL)))
