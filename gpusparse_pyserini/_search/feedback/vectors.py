"""A batch of sparse vectors, with the operations and the rounding of Anserini's `FeatureVector`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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
