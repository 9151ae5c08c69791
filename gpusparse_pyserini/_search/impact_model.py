"""Pyserini's rules for the queries of an impact search: how they are encoded, which terms count, and their weights.

A document's score is float32(the float64 sum of `posting_score` over the terms that it shares with the query).
"""

import logging
import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._analysis.queries import analyzed
from .._encoders.base import DocumentEncoder, encode_queries, has_our_method, vocabulary_of
from .._encoders.tokens import TokenCounter, refuse_plain_text
from .._index.index import Index, idf
from .._index.strings import StringTable
from .._query.batch import (
    WEIGHT_LIMIT,
    EncoderWeights,
    QueryBatch,
    UnweighedBatch,
    Vector,
    bad_weight,
    check_term_counts,
)
from .._query.vectors import Columns, QueryMatrix, are_matrix_rows, flatten_vectors
from .._query.vectors_loops import DROPPED, KEPT, UNKNOWN, keep_terms
from .._util.arrays import LazyArray
from .._util.errors import FirstWarnings, InputError
from .feedback.expansion import Expansion
from .options import SearchOptions
from .slim import encode_for_reranking

_log = logging.getLogger(__name__)


class ImpactModel:
    def __init__(self, index: Index, warn: FirstWarnings | None = None) -> None:
        self.index, self.warn = index, warn or FirstWarnings(_log)
        self._columns: Columns | None = None
        self._verdicts: tuple[float, LazyArray] | None = None  # for the last `min_idf`

    def check(self, queries: Sequence[Any], options: SearchOptions) -> None:
        """Raise an error if one caller's queries are plain text, and have no model to encode them."""
        if not options.is_pretokenized:
            refuse_plain_text(options.encoder, queries, self.index.method.model)

    def encode(self, queries: Iterable[Any], options: SearchOptions) -> Sequence[Any]:
        """Each query's term weights."""
        if (encoder := options.encoder) is None:
            return queries if isinstance(queries, (list, QueryMatrix)) else list(queries)
        are_dicts = type(queries) is list and {*map(type, queries)} == {dict}
        if are_dicts and type(encoder) is TokenCounter and not vars(encoder):
            return list(queries)  # at once, since threads that share a batch get here one at a time
        if options.reranker and not has_our_method(encoder, "encode"):
            return encode_for_reranking(encoder, queries)
        if are_matrix_rows(queries) and has_our_method(encoder, "encode"):  # an encoder of the user's may take them
            self._columns = self._columns or Columns(self._tokens_of_columns(options), self.index.contents)
            return QueryMatrix.of(queries, self._columns)
        self.check(queries := list(queries), options)
        return encode_queries(encoder, queries)

    def prepare(self, vectors: Sequence[Vector], options: SearchOptions) -> tuple[UnweighedBatch, Expansion | None]:
        """The batch of some encoded queries, and how feedback expands it."""
        batch = UnweighedBatch(vectors, lambda some: self.weigh(some, options))
        if (feedback := options.feedback) is None:
            return batch, None
        return batch, Expansion(feedback.method, feedback.analyzer, vectors if options.follows_anserini else None)

    def weigh(self, vectors: Sequence[Vector], options: SearchOptions) -> QueryBatch:
        """The batch of each vector's terms that the index has, with an idf above `min_idf`."""
        index, min_idf = self.index, -math.inf if options.follows_anserini else options.min_idf_on(self.index)
        if options.follows_anserini and options.analyzer is not None:
            vectors = [analyzed(options.analyzer, vector) for vector in vectors]
        lengths, terms, weights = flatten_vectors(vectors, index.contents)
        if type(vectors) is not QueryMatrix and not options.fractional_weights:
            weights = self._truncated(vectors, lengths, weights, options.fractional_weights is not None)
        if (known := self._verdicts) is None or known[0] != min_idf:
            known = self._verdicts = min_idf, LazyArray(len(index.terms) + 1, np.uint8, partial(_judge, index, min_idf))
        verdicts = known[1][terms]
        starts, kept_terms, kept_weights, invalid, foreign = keep_terms(lengths, terms, weights, verdicts, WEIGHT_LIMIT)
        if invalid >= 0:
            raise bad_weight(index.terms[terms[invalid]], weights[invalid])
        check_term_counts(starts)
        if foreign >= 0:
            own = zip(vectors[foreign], verdicts[lengths[:foreign].sum() :], strict=False)
            example = next(term for term, verdict in own if verdict == UNKNOWN)
            self.warn(
                "vocabulary",
                f"Most of a query's weight is on terms that the index lacks, such as {example!r}. If many queries "
                "are like this, check that they are encoded with the model that encoded the documents.",
            )
        return QueryBatch(starts, kept_terms, kept_weights)

    def _truncated(self, vectors: Sequence[Vector], lengths: np.ndarray, weights: np.ndarray, all_: bool) -> np.ndarray:
        """Truncate all weights, or only those that Pyserini would."""
        if all_:
            return np.trunc(weights)
        if EncoderWeights not in map(type, vectors) or not self.index.stands_for_lucene:
            return weights
        is_encoders = np.repeat([type(vector) is EncoderWeights for vector in vectors], lengths)
        whole = np.where(is_encoders, np.trunc(weights), weights)
        if not np.array_equal(whole, weights):
            self.warn(
                "fractions",
                "An encoder's fractional weights are truncated, as in Pyserini (2.7 acts as 2). To score them as "
                "they are, pass fractional_weights=True or --fractional-weights.",
            )
        return whole

    def _tokens_of_columns(self, options: SearchOptions) -> StringTable:
        for tokens in (options.vocabulary, self.index.columns):
            if tokens is not None:
                return tokens
        if (own := tokens_of(options.encoder)) is not None:
            return StringTable.of(own)
        raise InputError(
            "The index does not know the token of each column of these queries. "
            "Give the searcher `vocabulary=model.tokenizer.get_vocab()`."
        )


def _judge(index: Index, min_idf: float, terms: np.ndarray) -> np.ndarray:
    """What becomes of each term in a query. One that only deleted documents have is as unknown as -1."""

    def verdicts(doc_freqs: np.ndarray) -> np.ndarray:
        return np.where(doc_freqs > 0, np.where(idf(index.num_live_docs, doc_freqs) > min_idf, KEPT, DROPPED), UNKNOWN)

    return np.where(terms >= 0, index.postings.by_doc_freq(terms, verdicts), UNKNOWN)


def tokens_of(encoder: Any) -> list[str] | None:
    """The token of each column of a model's output, if the encoder has a Hugging Face tokenizer, as Pyserini's do."""
    tokenizer = getattr(encoder, "tokenizer", None)
    return list(map(str, vocabulary_of(tokenizer))) if hasattr(tokenizer, "convert_ids_to_tokens") else None


def check_encoder(encoder: Any, index: Index) -> None:
    """Raise an error if the encoder is a model, and the index's documents were encoded by another."""
    if index.method.model and isinstance(encoder, DocumentEncoder):
        index.method.model.check_is_same(encoder.fingerprint(), index)
