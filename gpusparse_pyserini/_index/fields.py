"""The fields of an index. Each has a range of the term ids, and in a text index the statistics that BM25 needs."""

from dataclasses import dataclass
from functools import cached_property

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


@dataclass(frozen=True, eq=False)
class Field:
    """A field's term i has the id `first_term + i`. As in Lucene, the counts include deleted documents."""

    name: str
    number: int
    first_term: int
    terms: StringTable
    doc_count: int = 0  # the documents that have a term in this field
    token_count: int = 0

    @cached_property
    def term_ids(self) -> dict[str, int]:
        """Each term's place in `terms`."""
        return dict(zip(self.terms.tolist(), range(len(self.terms)), strict=True))

    def term_id(self, term: str) -> int | None:
        place = int(self.terms.rows_of(StringTable.of([term]))[0])
        return None if place < 0 else self.first_term + place


def split_into_fields(terms: StringTable, names: list[str], statistics: np.ndarray) -> dict[str, Field]:
    """An index's fields by name. If `names` is empty, the only field is `contents`, and its counts are 0."""
    fields, first = {CONTENTS: Field(CONTENTS, 0, 0, terms)}, 0
    for number, (term_count, doc_count, token_count) in enumerate(statistics.reshape(-1, 3).tolist()):
        own_terms = terms.slice(first, first + term_count)
        fields[names[number]] = Field(names[number], number, first, own_terms, doc_count, token_count)
        first += term_count
    return fields
