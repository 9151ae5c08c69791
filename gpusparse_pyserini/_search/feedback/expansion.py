"""The first pass of feedback: from a batch of queries to the batch that the second pass searches with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..._analysis.queries import analyzed
from ..._index.index import Index
from ..._index.segments.forward import DocumentRows
from ..._query.batch import QueryBatch, Vector, join_batches
from ..._query.keys import NO_HIT, key_doc, key_score
from ..._query.vectors import flatten_vectors
from ..._util.arrays import distinct, even_ranges, starts_of
from ..._util.threads import parallel_map
from .methods import Hits, Rm3, Rocchio
from .vectors import Documents, FeedbackTerms, Vectors

Search = Callable[[QueryBatch, int], Iterable[np.ndarray]]  # given a batch and k, it yields the keys in parts
Rows = Callable[[np.ndarray], DocumentRows]  # `Engine.rows`


class Expansion(NamedTuple):
    """How the queries of one batch are expanded."""

    method: Rm3 | Rocchio
    analyzer: Any = None  # a Lucene analyzer for the terms of the original queries
    # The queries with the terms that the index lacks, if those count towards a query's length.
    whole_vectors: Sequence[Vector] | None = None
    depth: int | None = None  # of the first pass, if it is not k


class Expander:
    """Expands queries on one index."""

    def __init__(self, index: Index, only_alphanumeric: bool, hits_per_task: int) -> None:
        self._index, self._hits_per_task = index, hits_per_task
        self._terms = FeedbackTerms(index, only_alphanumeric)

    def expand(self, batch: QueryBatch, k: int, expansion: Expansion, search: Search, rows: Rows) -> QueryBatch:
        """The batch's expanded queries, with the same filters and similarity."""
        if not len(batch):
            return batch
        method = expansion.method
        top, bottom, documents = self._first_pass(batch, k, expansion, search, rows)
        originals = self._originals(batch, expansion)

        def expand_part(part: tuple[int, int]) -> QueryBatch:
            queries = self._normalized(originals.slice(*part), method.query_norm)
            vectors = method.expand(queries, top.slice(*part), bottom.slice(*part), documents)
            return QueryBatch(vectors.starts, self._terms.by_rank.take(vectors.terms), vectors.values)

        parts = even_ranges(len(batch), (len(top.docs) + len(bottom.docs)) // self._hits_per_task)
        expanded = replace(join_batches(parallel_map(expand_part, parts)), filters=batch.filters)
        if method.debug:
            for before, after in zip(self._as_dicts(batch), self._as_dicts(expanded), strict=True):
                print(f"Original query: {before}\nExpanded query: {after}")
        if (similarity := batch.similarity) is None:
            return expanded
        # For text, the expanded weights are boosts of terms in `contents`.
        weights = similarity.term_weights(self._index.contents, expanded.weights, self._index.doc_freqs[expanded.terms])
        return replace(expanded, weights=weights, similarity=similarity)

    def terms(self, query: QueryBatch, k: int, expansion: Expansion, search: Search, rows: Rows) -> dict[str, float]:
        """One query's expanded terms, largest weight first, with those of its own that the index lacks."""
        [vector], original = expansion.whole_vectors or (), self._originals(query, expansion)
        names, rank_count = list(vector), len(self._terms.ranks)
        ranks = np.where(original.terms >= 0, self._terms.ranks[original.terms], rank_count + np.arange(len(names)))
        normalized = Vectors(original.starts, ranks.astype(np.int32), original.weights).normalized(
            expansion.method.query_norm
        )
        expanded = expansion.method.expand(normalized, *self._first_pass(query, k, expansion, search, rows))
        weights = {
            self._index.terms[self._terms.by_rank[rank]] if rank < rank_count else names[rank - rank_count]: weight
            for rank, weight in zip(expanded.terms.tolist(), expanded.values.tolist(), strict=True)
        }
        return dict(sorted(weights.items(), key=lambda item: -item[1]))

    def _first_pass(
        self, batch: QueryBatch, k: int, expansion: Expansion, search: Search, rows: Rows
    ) -> tuple[Hits, Hits, Documents]:
        """Each query's first and last hits, and their documents."""
        method, k = expansion.method, min(expansion.depth or k, self._index.num_docs)
        depth = max(1, k if method.bottom_docs else min(k, method.top_docs))
        ends = [_first_and_last(keys, method) for keys in search(batch, depth)]
        top, bottom = (self._hits(np.concatenate(keys)) for keys in zip(*ends, strict=True))
        docs = distinct(np.concatenate([top.docs, bottom.docs]))
        return top, bottom, Documents(docs, rows(docs), self._terms.eligible_ranks)

    def _hits(self, keys: np.ndarray) -> Hits:
        is_hit = keys != NO_HIT
        found = keys[is_hit]
        return Hits(starts_of(is_hit.sum(axis=1)), key_doc(found), key_score(found))

    def _originals(self, batch: QueryBatch, expansion: Expansion) -> QueryBatch:
        """The queries as Anserini's feedback reads them. A term that the index lacks is -1."""
        vectors = expansion.whole_vectors
        if vectors is None and expansion.analyzer is None:
            return batch
        if vectors is None:
            vectors = self._as_dicts(batch)
        if expansion.analyzer is not None:
            vectors = [analyzed(expansion.analyzer, vector) for vector in vectors]
        lengths, terms, weights = flatten_vectors(vectors, self._index.contents)
        return QueryBatch(starts_of(lengths), terms, weights.astype(np.float32))

    def _normalized(self, batch: QueryBatch, power: int) -> Vectors:
        queries = Vectors(batch.starts, self._terms.ranks.take(batch.terms), batch.weights)
        # Anserini reads the query back from repeated tokens, so it never sees a term of weight 0.
        return queries.normalized(power).entries((batch.terms >= 0) & (batch.weights > 0))

    def _as_dicts(self, batch: QueryBatch) -> list[dict[str, float]]:
        terms, weights = self._index.terms.take(batch.terms).tolist(), batch.weights.tolist()
        return [dict(zip(terms[row], weights[row], strict=True)) for row in map(slice, batch.starts, batch.starts[1:])]


def _first_and_last(keys: np.ndarray, method: Rm3 | Rocchio) -> tuple[np.ndarray, np.ndarray]:
    """From [queries, k] keys, each query's first hits, and its last hits from the end. Both are padded with NO_HIT."""
    first = keys[:, : method.top_docs].copy()
    if not method.bottom_docs:
        return first, first[:, :0]
    from_end = np.arange(min(method.bottom_docs, keys.shape[1]))
    places = np.count_nonzero(keys, axis=1)[:, None] - 1 - from_end
    last = np.where(places >= 0, np.take_along_axis(keys, places, axis=1), NO_HIT)
    return first, last
