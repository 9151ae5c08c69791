"""Pre-encoded query text, in which a token's weight is the number of times it is repeated."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from .._index.manifest import Model
from .._query.batch import Vector, not_a_query
from .._util.errors import InputError
from .tokens_loops import count_runs

_REPEAT = re.compile(r"(?<!\S)(\S+)\s+\1(?!\S)")
QUERIES_TO_JUDGE = 20


class TokenCounter:
    """The encoder behind `query_encoder=None`. A query that is a dict of weights is returned as it is."""

    def encode(self, text: Any, **ignored: Any) -> Vector:
        if isinstance(text, str):
            return count_tokens(text)
        if isinstance(text, dict | Mapping):
            return text
        raise not_a_query(text)


def refuse_plain_text(encoder: Any, queries: Sequence[Any], model: Model | None) -> None:
    """Refuse plain text with no encoder, if the index records a model. Encoded text repeats its tokens in a row."""
    if model and type(encoder) is TokenCounter:
        texts = [query for query in queries[:QUERIES_TO_JUDGE] if isinstance(query, str) and query.strip()]
        if 2 * sum(_REPEAT.search(text) is None for text in texts) > len(texts):
            raise InputError(
                f"The queries are plain text, and need the index's model. {model.advice} "
                "If they are its tokens, add --pretokenized, or in Python give dicts of weights."
            )


def count_tokens(text: str) -> dict[str, int]:
    """`Counter(text.split())`, without a Python object for each repeat of a token."""
    return count_runs(text.encode(errors="surrogatepass"))
