"""The first pass of feedback: from a batch of queries to the batch that the second pass searches with."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from ..._anserini.bridge import analyzed
from ..._core.batch import QueryBatch
from ..._core.flatten import Vector, flatten_vectors
from ..._core.index import Index
from ..._engines.base import RANK_MASK, key_scores
from ..._util.ranges import even_ranges, starts_of
from ..._util.threads import parallel_map
from .documents import FeedbackTerms
from .methods import Hits, Rm3, Rocchio
from .vectors import Vectors

_QUERIES_PER_TASK = 64


class Feedback:
    def __init__(self, index: Index, method: Rm3 | Rocchio, analyzer: Any, debug: bool) -> None:
        self._index, self._method, self._first_analyzer, self._debug = index, method, analyzer, debug
        self._terms = FeedbackTerms(index, bool(method.filter_terms))

    def expand(
        self,
        batch: QueryBatch,
        k: int,
        search: Callable[[QueryBatch, int], Iterable[np.ndarray]],
        analyzer: Any,
        whole_vectors: Sequence[Vector] | None,
    ) -> QueryBatch:
        """`search` yields the keys of a batch in parts. `whole_vectors` are the queries with the terms that
        the index lacks, if those count towards a query's length, as they do on Pyserini's ONNX path.
        """
        if not len(batch):
            return batch
        method = self._method
        depth = k if method.bottom_docs else max(1, min(k, method.top_docs))
        top_keys, bottom_keys = map(np.concatenate, zip(*map(self._ends, search(batch, depth)), strict=True))
        documents = self._terms.vectors_of(self._hits(np.hstack([top_keys, bottom_keys])).docs)
        if isinstance(method, Rocchio):  # Anserini's keeps the analyzer of the moment when it was set
            analyzer = self._first_analyzer
        originals = self._originals(batch, analyzer, whole_vectors)

        def expand_rows(rows: tuple[int, int]) -> Vectors:
            top, bottom = self._hits(top_keys[slice(*rows)]), self._hits(bottom_keys[slice(*rows)])
            return method.expand(self._normalized(originals.slice(*rows)), top, bottom, documents)

        parts = parallel_map(expand_rows, even_ranges(len(batch), len(batch) // _QUERIES_PER_TASK))
        expanded = QueryBatch(
            starts_of(np.concatenate([np.diff(part.starts()) for part in parts])),
            self._terms.by_rank[np.concatenate([part.terms for part in parts])],
            np.concatenate([part.values for part in parts]),
            batch.filters,
        )
        if self._debug:
            for before, after in zip(self._as_dicts(batch), self._as_dicts(expanded), strict=True):
                print(f"Original query: {before}\nExpanded query: {after}")
        return expanded

    def _ends(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each query's first hits, and its last hits from the end, padded with 0."""
        from_end = np.arange(min(self._method.bottom_docs, keys.shape[1]))
        places = np.count_nonzero(keys, axis=1)[:, None] - 1 - from_end
        last = np.where(places >= 0, np.take_along_axis(keys, places, axis=1), 0)
        return keys[:, : self._method.top_docs].copy(), last

    def _hits(self, keys: np.ndarray) -> Hits:
        queries, found = np.nonzero(keys)[0], keys[keys != 0]
        return Hits(queries, self._index.tie_order[RANK_MASK - (found & RANK_MASK)], key_scores(found))

    def _originals(self, batch: QueryBatch, analyzer: Any, vectors: Sequence[Vector] | None) -> QueryBatch:
        """The queries as Anserini's feedback reads them. A term that the index lacks is -1."""
        if vectors is None and analyzer is None:
            return batch
        if vectors is None:
            vectors = self._as_dicts(batch)
        if analyzer is not None:
            vectors = [analyzed(analyzer, vector) for vector in vectors]
        lengths, terms, weights = flatten_vectors(vectors, self._index)
        return QueryBatch(starts_of(lengths), terms, weights.astype(np.float32))

    def _normalized(self, batch: QueryBatch) -> Vectors:
        queries = Vectors.of(batch.starts, self._terms.ranks[batch.terms], batch.weights)
        # Anserini reads the query back from repeated tokens, so a weight of 0 leaves no trace.
        return queries.normalized(self._method.query_norm).entries((batch.terms >= 0) & (batch.weights > 0))

    def _as_dicts(self, batch: QueryBatch) -> list[dict[str, float]]:
        terms, weights = self._index.terms.take(batch.terms).tolist(), batch.weights.tolist()
        return [dict(zip(terms[row], weights[row], strict=True)) for row in map(slice, batch.starts, batch.starts[1:])]
