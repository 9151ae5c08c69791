"""What the built-in encoders share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core.batch import Vector, not_a_query
from .tokens import TokenCounter

# From texts to each as `document_weights` takes it, and its length in tokens or an estimate.
Prepare = Callable[[list[str]], tuple[Sequence[Any], np.ndarray]]


@dataclass(frozen=True)
class EncoderOptions:
    device: str | None = None  # the searcher's
    max_length: int | None = None  # in tokens; None is the limit that Pyserini has for the model
    exact: bool = False  # one query at a time on the CPU, as in Pyserini


class TokenVectors(dict[str, Any]):
    """A query's term weights, with the SciPy [tokens, vocabulary] matrix `by_token` that SLIM reranks by."""

    def __init__(self, weights: Vector, by_token: Any) -> None:
        super().__init__(weights)
        self.by_token = by_token


class BatchEncoder:
    """An encoder that takes many texts at once. A dict of weights is encoded already."""

    def encode(self, query: Any = None, max_length: int | None = None, *, text: Any = None, **ignored: Any) -> Any:
        """One query's term weights. `text` is Pyserini's name for it, and `max_length` holds for this call only."""
        return self.encode_all([query if text is None else text], max_length)[0]

    def encode_all(self, queries: Sequence[str | Vector], max_length: int | None = None) -> list[Vector]:
        for query in queries:
            if not isinstance(query, str | Mapping):
                raise not_a_query(query)
        texts = [query for query in queries if isinstance(query, str)]
        vectors = iter(self._encode_texts(texts, max_length) if texts else [])
        return [next(vectors) if isinstance(query, str) else query for query in queries]

    def _encode_texts(self, texts: list[str], max_length: int | None) -> Sequence[Vector]:
        raise NotImplementedError


class DocumentEncoder(BatchEncoder):
    """An encoder whose model can encode documents too."""

    model: Any
    tokenizer: Any
    document_length: int  # the most tokens that it reads

    @property
    def tokens(self) -> list[str]:
        """That of each column of its weights."""
        return list(map(str, vocabulary_of(self.tokenizer)))

    def preparing_documents(self) -> AbstractContextManager[Prepare]:
        """Give a function for one thread at a time."""
        raise NotImplementedError

    def document_weights(self, model: Any, inputs: list[Any]) -> Any:
        """The dense [documents, columns] tensor of weights, from a copy of the model on any device."""
        raise NotImplementedError


def encode_queries(encoder: Any, queries: Iterable[Any]) -> list[Vector]:
    """Each query's term weights: in batches from our encoders, and one by one through any `encode` of the user's."""
    if isinstance(encoder, BatchEncoder) and has_our_method(encoder, "encode"):
        return encoder.encode_all(list(queries))
    if isinstance(encoder, TokenCounter) and has_our_method(encoder, "encode"):
        return [query if type(query) is dict else encoder.encode(query) for query in queries]  # sparing a call each
    return list(map(encoder.encode, queries))


def has_our_method(owner: Any, name: str) -> bool:
    """Whether a method is still this package's, and has not been overridden or assigned to."""
    method = getattr(owner, name)
    return getattr(method, "__self__", None) is owner and method.__module__.startswith("gpusparse_pyserini.")


def quantized(weights: np.ndarray | list[float]) -> np.ndarray:
    """The weights on Pyserini's scale, rounded half to even as Python does."""
    return np.rint(np.asarray(weights, np.float64) / 5 * 256).astype(np.int64)


def quantized_vectors(
    count: int, rows: np.ndarray, token_ids: np.ndarray, weights: np.ndarray, vocabulary: np.ndarray
) -> list[Vector]:
    """`count` dicts of quantised weights, from the rows, token ids and weights of a matrix's entries in row order."""
    tokens, integers = vocabulary[token_ids].tolist(), quantized(weights).tolist()
    starts = np.searchsorted(rows, np.arange(count + 1)).tolist()
    return [dict(zip(tokens[row], integers[row], strict=True)) for row in map(slice, starts, starts[1:])]


def vocabulary_of(tokenizer: Any) -> np.ndarray:
    """The tokens of a Hugging Face tokenizer, by id."""
    return np.array(tokenizer.convert_ids_to_tokens(list(range(len(tokenizer)))), object)
