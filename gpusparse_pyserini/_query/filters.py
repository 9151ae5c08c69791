"""Filters as engines take them: some of a segment's documents, as a list or as bits."""

from typing import Protocol

import msgspec
import numpy as np

from .._index.part import Part
from .._util.arrays import bits_for, distinct, is_among, within


class Filter(Protocol):
    """A filter for a whole index."""

    def for_part(self, part: Part) -> "DocSet | DocBits":
        """The same filter for one segment, with that segment's own numbers."""


class DocSet(msgspec.Struct, eq=False, weakref=True):  # quick to make, since each query may have its own
    """Documents, in ascending order, that are the only ones allowed or the only ones excluded."""

    docs: np.ndarray
    is_allowed: bool

    def admits(self, docs: np.ndarray) -> np.ndarray:
        return is_among(docs, self.docs) == self.is_allowed

    def for_part(self, part: Part) -> "DocSet":
        # The first segment's numbers are the index's, and engines ignore those past its end.
        return DocSet(within(self.docs, part.docs), self.is_allowed) if part.docs.start else self

    def as_bits(self, count: int) -> np.ndarray:
        bits = bits_for(within(self.docs, range(count)), count)
        return bits if self.is_allowed else ~bits


class DocBits(msgspec.Struct, eq=False, weakref=True):
    """A bit for each document of a segment, lowest first, which is set if the document is allowed."""

    bits: np.ndarray  # uint8

    def as_bits(self, count: int) -> np.ndarray:
        return self.bits[: count // 8 + 1]


class Both(msgspec.Struct, eq=False):
    """A user's filter, and that of a Boolean query's required and excluded terms."""

    users: Filter
    terms: Filter

    def for_part(self, part: Part) -> DocSet | DocBits:
        users, terms = self.users.for_part(part), self.terms.for_part(part)
        if isinstance(users, DocSet) and isinstance(terms, DocSet):
            return within_both(users, terms)
        return DocBits(users.as_bits(len(part.docs)) & terms.as_bits(len(part.docs)))


def within_both(first: DocSet, second: DocSet) -> DocSet:
    """The filter that admits a document if both of these do."""
    if not first.is_allowed and not second.is_allowed:
        return DocSet(distinct(np.concatenate([first.docs, second.docs])), is_allowed=False)
    shortest, other = sorted((first, second), key=lambda each: (not each.is_allowed, len(each.docs)))
    return DocSet(shortest.docs[other.admits(shortest.docs)], is_allowed=True)
