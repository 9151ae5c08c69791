"""The fields of an index. Each has a range of the term ids, and from Lucene also what BM25 needs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .strings import StringTable

CONTENTS = "contents"  # the first field of every index, and the only one that impact search and feedback read

_CODES = np.arange(256) - 24
# The length that each of Lucene's 256 codes stands for: exact below 32, and then four leading bits of the excess.
CODED_LENGTHS = (24 + np.where(_CODES < 8, _CODES, (_CODES & 7 | 8) << np.maximum(_CODES // 8 - 1, 0))).astype("f4")


def length_codes(lengths: np.ndarray) -> np.ndarray:
    """Lucene's uint8 code for each length, which is rounded down."""
    return (CODED_LENGTHS.searchsorted(lengths, "right") - 1).astype(np.uint8)


def exact_where_possible(codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """An int64 length with each code: the document's count of tokens, unless tokens that share a position part them."""
    return np.where(length_codes(counts) == codes, counts, CODED_LENGTHS[codes].astype(np.int64))


@dataclass(frozen=True, eq=False)
class Field:
    """Its term i has the id `first_term + i`. As in Lucene, its counts include deleted documents."""

    name: str
    number: int
    first_term: int
    terms: StringTable
    doc_count: int = 0  # of the documents with a term in it
    token_count: int = 0

    @cached_property
    def term_ids(self) -> dict[str, int]:
        """Each term's place in `terms`."""
        return dict(zip(self.terms.tolist(), range(len(self.terms)), strict=True))


def split_into_fields(terms: StringTable, names: list[str], statistics: np.ndarray) -> dict[str, Field]:
    """An index's fields by name. One that names none has only `contents`, with no counts."""
    fields, first = {CONTENTS: Field(CONTENTS, 0, 0, terms)}, 0
    for number, (term_count, doc_count, token_count) in enumerate(statistics.reshape(-1, 3).tolist()):
        own_terms = terms.slice(first, first + term_count)
        fields[names[number]] = Field(names[number], number, first, own_terms, doc_count, token_count)
        first += term_count
    return fields
