"""Anserini's rules for the queries of a text search: from their text to the weights that Lucene scores with."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from itertools import repeat, starmap
from typing import Any

import numpy as np

from .._analysis.queries import recorded_recipe, term_counts
from .._index.fields import CONTENTS, Field
from .._index.index import Index
from .._query.batch import (
    WEIGHT_LIMIT,
    QueryBatch,
    UnweighedBatch,
    Vector,
    bad_weight,
    check_term_counts,
    join_batches,
    join_terms,
)
from .._query.boolean import Query, Term, clauses_of
from .._query.filters import DocSet, within_both
from .._query.similarity import Similarity
from .._query.vectors import flatten_vectors
from .._query.vectors_loops import keep_terms
from .._util.arguments import Coefficient, checked_float
from .._util.arrays import distinct, starts_of
from .._util.errors import FirstWarnings, InputError, Unsupported
from .feedback.expansion import Expansion
from .feedback.methods import Rocchio
from .options import SearchOptions

_log = logging.getLogger(__name__)

_FIRST_PASS_WITH_RM3 = 50  # hits, whatever k is

Boosts = Mapping[Field, np.float32]  # the fields to search


class TextModel:
    def __init__(self, index: Index, warn: FirstWarnings | None = None) -> None:
        self.index, self.warn = index, warn or FirstWarnings(_log)
        self._contents_only = self._boosts({CONTENTS: 1})

    def check(self, queries: Sequence[Any], options: SearchOptions) -> None:
        """Any text can be searched."""

    def encode(self, queries: Iterable[Any], options: SearchOptions) -> Sequence[Any]:
        """The queries as they are. Analysis waits for `prepare`, so that calls that share a batch share it too."""
        return list(queries)

    def prepare(self, queries: Sequence[Any], options: SearchOptions) -> tuple[UnweighedBatch, Expansion | None]:
        """The batch of some queries, and how feedback expands it."""
        if any(map(isinstance, queries, repeat(Query))):
            return self._prepare_built(queries, options), None
        weigh = partial(self._weigh, options, self._boosts(options.fields) if options.fields else self._contents_only)
        if (feedback := options.feedback) is None:
            return UnweighedBatch(queries, lambda some: weigh(query_counts(self.index, options.analyzer, some))), None
        vectors = originals = query_counts(self.index, options.analyzer, queries)
        if isinstance(feedback.method, Rocchio) and feedback.analyzer is not options.analyzer:
            originals = query_counts(self.index, feedback.analyzer, queries)
        depth = _FIRST_PASS_WITH_RM3 if feedback.is_rm3_set else None
        return UnweighedBatch(vectors, weigh), Expansion(feedback.method, None, originals, depth)

    def _boosts(self, fields: Mapping[str, float | str]) -> Boosts:
        """From Pyserini's argument `fields`, the index's fields that it names, with their boosts."""
        if not isinstance(fields, Mapping):
            raise InputError(f"`fields` must be a dict such as {{'contents': 1, 'title': 0.5}}, not {fields!r}.")
        for name in fields:
            self._field(name)
        boosts = {name: checked_float(f"The boost of the field {name!r}", fields[name], Coefficient) for name in fields}
        return {field: np.float32(boosts[name]) for name, field in self.index.fields.items() if name in boosts}

    def _field(self, name: str) -> Field | None:
        if name == "id":
            raise InputError("The field `id` cannot be searched. Look a docid up with `searcher.doc`.")
        if name not in (known := self.index.fields):
            self.warn(name, f"The field {name!r} matches nothing: the index has terms only in {', '.join(known)}.")
        return known.get(name)

    def _weigh(self, options: SearchOptions, boosts: Boosts, vectors: Sequence[Vector]) -> QueryBatch:
        """The batch of each vector's terms, in each of the fields that has them."""
        index, similarity = self.index, options.similarity
        lengths, in_contents, counts = flatten_vectors(vectors, index.contents)
        if not (counts.min(initial=0) >= 0 and counts.max(initial=0) < WEIGHT_LIMIT):
            invalid = np.argmin((counts >= 0) & (counts < WEIGHT_LIMIT))
            raise bad_weight([term for vector in vectors for term in vector][invalid], counts[invalid])
        if options.query_side:
            doc_freqs, owners = np.zeros(len(counts), np.int32), np.repeat(np.arange(len(vectors)), lengths)
            doc_freqs[in_contents >= 0] = index.doc_freqs[in_contents[in_contents >= 0]]
            sizes = np.bincount(owners, counts).astype(np.float32)[owners]
            counts = options.query_side.on_queries(index.contents, counts.astype(np.float32), doc_freqs, sizes)
            counts = counts.astype(float)

        def in_field(field: Field, boost: np.float32) -> QueryBatch:
            ids = in_contents if field is index.contents else flatten_vectors(vectors, field)[1]
            starts, terms, term_boosts, _, _ = keep_terms(lengths, ids, counts, (ids >= 0).view(np.uint8), math.inf)
            weights = similarity.term_weights(field, boost * term_boosts, index.doc_freqs[terms])
            clauses = None if boost == 1 else np.full(len(terms), field.number, np.int32)  # as Lucene merges them
            return QueryBatch(starts, terms, weights, None, similarity, clauses)

        batch = join_terms(list(starmap(in_field, boosts.items())), len(vectors), similarity)
        check_term_counts(batch.starts)
        return batch

    def _prepare_built(self, queries: Sequence[Any], options: SearchOptions) -> UnweighedBatch:
        """`prepare` where some of the queries come from `querybuilder`."""
        if options.feedback or options.fields or options.query_side:
            raise Unsupported(
                "A query from querybuilder cannot be searched with feedback, `fields` or query-side BM25. "
                "Give its text, or search it without those."
            )

        def weigh(query: Any) -> QueryBatch:
            if isinstance(query, Query):
                return self._weigh_built(query, options.similarity)
            return self.prepare([query], options)[0].whole()

        return UnweighedBatch(queries, lambda some: join_batches(list(map(weigh, some))))

    def _weigh_built(self, query: Query, similarity: Similarity) -> QueryBatch:
        """The batch of one query. Its required and excluded terms become its filter."""
        index, (must, should, required, excluded) = self.index, clauses_of(query)
        kept = [
            (term_id, similarity.term_weights(field, np.array(boost, np.float32), index.doc_freqs[term_id]), clause)
            for clause, boosts in enumerate((must, should))
            for term, boost in boosts.items()
            if (field := self._field(term.field)) and (term_id := field.term_id(term.text)) is not None
        ]
        terms, weights, clauses = np.array(kept, np.float64).reshape(-1, 3).T
        check_term_counts(starts := starts_of([len(kept)]))
        doc_sets = [DocSet(docs, True) for docs in sorted(map(self._docs_with, required), key=len)]
        if excluded:
            doc_sets.append(DocSet(distinct(np.concatenate(list(map(self._docs_with, excluded)))), False))
        return QueryBatch(
            starts,
            terms.astype(np.int32),
            weights.astype(np.float32),
            [reduce(within_both, doc_sets)] if doc_sets else None,
            similarity,
            clauses.astype(np.int32) if must and should else None,
            repeats_terms=not must.keys().isdisjoint(should),
        )

    def _docs_with(self, term: Term) -> np.ndarray:
        term_id = field.term_id(term.text) if (field := self._field(term.field)) else None
        return np.empty(0, np.int32) if term_id is None else self.index.postings.of_term(term_id)[0]


def query_counts(index: Index, analyzer: Any, queries: Sequence[Any]) -> list[Vector]:
    """Each query's count of each term. With no analyzer, text gets the one that the index was made with."""
    return term_counts(recorded_recipe(index.method) if analyzer is None else analyzer, queries)
