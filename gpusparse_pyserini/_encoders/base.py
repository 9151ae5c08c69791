"""What the built-in encoders share."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.batch import Vector, not_a_query


@dataclass(frozen=True)
class EncoderOptions:
    device: str | None = None  # the searcher's
    max_length: int | None = None  # in tokens; None is the limit that Pyserini has for the model
    exact: bool = False  # one query at a time on the CPU, as in Pyserini


class TokenVectors(dict[str, Any]):
    """A query's term weights, with the SciPy matrix of a row for each token that SLIM reranks by."""

    def __init__(self, weights: Vector, by_token: Any) -> None:
        super().__init__(weights)
        self.by_token = by_token


class BatchEncoder:
    """An encoder that takes many texts at once. A dict of weights is encoded already."""

    def encode(self, query: str | Vector) -> Any:
        return self.encode_all([query])[0]

    def encode_all(self, queries: Sequence[str | Vector]) -> list[Vector]:
        for query in queries:
            if not isinstance(query, str | Mapping):
                raise not_a_query(query)
        texts = [query for query in queries if isinstance(query, str)]
        vectors = iter(self._encode_texts(texts) if texts else [])
        return [next(vectors) if isinstance(query, str) else query for query in queries]

    def _encode_texts(self, texts: list[str]) -> Sequence[Vector]:
        raise NotImplementedError


def encode_queries(encoder: Any, queries: Iterable[Any]) -> list[Vector]:
    """Each query's term weights: in batches from one of our encoders, and one at a time from any other."""
    if isinstance(encoder, BatchEncoder):
        return encoder.encode_all(list(queries))
    return list(map(encoder.encode, queries))


def quantize(weights: np.ndarray | list[float]) -> list[int]:
    """Pyserini's scale for query weights, rounded half to even as Python does."""
    return np.rint(np.asarray(weights, np.float64) / 5 * 256).astype(np.int64).tolist()


def quantized_vectors(
    count: int, rows: np.ndarray, token_ids: np.ndarray, weights: np.ndarray, vocabulary: np.ndarray
) -> list[Vector]:
    """One vector for each of `count` rows, from the entries of a sparse matrix in row order."""
    tokens, integers = vocabulary[token_ids].tolist(), quantize(weights)
    starts = np.searchsorted(rows, np.arange(count + 1)).tolist()
    return [dict(zip(tokens[row], integers[row], strict=True)) for row in map(slice, starts, starts[1:])]


def vocabulary_of(tokenizer: Any) -> np.ndarray:
    """The tokens of a Hugging Face tokenizer, by id."""
    return np.array(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))), object)
