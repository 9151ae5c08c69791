"""For each kind of search, how a searcher of ours, Pyserini and brute force answer the same queries."""

from collections.abc import Callable, Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .._analysis.queries import recorded_recipe, term_counts
from .._index.index import Index
from .._java.bridge import import_pyserini, java_class
from .._pyserini.impact import GpuImpactSearcher
from .._pyserini.lucene import GpuLuceneSearcher
from .._query.batch import Vector
from .._search.hits import Hit
from .._util.errors import InputError
from .._util.machine import core_count
from .brute_force import brute_force, counted_terms, text_brute_force
from .text_settings import TextSettings

LUCENE_MAX_TERMS = 1024

Query = str | Vector
Queries = dict[str, Query]
Answers = Mapping[str, list[Any]]  # our hits or Pyserini's, by qid
Search = Callable[[Queries], Answers]


class ImpactSides:
    """Text is pre-encoded."""

    def __init__(self, searcher: GpuImpactSearcher, index: Index) -> None:
        self._searcher, self._index = searcher, index

    def ours(self, queries: Queries, k: int) -> Answers:
        return self._searcher.batch_search(list(queries.values()), list(queries), k)

    def brute_force(self, query: Query, k: int) -> list[Hit]:
        return brute_force(self._index, self._searcher.encode(query), k, self._searcher.min_idf)

    def suits_pyserini(self, query: Query) -> bool:
        weights = counted_terms(self._index, self._searcher.encode(query), self._searcher.min_idf).values()
        return len(weights) <= LUCENE_MAX_TERMS and all(weight == int(weight) for weight in weights)

    def pyserini(self, lucene: Path, k: int) -> Search:
        searcher = import_pyserini("search.lucene").LuceneImpactSearcher(str(lucene), None, self._searcher.min_idf)
        count_tokens, k = searcher.query_encoder.encode, min(k, searcher.num_docs)

        def encode(query: Query) -> Vector:
            """A query's weights as Python floats: Pyserini takes no dict as a query, and no NumPy number."""
            return count_tokens(query) if isinstance(query, str) else {term: float(query[term]) for term in query}

        searcher.query_encoder = SimpleNamespace(encode=encode)
        return lambda queries: searcher.batch_search(list(queries.values()), list(queries), k, core_count())


class TextSides:
    """It sets the searcher up."""

    def __init__(self, searcher: GpuLuceneSearcher, index: Index, settings: TextSettings) -> None:
        self._searcher, self._index, self._settings = searcher, index, settings
        self._recipe = settings.recipe() or recorded_recipe(settings.language)
        settings.apply(searcher, self._recipe)

    def ours(self, queries: Queries, k: int) -> Answers:
        generator, fields = self._settings.query_side, self._settings.fields
        return self._searcher.batch_search(list(queries.values()), list(queries), k, 1, generator, fields)

    def brute_force(self, query: Query, k: int) -> list[Hit]:
        if self._settings.feedback:
            raise InputError("Brute force has no feedback, and Pyserini cannot answer. Leave out --rm3 and --rocchio.")
        return text_brute_force(self._index, self._counts(query), k, self._settings)

    def suits_pyserini(self, query: Query) -> bool:
        field_count = max(1, len(self._settings.fields))
        return isinstance(query, str) and len(self._counts(query)) * field_count <= LUCENE_MAX_TERMS

    def pyserini(self, lucene: Path, k: int) -> Search:
        searcher, settings = import_pyserini("search.lucene").LuceneSearcher(str(lucene)), self._settings
        try:
            settings.apply(searcher, self._pyserinis_analyzer())
        except TypeError as error:
            raise InputError(f"Pyserini says of {lucene}: {error} Index it with --storeDocvectors.") from error
        generator, k = None, min(k, searcher.num_docs)
        if side := settings.query_side:
            make_generator = java_class("io.anserini.search.query.QuerySideBm25QueryGenerator")
            generator = make_generator(side.k1, side.b, searcher.index_reader.reader)
        options = (k, core_count(), generator, settings.fields)
        return lambda queries: searcher.batch_search(list(queries.values()), list(queries), *options)

    def _counts(self, query: Query) -> Vector:
        return term_counts(self._recipe, [query])[0]

    def _pyserinis_analyzer(self) -> Any:
        if path := self._settings.stopwords:
            return java_class("io.anserini.analysis.DefaultEnglishAnalyzer").fromArguments("porter", False, str(path))
        if self._settings.is_pretokenized:
            return java_class("org.apache.lucene.analysis.core.WhitespaceAnalyzer")()
        return None


Sides = ImpactSides | TextSides
