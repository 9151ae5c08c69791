"""For each kind of search, how Pyserini and brute force answer the queries that our pipeline does."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from .._analysis.queries import WHITESPACE, java_analyzer, recorded_recipe
from .._encoders.tokens import TokenCounter
from .._index.index import Index
from .._java.bridge import import_pyserini, java_class
from .._query.batch import Vector
from .._query.similarity import Bm25
from .._search.feedback.methods import Rm3
from .._search.hits import Hit
from .._search.options import SearchOptions
from .._search.text_model import query_counts
from .._util.errors import InputError
from .._util.machine import core_count
from .brute_force import brute_force, counted_terms, text_brute_force

LUCENE_MAX_TERMS = 1024

Query = str | Vector
Queries = dict[str, Query]
Answers = Mapping[str, list[Any]]  # our hits or Pyserini's, by qid
Search = Callable[[Queries], Answers]


class ImpactReferences:
    """A query is a vector, or text with each token repeated as often as its weight."""

    def __init__(self, index: Index, options: SearchOptions) -> None:
        self._index, self._min_idf, self._encoder = index, options.min_idf_on(index), TokenCounter()

    def brute_force(self, query: Query, k: int) -> list[Hit]:
        return brute_force(self._index, self._encoder.encode(query), k, self._min_idf)

    def suits_pyserini(self, query: Query) -> bool:
        weights = counted_terms(self._index, self._encoder.encode(query), self._min_idf).values()
        return len(weights) <= LUCENE_MAX_TERMS and all(weight == int(weight) for weight in weights)

    def pyserini(self, lucene: Path, k: int) -> Search:
        searcher = import_pyserini("search.lucene").LuceneImpactSearcher(str(lucene), None, self._min_idf)
        count_tokens, k = searcher.query_encoder.encode, min(k, searcher.num_docs)

        def encode(query: Query) -> Vector:
            """A query's weights as Python floats: Pyserini takes no dict as a query, and no NumPy number."""
            return count_tokens(query) if isinstance(query, str) else {term: float(query[term]) for term in query}

        searcher.query_encoder = SimpleNamespace(encode=encode)
        return lambda queries: searcher.batch_search(list(queries.values()), list(queries), k, core_count())


class TextReferences:
    """Pyserini makes its own analyzer from the language and the file of stop words. By default it gets the index's."""

    def __init__(self, index: Index, options: SearchOptions, language: str | None, stopwords: Path | None) -> None:
        self._index, self._options, self._stopwords = index, options, stopwords
        self._language = language

    def brute_force(self, query: Query, k: int) -> list[Hit]:
        if self._options.feedback:
            raise InputError("Brute force has no feedback, and Pyserini cannot answer. Leave out --rm3 and --rocchio.")
        return text_brute_force(self._index, self._counts(query), k, self._options)

    def suits_pyserini(self, query: Query) -> bool:
        field_count = max(1, len(self._options.fields or ()))
        return isinstance(query, str) and len(self._counts(query)) * field_count <= LUCENE_MAX_TERMS

    def pyserini(self, lucene: Path, k: int) -> Search:
        searcher = import_pyserini("search.lucene").LuceneSearcher(str(lucene))
        try:
            self._set_up(searcher)
        except TypeError as error:
            raise InputError(f"Pyserini says of {lucene}: {error} Index it with --storeDocvectors.") from error
        generator, k = None, min(k, searcher.num_docs)
        if side := self._options.query_side:
            make_generator = java_class("io.anserini.search.query.QuerySideBm25QueryGenerator")
            generator = make_generator(side.k1, side.b, searcher.index_reader.reader)
        options = (k, core_count(), generator, self._options.fields or {})
        return lambda queries: searcher.batch_search(list(queries.values()), list(queries), *options)

    def _counts(self, query: Query) -> Vector:
        return query_counts(self._index, self._options.analyzer, [query])[0]

    def _set_up(self, searcher: Any) -> None:
        """Call Pyserini's setters in the order of its search command."""
        options = self._options
        if self._language:
            searcher.set_language(self._language)
        else:
            searcher.set_analyzer(java_analyzer(recorded_recipe(self._index.method)))
        if isinstance(options.similarity, Bm25):
            searcher.set_bm25(options.similarity.k1, options.similarity.b)
        else:
            searcher.set_qld()
        if options.feedback and options.feedback.is_rm3_set:
            searcher.set_rm3()
        if options.feedback and not isinstance(options.feedback.method, Rm3):
            searcher.set_rocchio(**asdict(options.feedback.method))
        if path := self._stopwords:
            english = java_class("io.anserini.analysis.DefaultEnglishAnalyzer")
            searcher.set_analyzer(english.fromArguments("porter", False, str(path)))
        elif options.analyzer == WHITESPACE:
            searcher.set_analyzer(java_class("org.apache.lucene.analysis.core.WhitespaceAnalyzer")())


References = ImpactReferences | TextReferences
