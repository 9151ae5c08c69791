"""The fields of an index. Each has terms of its own, and the statistics that BM25 needs."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .strings import StringTable

CONTENTS = "contents"  # the first field of every index, and the only one that impact search and feedback read

_CODES = np.arange(256) - 24
# A norm is a document's length in one byte, as Lucene codes it. These are the lengths that the 256 norms stand for:
# exact below 32, and from there 24 plus a number with four significant bits.
CODED_LENGTHS = (24 + np.where(_CODES < 8, _CODES, (_CODES & 7 | 8) << np.maximum(_CODES // 8 - 1, 0))).astype("f4")


def length_codes(lengths: np.ndarray) -> np.ndarray:
    """The uint8 norm of each length, which rounds the length down."""
    return (CODED_LENGTHS.searchsorted(lengths, "right") - 1).astype(np.uint8)


def document_lengths(norms: np.ndarray, token_counts: np.ndarray) -> np.ndarray:
    """An int64 length for each document: its count of tokens if that has its norm, and else the norm's own length.

    The two can differ because Lucene's length leaves out tokens at the position of another, such as synonyms.
    """
    return np.where(length_codes(token_counts) == norms, token_counts, CODED_LENGTHS[norms].astype(np.int64))


class TermRange(NamedTuple):
    """The terms of one field in one segment. Term i has the id `first + i`."""

    first: int
    terms: StringTable

    @property
    def ids(self) -> range:
        return range(self.first, self.first + len(self.terms))


@dataclass(frozen=True, eq=False)
class Field:
    """A field of an index. A term that several segments have takes its id from the first of them."""

    name: str
    number: int
    ranges: tuple[TermRange, ...]
    doc_count: int  # the documents that have a term in this field
    token_count: int

    @cached_property
    def term_ids(self) -> dict[str, int]:
        ids: dict[str, int] = {}
        for each in self.ranges:
            ids = dict(zip(each.terms.tolist(), each.ids, strict=True)) | ids
        return ids

    def term_id(self, term: str) -> int | None:
        return None if (found := int(ids_among(self.ranges, StringTable.of([term]))[0])) < 0 else found


def ids_among(ranges: Iterable[TermRange], wanted: StringTable) -> np.ndarray:
    """The int32 id of each wanted term in the first range that has it, or -1."""
    ids = np.full(len(wanted), -1, np.int32)
    for first, terms in ranges if len(wanted) else ():
        rows = terms.rows_of(wanted)
        ids = np.where((ids < 0) & (rows >= 0), rows + np.int32(first), ids)
    return ids
