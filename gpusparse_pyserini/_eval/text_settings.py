"""The choices of a text search, and how Pyserini's search command makes them on its searcher."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._analysis.queries import WHITESPACE, Recipe
from .._formats.stopwords import read_stopwords
from .._query.similarity import Bm25

_PLAIN, _EXPANDED = ("", "-slim", "-full"), (".d2q-t5", ".d2q-t5-docvectors")
_TUNED = {
    "msmarco-passage": Bm25(0.82, 0.68),
    "msmarco-v1-passage-d2q-t5": Bm25(2.18, 0.86),
    **{f"msmarco-v1-passage{ending}": Bm25(0.82, 0.68) for ending in _PLAIN},
    **{f"msmarco-v1-passage{ending}": Bm25(2.18, 0.86) for ending in _EXPANDED},
    **{f"msmarco-v1-doc{ending}": Bm25(4.46, 0.82) for ending in _PLAIN},
    **{f"msmarco-v1-doc{ending}": Bm25(4.68, 0.87) for ending in _EXPANDED},
    **{f"msmarco-v1-doc-segmented{ending}": Bm25(2.16, 0.61) for ending in _PLAIN},
    **{f"msmarco-v1-doc-segmented{ending}": Bm25(2.56, 0.59) for ending in _EXPANDED},
}


def tuned_bm25(index_name: str) -> Bm25 | None:
    """The k1 and b that Pyserini's command picks for this --index, if it picks any."""
    return _TUNED.get(index_name)


@dataclass(frozen=True)
class FeedbackSettings:
    """The arguments of `set_rm3` and of `set_rocchio`, or None for a method that is off."""

    rm3: dict[str, Any] | None = None
    rocchio: dict[str, Any] | None = None  # with both, it replaces RM3

    def __bool__(self) -> bool:
        return self.rm3 is not None or self.rocchio is not None

    def apply(self, searcher: Any) -> None:
        if self.rm3 is not None:
            searcher.set_rm3(**self.rm3)
        if self.rocchio is not None:
            searcher.set_rocchio(**self.rocchio)


@dataclass(frozen=True)
class TextSettings:
    bm25: Bm25 | None  # None for query likelihood
    query_side: Bm25 | None
    fields: dict[str, float]
    language: str
    is_pretokenized: bool
    stopwords: Path | None
    feedback: FeedbackSettings

    def recipe(self) -> Recipe | None:
        """The analyzer that replaces the language's, if any does."""
        if self.stopwords:
            return Recipe(stopwords=read_stopwords(self.stopwords))
        return WHITESPACE if self.is_pretokenized else None

    def apply(self, searcher: Any, analyzer: Any) -> None:
        """Set up our `LuceneSearcher` or Pyserini's, where `analyzer` is its form of `recipe()`.

        The order matters: Rocchio keeps the language's analyzer for the query that it expands.
        """
        searcher.set_language(self.language)
        if self.bm25:
            searcher.set_bm25(self.bm25.k1, self.bm25.b)
        else:
            searcher.set_qld()
        self.feedback.apply(searcher)
        if analyzer is not None:
            searcher.set_analyzer(analyzer)
