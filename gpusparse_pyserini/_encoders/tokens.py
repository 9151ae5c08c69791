"""Pre-encoded query text, in which a token's weight is the number of times it is repeated."""

from collections.abc import Mapping
from typing import Any

from .._core.batch import Vector, not_a_query
from .tokens_loops import count_runs


class TokenCounter:
    """The encoder behind `query_encoder=None`. A dict of weights is encoded already."""

    def encode(self, query: Any = None, *, text: Any = None, **ignored: Any) -> Vector:
        query = query if text is None else text  # Pyserini's name for it
        if isinstance(query, str):
            return count_tokens(query)
        if isinstance(query, dict | Mapping):
            return query
        raise not_a_query(query)


def count_tokens(text: str) -> dict[str, int]:
    """`Counter(text.split())`, without a Python object for each repeat of a token."""
    return count_runs(text.encode(errors="surrogatepass"))
