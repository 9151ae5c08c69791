"""The public searcher: a thin face over encoding, the engine and the results."""

import operator
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ._cache import load_index
from ._engines.base import Engine
from ._engines.placement import Placement, open_engine
from ._errors import GpuSparseError, InputError
from ._native import even_ranges
from ._queries.batch import BatchBuilder, QueryBatch, Vector
from ._queries.filters import DocFilter, Filters, doc_sets
from ._queries.tokens import TokenCounter
from ._results.arrays import SearchArrays, decode_keys, join_arrays
from ._results.hits import Hit, hit_lists
from ._results.pairs import pair_scores, term_shares

KEYS_PER_CALL = 1 << 23  # bounds the padded array that an engine returns, however large k is


class GpuImpactSearcher:
    """Pyserini's `LuceneImpactSearcher`, with the same results, on the GPU. Safe across threads.

    Args:
        index_dir: A converted index, or a Lucene impact index, which is converted once into a cache.
        query_encoder: None for pre-encoded text or dicts of weights, or an object whose `encode(query)`
            returns a dict of weights.
        min_idf: Query terms count only if their idf is above this.
        encoder_type: "pytorch".
        prebuilt_index_name: The name of the prebuilt index in `index_dir`, if it is one.
        device: "cpu", "cuda", "cuda:1", "cuda:0,cuda:1" or "all". By default, a GPU if there is one.
        gpu_memory: The most to use on each GPU, in bytes or as "8G". What does not fit is streamed.
        shards: How many ranges of documents to cut the index into. By default, as few as will do.
        ray_address: A Ray cluster to spread the shards over, or "local" to start one.
        fractional_weights: Score fractional query weights as floats. Pyserini truncates them.
    """

    def __init__(
        self,
        index_dir: str | os.PathLike[str],
        query_encoder: Any = None,
        min_idf: float = 0,
        encoder_type: str = "pytorch",
        prebuilt_index_name: str | None = None,
        *,
        device: str | None = None,
        gpu_memory: int | str | None = None,
        shards: int | None = None,
        ray_address: str | None = None,
        fractional_weights: bool = False,
    ) -> None:
        if encoder_type != "pytorch":
            raise InputError(f"Unknown encoder_type {encoder_type!r}. Give 'pytorch'.")
        if query_encoder is not None and (isinstance(query_encoder, str) or not hasattr(query_encoder, "encode")):
            raise InputError(f"Unknown query_encoder {query_encoder!r}. Give None or an object with `encode`.")
        self.index_dir = index_dir
        self.query_encoder = TokenCounter() if query_encoder is None else query_encoder
        self.min_idf = min_idf
        self.encoder_type = encoder_type
        self.prebuilt_index_name = prebuilt_index_name
        self._index = load_index(Path(index_dir))
        self.num_docs = self._index.num_docs
        self._batches = BatchBuilder(self._index, fractional_weights)
        placement = Placement(device, gpu_memory, shards, ray_address)
        self._engine: Engine | None = open_engine(self._index, placement)

    @cached_property
    def idf(self) -> dict[str, float]:
        return dict(zip(self._index.term_ids, self._index.idf.tolist(), strict=True))

    def encode(self, query: Any) -> Vector:
        return self.query_encoder.encode(query)

    def search(
        self, q: Any, k: int = 10, fields: Mapping[str, float] | None = None, *, filter: DocFilter | None = None
    ) -> list[Hit]:
        """The best k hits for one query."""
        _refuse_fields(fields)
        return hit_lists(self.search_arrays([q], k, filter=filter))[0]

    def batch_search(
        self,
        queries: Sequence[Any],
        qids: Sequence[Any],
        k: int = 10,
        threads: int = 1,
        fields: Mapping[str, float] | None = None,
        *,
        filter: Filters = None,
    ) -> dict[Any, list[Hit]]:
        """The best k hits under each query's id, in input order. All cores work, whatever `threads` says."""
        _refuse_fields(fields)
        _check_positive("threads", threads)
        vectors = self._encode_all(queries)
        qids = _ids_for(len(vectors), qids)
        return dict(zip(qids, hit_lists(self._search_vectors(vectors, k, filter)), strict=True))

    def search_arrays(self, queries: Sequence[Any], k: int = 10, *, filter: Filters = None) -> SearchArrays:
        """The hits of `batch_search` as arrays, with no Python object for each hit."""
        return self._search_vectors(self._encode_all(queries), k, filter)

    def score(self, queries: Sequence[Any], docids: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each query, the float32 scores of its list of docids, before ties are told apart."""
        batch = self._batches.build(self._encode_all(queries), self.min_idf)
        if len(docids) != len(batch) or any(isinstance(row, str) for row in docids):
            raise InputError(f"Give one list of docids for each of the {len(batch)} queries.")
        counts = np.array([len(row) for row in docids], np.int64)
        docs = self._index.docs_named([docid for row in docids for docid in row])
        scores = pair_scores(self._index, batch, np.repeat(np.arange(len(batch)), counts), docs)
        return np.split(scores, counts.cumsum())[:-1]

    def explain(self, query: Any, docid: str) -> dict[str, float]:
        """Each matching term's share of the document's score, largest first."""
        batch = self._batches.build(self._encode_all([query]), self.min_idf)
        return term_shares(self._index, batch, self._index.docs_named([docid])[0])

    def set_language(self, language: str) -> None:
        raise InputError("set_language is not supported: impact search does not analyse its queries.")

    def close(self) -> None:
        """Release the GPU memory. The searcher cannot search afterwards."""
        engine, self._engine = self._engine, None
        if engine is not None:
            engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _encode_all(self, queries: Iterable[Any]) -> list[Vector]:
        if isinstance(queries, str | dict):
            raise InputError("Give a list of queries, or call `search` for one.")
        return list(map(self.encode, queries))

    def _search_vectors(self, vectors: Sequence[Vector], k: int, filters: Filters = None) -> SearchArrays:
        k = max(1, min(_check_positive("k", k), self.num_docs))
        batch = self._batches.build(vectors, self.min_idf)
        if filters is not None:
            batch = replace(batch, filters=doc_sets(filters, self._index, len(batch)))
        calls = even_ranges(len(batch), -(-len(batch) * k // KEYS_PER_CALL)) or [(0, 0)]
        return join_arrays([decode_keys(self._top_keys(batch.slice(*rows), k), self._index) for rows in calls])

    def _top_keys(self, batch: QueryBatch, k: int) -> np.ndarray:
        engine = self._engine
        if engine is None:
            raise GpuSparseError("This searcher is closed. Make a new one.")
        return engine.search(batch, k)


def _check_positive(name: str, value: Any) -> int:
    try:
        number = int(value) if isinstance(value, float | str) else operator.index(value)
    except (TypeError, ValueError, OverflowError):
        number = 0
    if number < 1:
        raise InputError(f"{name} must be a whole number of at least 1, not {value!r}.")
    return number


def _ids_for(query_count: int, qids: Iterable[Any]) -> list[Any]:
    ids = list(qids)[:query_count]  # Pyserini ignores any more
    if len(ids) < query_count:
        raise InputError(f"There are {query_count} queries and only {len(ids)} qids. Give one for each.")
    if len(set(ids)) < len(ids):
        raise InputError(f"The qid {Counter(ids).most_common(1)[0][0]!r} is repeated. Give each query its own.")
    return ids


def _refuse_fields(fields: Mapping[str, float] | None) -> None:
    if fields:
        raise InputError("`fields` is not supported: an impact index has one field. Leave it out.")
