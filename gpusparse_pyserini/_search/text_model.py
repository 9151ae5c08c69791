"""Anserini's rules for the queries of a text search: from counts of terms to the weights that Lucene scores with."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._index.fields import CONTENTS, Field
from .._index.index import Index
from .._query.batch import WEIGHT_LIMIT, QueryBatch, Vector, bad_weight, check_term_counts
from .._query.similarity import Bm25, Similarity, TextScoring
from .._query.vectors import flatten_vectors
from .._util.arguments import Coefficient, checked_float
from .._util.arrays import starts_of
from .._util.errors import FirstWarnings, InputError

_log = logging.getLogger(__name__)

Boosts = Mapping[Field, np.float32]


class Weighing(NamedTuple):
    """How one call weighs its queries."""

    similarity: Similarity
    boosts: Boosts  # the fields to search
    query_side: Bm25 | None = None  # replaces a term's count by its BM25 score in the query


class TextModel:
    """It gives each of its warnings once."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._warn = FirstWarnings(_log)

    def boosts(self, fields: Mapping[str, float | str] | None) -> Boosts:
        """From Pyserini's argument `fields`, the index's fields that it names, with their boosts."""
        fields = fields or {CONTENTS: 1}
        if not isinstance(fields, Mapping):
            raise InputError(f"`fields` must be a dict such as {{'contents': 1, 'title': 0.5}}, not {fields!r}.")
        if "id" in fields:
            raise InputError("The field `id` cannot be searched. Look a docid up with `searcher.doc`.")
        known = self._index.fields
        for name in fields.keys() - known.keys():
            self._warn(name, f"The field {name!r} matches nothing: the index has terms only in {', '.join(known)}.")
        boosts = {name: checked_float(f"The boost of the field {name!r}", fields[name], Coefficient) for name in fields}
        return {field: np.float32(boosts[name]) for name, field in known.items() if name in boosts}

    def weigh(self, vectors: Sequence[Vector], weighing: Weighing) -> QueryBatch:
        """The batch of each vector's terms, in each of the fields that has them."""
        index, similarity = self._index, weighing.similarity
        lengths, in_contents, counts = flatten_vectors(vectors, index.contents)
        owners = np.repeat(np.arange(len(vectors)), lengths)
        if len(invalid := np.flatnonzero(~((counts >= 0) & (counts < WEIGHT_LIMIT)))):
            raise bad_weight([term for vector in vectors for term in vector][invalid[0]], counts[invalid[0]])
        term_boosts = counts.astype(np.float32)
        if weighing.query_side:
            doc_freqs = np.where(in_contents >= 0, index.doc_freqs[in_contents], 0)
            sizes = np.bincount(owners, counts).astype(np.float32)[owners]
            term_boosts = weighing.query_side.on_queries(index.contents, term_boosts, doc_freqs, sizes)

        parts = [(owners[:0], in_contents[:0], term_boosts[:0])]
        for field, boost in weighing.boosts.items():
            places = in_contents if field is index.contents else flatten_vectors(vectors, field)[1]
            known = np.flatnonzero(places >= 0)
            terms = places[known] + field.first_term
            weights = similarity.term_weights(field, boost * term_boosts[known], index.doc_freqs[terms])
            parts.append((owners[known], terms, weights))
        owners, terms, weights = map(np.concatenate, zip(*parts, strict=True))
        order = owners.argsort(kind="stable")  # which keeps a field's terms together
        starts = starts_of(np.bincount(owners, minlength=len(vectors)))
        check_term_counts(starts)
        # Lucene merges the fields of boost 1 into one sum.
        clauses = frozenset(field.number for field, boost in weighing.boosts.items() if boost != 1)
        return QueryBatch(starts, terms[order], weights[order], scoring=TextScoring(similarity, clauses))


def from_boosts(index: Index, boosts: QueryBatch, similarity: Similarity) -> QueryBatch:
    """The batch that searches `contents` with a boost for each term, as the second pass of feedback does."""
    weights = similarity.term_weights(index.contents, boosts.weights, index.doc_freqs[boosts.terms])
    return replace(boosts, weights=weights, scoring=TextScoring(similarity))
