"""SLIM's two stages: impact search for candidates, then a reranking by the vectors of their tokens."""

import os
import pickle
import zipfile
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from .._anserini.catalogue import fetch_corpus, fetch_index
from .._core.arrays import SearchArrays
from .._core.flatten import Vector
from .._encoders.base import BatchEncoder, TokenVectors
from .._retrieval.filters import Filters
from .._util.arguments import check_positive
from .._util.errors import InputError
from .._util.optional import import_optional
from .._util.ranges import gather_ranges, starts_of
from .._util.threads import parallel_map
from .hits import PairHit
from .impact import GpuImpactSearcher


class SlimSearcher(GpuImpactSearcher):
    """Pyserini's `SlimSearcher`. `encoded_corpus` is the folder of sparse_range.pkl and sparse_vec.npz, and the
    other arguments are those of `GpuImpactSearcher`. The reranking runs on all CPU cores.
    """

    _hit_base = PairHit

    def __init__(self, encoded_corpus: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        self._corpus = _TokenCorpus(Path(encoded_corpus))
        super().__init__(*args, **kwargs)

    @classmethod
    def from_prebuilt_index(  # type: ignore[override]
        cls, encoded_corpus: str, prebuilt_index_name: str, query_encoder: Any, min_idf: float = 0, **options: Any
    ) -> Self:
        corpus, index = fetch_corpus(encoded_corpus), fetch_index(prebuilt_index_name)
        return cls(corpus, index, query_encoder, min_idf, prebuilt_index_name=prebuilt_index_name, **options)

    def _encode_all(self, queries: Iterable[Any]) -> list[Vector]:
        if isinstance(self.query_encoder, BatchEncoder) or isinstance(queries, str | dict):
            return super()._encode_all(queries)
        try:
            return [TokenVectors(*self.query_encoder.encode(query, return_sparse=True)) for query in queries]
        except TypeError as error:
            raise _not_slim() from error

    def _search_vectors(self, vectors: Sequence[Vector], k: int, filters: Filters = None) -> SearchArrays:
        k = check_positive("k", k)
        queries = [vector.by_token for vector in vectors if isinstance(vector, TokenVectors)]
        if len(queries) < len(vectors):
            raise _not_slim()
        candidates = super()._search_vectors(vectors, max(k, int(k * (self.min_idf + 1))), filters)

        def rerank(row: int) -> tuple[np.ndarray, np.ndarray]:
            docs = candidates.lucene_docids[candidates.offsets[row] : candidates.offsets[row + 1]]
            scores = self._corpus.scores(queries[row], self._index.docids.take(docs).tolist())
            best = np.argsort(-scores, kind="stable")[:k]
            return docs[best], scores[best]

        if not queries:
            return candidates
        docs, scores = zip(*parallel_map(rerank, range(len(queries))), strict=True)
        offsets = starts_of(list(map(len, docs)))
        return SearchArrays(offsets, np.concatenate(docs), np.concatenate(scores), self._index.docids)


def _not_slim() -> InputError:
    return InputError("Reranking with an encoded corpus needs text queries and a SLIM encoder. Give both.")


class _TokenCorpus:
    """A sparse row for each token of each document, and each document's range of rows, by its docid."""

    def __init__(self, folder: Path) -> None:
        sparse = import_optional("scipy.sparse", "SLIM")
        self._folder = folder
        try:
            with (folder / "sparse_range.pkl").open("rb") as file:
                self._ranges = np.array(_PlainUnpickler(file).load(), np.int64).reshape(-1, 2)
            self._tokens = sparse.load_npz(folder / "sparse_vec.npz").tocsr()
            self._tokens.check_format()
            starts, stops = self._ranges.T
            if not ((starts >= 0) & (starts <= stops) & (stops <= self._tokens.shape[0])).all():
                raise ValueError("the ranges do not fit the vectors")
        except (
            OSError,
            EOFError,
            LookupError,
            OverflowError,
            TypeError,
            ValueError,
            pickle.UnpicklingError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise InputError(
                f"Cannot read the encoded corpus {folder}: {error}. "
                "Give the folder that holds SLIM's sparse_range.pkl and sparse_vec.npz."
            ) from error

    def scores(self, query: Any, docids: list[str]) -> np.ndarray:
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


class _PlainUnpickler(pickle.Unpickler):
    """Reads lists, tuples and numbers, and cannot run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"sparse_range.pkl calls for {module}.{name}, and may hold only pairs of numbers")
