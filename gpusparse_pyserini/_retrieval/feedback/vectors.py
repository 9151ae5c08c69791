"""A batch of sparse vectors, with the operations and the rounding of Anserini's `FeatureVector`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._util.pairs import pack_pairs, unpack_pairs
from ..._util.ranges import gather_rows, starts_of


@dataclass(frozen=True)
class Vectors:
    """Entry i gives vector rows[i] the float32 values[i] for terms[i]. Rows ascend.

    A term is its rank in Java's string order, which breaks ties between equal values.
    """

    count: int
    rows: np.ndarray
    terms: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, starts: np.ndarray, terms: np.ndarray, values: np.ndarray) -> "Vectors":
        count = len(starts) - 1
        return cls(count, np.repeat(np.arange(count), np.diff(starts)), terms, values)

    def starts(self) -> np.ndarray:
        return starts_of(np.bincount(self.rows, minlength=self.count))

    def entries(self, chosen: np.ndarray) -> "Vectors":
        return Vectors(self.count, self.rows[chosen], self.terms[chosen], self.values[chosen])

    def top(self, size: int) -> "Vectors":
        """Each vector's largest values. Among equal values, its terms must ascend already."""
        # The bits of a float32 that is not negative sort as its value does.
        order = np.argsort(pack_pairs(self.rows, -self.values.view(np.int32)), kind="stable")
        return self.entries(order[np.arange(len(order)) - self.starts()[self.rows] < size])

    def norms(self, power: int) -> np.ndarray:
        """The L1 or L2 norm, in float64, of each entry's vector."""
        sums = np.bincount(self.rows, self.values.astype(np.float64) ** power, self.count)
        return (sums if power == 1 else np.sqrt(sums))[self.rows]

    def normalized(self, power: int) -> "Vectors":
        norms = self.norms(power)
        return self.with_values(self.values / np.where(norms > 0, norms, 1))

    def with_values(self, values: np.ndarray) -> "Vectors":
        return replace(self, values=values.astype(np.float32, copy=False))

    def summed(self, groups: np.ndarray, group_count: int) -> "Vectors":
        """Add vector v into vector groups[v], one after another in float32."""
        pairs, places = np.unique(pack_pairs(groups[self.rows], self.terms), return_inverse=True)
        totals = np.zeros(len(pairs), np.float32)
        np.add.at(totals, places, self.values)
        return Vectors(group_count, *unpack_pairs(pairs), totals)


@dataclass(frozen=True)
class DocumentVectors:
    """Document docs[i] has the terms and weights at starts[i] : starts[i + 1]. Documents and terms ascend."""

    docs: np.ndarray
    starts: np.ndarray
    terms: np.ndarray
    weights: np.ndarray

    def take(self, docs: np.ndarray) -> Vectors:
        starts, entries = gather_rows(self.starts, np.searchsorted(self.docs, docs))
        return Vectors.of(starts, self.terms[entries], self.weights[entries])


def aligned(parts: Sequence[Vectors]) -> list[Vectors]:
    """The same vectors, padded with zeros so that all have entries for the same rows and terms."""
    part_pairs = [pack_pairs(part.rows, part.terms) for part in parts]
    pairs = np.unique(np.concatenate(part_pairs))
    filled = [Vectors(part.count, *unpack_pairs(pairs), np.zeros(len(pairs), np.float32)) for part in parts]
    for full, part, own_pairs in zip(filled, parts, part_pairs, strict=True):
        full.values[np.searchsorted(pairs, own_pairs)] = part.values
    return filled
