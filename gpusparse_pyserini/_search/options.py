"""The options of one call. Pyserini's classes fill them from their setters, and commands from their flags."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import msgspec

from .._index.index import Index
from .._index.strings import StringTable
from .._query.similarity import Bm25, Similarity
from .feedback.methods import Rm3, Rocchio
from .filters import Filters
from .slim import SlimReranker


class Feedback(NamedTuple):
    method: Rm3 | Rocchio
    analyzer: Any = None  # the one that was set when the method was. Anserini's Rocchio keeps it
    is_rm3_set: bool = False  # Anserini's text search has a shallower first pass then, even if Rocchio was set later


class SearchOptions(msgspec.Struct, frozen=True, kw_only=True):  # a dataclass takes ten times as long to copy
    """Text search ignores the options of impact search, and the other way round."""

    k: int = 10
    filter: Filters = None
    feedback: Feedback | None = None
    analyzer: Any = None  # a Recipe or a Lucene analyzer. For text, None is the index's own

    # Text search.
    similarity: Similarity = Bm25()
    fields: Mapping[str, float] | None = None  # each with its boost. None is `contents`
    query_side: Bm25 | None = None  # replaces a term's count by its BM25 score in the query

    # Impact search.
    encoder: Any = None  # None if the queries are vectors already
    is_pretokenized: bool = False  # the user says that text queries are the model's tokens
    vocabulary: StringTable | None = None  # the token of each column, for queries in a matrix
    min_idf: float | None = None  # None is the index's default
    fractional_weights: bool | None = None  # None truncates a weight only where Pyserini would
    # The rules of Anserini's own impact search, which Pyserini uses for ONNX encoders: the analyzer acts on the
    # query's terms, `min_idf` drops none, and those that the index lacks count towards its length in feedback.
    follows_anserini: bool = False
    reranker: SlimReranker | None = None

    replace: ClassVar[Any] = msgspec.Struct.__replace__  # a copy with some changes

    def min_idf_on(self, index: Index) -> float:
        return index.default_min_idf if self.min_idf is None else self.min_idf

    @property
    def bm25(self) -> Bm25:
        """The call's k1 and b, or the defaults if it has another similarity."""
        return self.similarity if isinstance(self.similarity, Bm25) else Bm25()
