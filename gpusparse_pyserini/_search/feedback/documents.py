"""The vectors of feedback documents, from their rows."""

from dataclasses import dataclass

import numpy as np

from ..._index.forward import DocumentRows
from ..._index.index import Index
from ..._index.strings import StringTable
from ..._util.arrays import starts_of
from .documents_loops import eligible_entries
from .vectors import ALL, Vectors

_SHORTEST_TERM, _LONGEST_TERM = 2, 20
_COMMONEST_TERM = np.float32(0.1)  # as a share of the documents


class FeedbackTerms:
    """The terms that Anserini lets into a feedback document's vector, and their order in Java."""

    def __init__(self, index: Index, only_alphanumeric: bool) -> None:
        self._index = index
        text, starts = index.terms.text, index.terms.starts

        def count_bytes(chosen: np.ndarray) -> np.ndarray:
            return np.diff(starts_of(chosen)[starts])

        lengths = count_bytes(text & 0xC0 != 0x80) + count_bytes(text >= 0xF0)  # in UTF-16 units
        shares = index.doc_freqs.astype(np.float32) / np.float32(max(1, index.num_live_docs))
        eligible = (lengths >= _SHORTEST_TERM) & (lengths <= _LONGEST_TERM) & (shares <= _COMMONEST_TERM)
        eligible[len(index.contents.terms) :] = False  # other fields
        if only_alphanumeric:
            eligible &= count_bytes(~np.isin(text, list(b"abcdefghijklmnopqrstuvwxyz0123456789"))) == 0

        # UTF-16 differs from UTF-8 in sorting U+E000 to U+FFFF, whose first bytes are 0xEE and 0xEF, last.
        self.by_rank = StringTable(np.where(text >> 1 == 0xEE >> 1, text | 0xF0, text), starts).byte_order()
        self.ranks = np.argsort(self.by_rank).astype(np.int32)
        self.eligible_ranks = np.where(eligible, self.ranks, -1)


@dataclass(frozen=True)
class Documents:
    """Some documents, whose vectors have only the eligible terms."""

    docs: np.ndarray  # ascending
    rows: DocumentRows  # one for each of `docs`
    eligible_ranks: np.ndarray  # int32 [terms], with -1 for a term that is not eligible

    def whole(self, docs: np.ndarray) -> Vectors:
        """A vector for each of `docs`. Its terms ascend wherever their order could change its norm."""
        return Vectors(*eligible_entries(self, docs, 0))

    def top(self, docs: np.ndarray, size: int) -> Vectors:
        """`whole(docs).top(size)`, for a size of at least 1, without making the whole vectors."""
        return Vectors(*eligible_entries(self, docs, min(size, ALL)))
