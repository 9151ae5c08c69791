"""Pyserini's `SlimSearcher`: an impact search for candidates, then a reranking."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._encoders.base import TokenVectors, has_our_method
from .._java.catalogue import fetch_corpus, fetch_index
from .._query.batch import Vector
from .._query.results import SearchArrays
from .._search.filters import Filters, named_documents
from .._search.hits import PairHit
from .._search.slim import SlimReranker
from .._util import public
from .._util.arguments import checked_positive
from .._util.errors import InputError
from .._util.threads import parallel_map
from .impact import EncodedQueries, GpuImpactSearcher


@public
class SlimSearcher(GpuImpactSearcher):
    """Pyserini's `SlimSearcher`. `encoded_corpus` is the folder of sparse_range.pkl and sparse_vec.npz, and the
    other arguments are those of `GpuImpactSearcher`. The reranking runs on all CPU cores.
    """

    _hit_base = PairHit

    def __init__(self, encoded_corpus: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        self._reranker = SlimReranker(Path(encoded_corpus))
        super().__init__(*args, **kwargs)

    @classmethod
    def from_prebuilt_index(  # type: ignore[override]
        cls, encoded_corpus: str, prebuilt_index_name: str, query_encoder: Any, min_idf: float = 0, **options: Any
    ) -> Self:
        corpus, index = fetch_corpus(encoded_corpus), fetch_index(prebuilt_index_name)
        return cls(corpus, index, query_encoder, min_idf, prebuilt_index_name=prebuilt_index_name, **options)

    def score(self, queries: Sequence[Any], docids: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each query, the reranking's scores of its list of docids, which are those that `search` gives."""
        matrices = _token_matrices(self._encode_all(queries))
        named_documents(self._retriever.index, docids, len(matrices))  # refuses unknown docids
        return parallel_map(lambda pair: self._reranker.scores(*pair), zip(matrices, docids, strict=True))

    def _encode_all(self, queries: Iterable[Any]) -> Sequence[Vector]:
        if has_our_method(self.query_encoder, "encode") or isinstance(queries, str | Mapping | EncodedQueries):
            return super()._encode_all(queries)
        try:
            return [TokenVectors(*self.query_encoder.encode(query, return_sparse=True)) for query in queries]
        except TypeError as error:
            raise _not_slim() from error

    def _is_gathering(self) -> bool:
        return False  # the candidates depend on k

    def _search_vectors(self, vectors: Sequence[Vector], k: int, filters: Filters) -> SearchArrays:
        k, queries = checked_positive("k", k), _token_matrices(vectors)
        candidates = super()._search_vectors(vectors, max(k, int(k * (self.min_idf + 1))), filters)
        return self._reranker.rerank(queries, candidates, k, self._retriever.index)


def _token_matrices(vectors: Sequence[Vector]) -> list[Any]:
    matrices = [vector.by_token for vector in vectors if isinstance(vector, TokenVectors)]
    if len(matrices) < len(vectors):
        raise _not_slim()
    return matrices


def _not_slim() -> InputError:
    return InputError("Reranking with an encoded corpus needs text queries and a SLIM encoder. Give both.")
