"""SLIM's second stage, which reranks candidates by the vectors of their tokens.

A query here is a SciPy [tokens, vocabulary] matrix.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._formats.vectors.slim import read_slim_corpus
from .._index.index import Index
from .._query.results import SearchArrays
from .._util.arrays import gather_ranges, starts_of
from .._util.errors import InputError
from .._util.threads import parallel_map


class SlimReranker:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.absolute()
        self._tokens, self._ranges = read_slim_corpus(folder)

    def __reduce__(self) -> tuple:
        return type(self), (self._folder,)

    def rerank(self, queries: Sequence[Any], candidates: SearchArrays, k: int, index: Index) -> SearchArrays:
        """The best k of each query's candidates, by `scores`."""

        def best_of(row: int) -> tuple[np.ndarray, np.ndarray]:
            docs = candidates.lucene_docids[candidates.offsets[row] : candidates.offsets[row + 1]]
            scores = self.scores(queries[row], index.docids.take(docs).tolist())
            best = np.argsort(-scores, kind="stable")[:k]
            return docs[best], scores[best]

        if not queries:
            return candidates
        docs, scores = zip(*parallel_map(best_of, range(len(queries))), strict=True)
        return SearchArrays(starts_of(list(map(len, docs))), np.concatenate(docs), np.concatenate(scores), index.docids)

    def scores(self, query: Any, docids: Sequence[str]) -> np.ndarray:
        """For each document, the sum over the query's tokens of their best product with one of its tokens."""
        numbers = [int(docid) if docid.strip().isdecimal() else len(self._ranges) for docid in docids]
        if max(numbers, default=-1) >= len(self._ranges) or query.shape[1] != self._tokens.shape[1]:
            raise InputError(
                f"{self._folder} does not go with this index and encoder: it has documents 0 to "
                f"{len(self._ranges) - 1} and {self._tokens.shape[1]:,} words. Check all three."
            )
        starts, rows = gather_ranges(*self._ranges[numbers].T)
        products = (query @ self._tokens[rows].T).toarray()
        has_tokens = np.diff(starts) > 0
        best = np.zeros((len(numbers), len(products)), products.dtype)
        best[has_tokens] = np.maximum.reduceat(products, starts[:-1][has_tokens], axis=1).T
        return best.sum(axis=1)
