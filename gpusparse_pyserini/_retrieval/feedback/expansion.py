"""The first pass of feedback: from a batch of queries to the batch that the second pass searches with."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._anserini.bridge import analyzed
from ..._core.batch import QueryBatch, Vector
from ..._core.flatten import flatten_vectors
from ..._core.index import Index
from ..._core.keys import NO_HIT, key_score, key_tie_rank
from ..._util.ranges import even_ranges, starts_of
from ..._util.threads import parallel_map
from .documents import FeedbackTerms
from .methods import Hits, Rm3, Rocchio
from .vectors import Vectors

_QUERIES_PER_TASK = 64


@dataclass(frozen=True)
class Feedback:
    """How one call expands its queries."""

    method: Rm3 | Rocchio
    debug: bool = False  # print each query before and after
    analyzer: Any = None  # a Lucene analyzer for the terms of the original queries
    # The queries with the terms that the index lacks, if those count towards a query's length.
    whole_vectors: Sequence[Vector] | None = None


class Expander:
    """Expands queries on one index."""

    def __init__(self, index: Index, only_alphanumeric: bool) -> None:
        self._index = index
        self._terms = FeedbackTerms(index, only_alphanumeric)

    def expand(
        self, batch: QueryBatch, k: int, feedback: Feedback, search: Callable[[QueryBatch, int], Iterable[np.ndarray]]
    ) -> QueryBatch:
        """The batch's expanded queries, with the same filters. `search(batch, k)` yields its keys in parts."""
        if not len(batch):
            return batch
        method = feedback.method
        depth = k if method.bottom_docs else max(1, min(k, method.top_docs))
        ends = [_first_and_last(keys, method) for keys in search(batch, depth)]
        top_keys, bottom_keys = map(np.concatenate, zip(*ends, strict=True))
        documents = self._terms.vectors_of(self._hits(np.hstack([top_keys, bottom_keys])).docs)
        originals = self._originals(batch, feedback)

        def expand_rows(rows: tuple[int, int]) -> Vectors:
            top, bottom = self._hits(top_keys[slice(*rows)]), self._hits(bottom_keys[slice(*rows)])
            return method.expand(self._normalized(originals.slice(*rows), method.query_norm), top, bottom, documents)

        parts = parallel_map(expand_rows, even_ranges(len(batch), len(batch) // _QUERIES_PER_TASK))
        expanded = QueryBatch(
            starts_of(np.concatenate([np.diff(part.starts()) for part in parts])),
            self._terms.by_rank[np.concatenate([part.terms for part in parts])],
            np.concatenate([part.values for part in parts]),
            batch.filters,
        )
        if feedback.debug:
            for before, after in zip(self._as_dicts(batch), self._as_dicts(expanded), strict=True):
                print(f"Original query: {before}\nExpanded query: {after}")
        return expanded

    def _hits(self, keys: np.ndarray) -> Hits:
        queries, found = np.nonzero(keys)[0], keys[keys != NO_HIT]
        return Hits(queries, self._index.tie_order[key_tie_rank(found)], key_score(found))

    def _originals(self, batch: QueryBatch, feedback: Feedback) -> QueryBatch:
        """The queries as Anserini's feedback reads them. A term that the index lacks is -1."""
        vectors = feedback.whole_vectors
        if vectors is None and feedback.analyzer is None:
            return batch
        if vectors is None:
            vectors = self._as_dicts(batch)
        if feedback.analyzer is not None:
            vectors = [analyzed(feedback.analyzer, vector) for vector in vectors]
        lengths, terms, weights = flatten_vectors(vectors, self._index)
        return QueryBatch(starts_of(lengths), terms, weights.astype(np.float32))

    def _normalized(self, batch: QueryBatch, power: int) -> Vectors:
        queries = Vectors.of(batch.starts, self._terms.ranks[batch.terms], batch.weights)
        # Anserini reads the query back from repeated tokens, so it never sees a term of weight 0.
        return queries.normalized(power).entries((batch.terms >= 0) & (batch.weights > 0))

    def _as_dicts(self, batch: QueryBatch) -> list[dict[str, float]]:
        terms, weights = self._index.terms.take(batch.terms).tolist(), batch.weights.tolist()
        return [dict(zip(terms[row], weights[row], strict=True)) for row in map(slice, batch.starts, batch.starts[1:])]


def _first_and_last(keys: np.ndarray, method: Rm3 | Rocchio) -> tuple[np.ndarray, np.ndarray]:
    """From [queries, k] keys, each query's first hits, and its last hits from the end. Both are padded with NO_HIT."""
    from_end = np.arange(min(method.bottom_docs, keys.shape[1]))
    places = np.count_nonzero(keys, axis=1)[:, None] - 1 - from_end
    last = np.where(places >= 0, np.take_along_axis(keys, places, axis=1), NO_HIT)
    return keys[:, : method.top_docs].copy(), last
