"""What the built-in encoders share, and the encoder that looks queries up in a table."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash

from .._formats.vectors.query_table import read_query_table
from .._query.batch import EncoderWeights, Vector, not_a_query
from .._util.errors import InputError
from .tokens import TokenCounter

MODEL_SCALE = 51.2  # Pyserini multiplies a model's weights by this, computed as / 5 * 256


class Prepared(NamedTuple):
    """Some documents, ready for a model."""

    inputs: Sequence[Any]  # as `document_weights` takes them
    lengths: np.ndarray  # in tokens
    cut_count: int  # how many were truncated to the model's limit


Prepare = Callable[[list[str]], Prepared]


@dataclass(frozen=True)
class EncoderOptions:
    device: str | None = None  # as given to the searcher
    max_length: int | None = None  # in tokens; None is the limit that Pyserini has for the model
    exact: bool = True  # whether each query must get the weights that it would get alone


class TokenVectors(dict[str, Any]):
    """A query's term weights, with the SciPy [tokens, vocabulary] matrix `by_token` that SLIM reranks by."""

    def __init__(self, weights: Vector, by_token: Any) -> None:
        super().__init__(weights)
        self.by_token = by_token


class BatchEncoder:
    """An encoder that takes many texts at once. A query that is a dict of weights is returned as it is."""

    def encode(self, text: Any, max_length: int | None = None, **ignored: Any) -> Any:
        """One query's term weights, with Pyserini's arguments. `max_length` holds for this call only."""
        return self.encode_all([text], max_length)[0]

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
    document_length: int  # a document is truncated to this many tokens

    @property
    def tokens(self) -> list[str]:
        """The token of each column of `document_weights`."""
        return list(map(str, vocabulary_of(self.tokenizer)))

    def fingerprint(self) -> str:
        """A hash of the parameters' values. Their names, order and type vary with the version of transformers."""
        values = (each.detach().float().cpu().flatten().numpy() for each in self.model.parameters())
        return xxhash.xxh3_64_hexdigest(b"".join(sorted({xxhash.xxh3_64_digest(each.data) for each in values})))

    def preparing_documents(self) -> AbstractContextManager[Prepare]:
        """Give a function that turns texts into the model's inputs. Only one thread at a time may call it."""
        raise NotImplementedError

    def document_weights(self, model: Any, inputs: list[Any]) -> Any:
        """The dense [documents, columns] tensor of weights, from a copy of the model on any device."""
        raise NotImplementedError


def encode_queries(encoder: Any, queries: Iterable[Any]) -> list[Vector]:
    """Each query's term weights: in batches from our encoders, and one by one through any `encode` of the user's."""
    if isinstance(encoder, BatchEncoder) and has_our_method(encoder, "encode"):
        return encoder.encode_all(list(queries))
    if isinstance(encoder, TokenCounter) and has_our_method(encoder, "encode"):
        return [query if type(query) is dict else encoder.encode(query) for query in queries]  # skips a call for a dict
    return [EncoderWeights(each) if isinstance(each, Mapping) else each for each in map(encoder.encode, queries)]


def has_our_method(owner: Any, name: str) -> bool:
    """Whether a method is still this package's, and has not been overridden or assigned to."""
    method = getattr(owner, name)
    return getattr(method, "__self__", None) is owner and method.__module__.startswith("gpusparse_pyserini.")


def quantized(weights: np.ndarray | list[float], scale: float | None = None) -> np.ndarray:
    """The weights times `scale`, by default Pyserini's, rounded half to even as Python does."""
    weights = np.asarray(weights, np.float64)
    return np.rint(weights / 5 * 256 if scale in (None, MODEL_SCALE) else weights * scale).astype(np.int64)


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


class TableEncoder(BatchEncoder):
    """Looks each query's text up in a JSONL file of encoded queries."""

    def __init__(self, path: Path) -> None:
        self._path, self._vectors = path, read_query_table(path)

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        try:
            return [EncoderWeights(self._vectors[text.strip()]) for text in texts]
        except KeyError as error:
            raise InputError(
                f"{self._path} has no vector for the query {error.args[0][:80]!r}. Add one, or check the topics."
            ) from None
