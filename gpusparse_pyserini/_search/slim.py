"""SLIM's second stage, which reranks candidates by the vectors of their tokens."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._encoders.base import TokenVectors
from .._formats.vectors.slim import read_slim_corpus
from .._index.index import Index
from .._query.batch import Vector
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

    def candidate_count(self, vectors: Sequence[Vector], k: int, min_idf: float, index: Index) -> int:
        """The depth of Pyserini's first stage. Raises an error if the queries cannot be reranked."""
        _token_matrices(vectors)
        return max(k, min(int(k * (min_idf + 1)), index.num_docs))

    def score(self, vectors: Sequence[Vector], docids: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each query, the scores of its own list of docids."""
        return parallel_map(lambda pair: self._scores(*pair), zip(_token_matrices(vectors), docids, strict=True))

    def rerank(self, vectors: Sequence[Vector], candidates: SearchArrays, k: int, index: Index) -> SearchArrays:
        """The best k of each query's candidates."""
        queries = _token_matrices(vectors)

        def best_of(row: int) -> tuple[np.ndarray, np.ndarray]:
            docs = candidates.lucene_docids[candidates.offsets[row] : candidates.offsets[row + 1]]
            scores = self._scores(queries[row], index.docids.take(docs).tolist())
            best = np.argsort(-scores, kind="stable")[:k]
            return docs[best], scores[best]

        if not queries:
            return candidates
        docs, scores = zip(*parallel_map(best_of, range(len(queries))), strict=True)
        return SearchArrays(starts_of(list(map(len, docs))), np.concatenate(docs), np.concatenate(scores), index.docids)

    def _scores(self, query: Any, docids: Sequence[str]) -> np.ndarray:
        """For each document, the sum over the query's tokens of their best product with one of the document's.

        The query is a SciPy [tokens, vocabulary] matrix.
        """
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


def encode_for_reranking(encoder: Any, queries: Iterable[Any]) -> list[Vector]:
    """Queries' vectors and those of their tokens, from Pyserini's SLIM encoder or one like it."""
    try:
        return [TokenVectors(*encoder.encode(query, return_sparse=True)) for query in queries]
    except TypeError as error:
        raise _not_slim() from error


def _token_matrices(vectors: Sequence[Vector]) -> list[Any]:
    matrices = [vector.by_token for vector in vectors if isinstance(vector, TokenVectors)]
    if len(matrices) < len(vectors):
        raise _not_slim()
    return matrices


def _not_slim() -> InputError:
    return InputError("Reranking with an encoded corpus needs text queries and a SLIM encoder. Give both.")
