"""Pre-encoded query text, in which a token's weight is the number of times it is repeated."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.batch import Vector, not_a_query
from .._util.compiled import compiled

_SPACE = ord(" ")
_BLOCK = 128
_SHORT_TEXT = 2000  # characters, below which splitting is quicker than looking for runs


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
    if len(text) < _SHORT_TEXT:
        return dict(Counter(text.split()))
    encoded = text.encode(errors="surrogatepass")
    counts: dict[str, int] = {}
    for start, stop, repeats in _find_runs(np.frombuffer(encoded, np.uint8)).tolist():
        for token in encoded[start:stop].decode(errors="surrogatepass").split():  # on other whitespace
            counts[token] = counts.get(token, 0) + repeats
    return counts


@compiled
def _find_runs(text: np.ndarray) -> np.ndarray:
    """An int64 [runs, 3] array: the start and stop of a word in `text`, and how many copies of it stand in a row."""
    runs = []
    start = 0
    while start < len(text):
        stop = start
        while stop < len(text) and text[stop] != _SPACE:
            stop += 1
        period = stop + 1 - start
        repeats = 1 + _common_length(text[start:], text[start + period :]) // period
        runs.append((start, stop, repeats))
        start += repeats * period
    return np.array(runs)


@compiled
def _common_length(left: np.ndarray, right: np.ndarray) -> int:
    """How many bytes of `right` equal those at the start of `left`, which is no shorter."""
    length = 0
    while length + _BLOCK <= len(right):  # no branch within a block, so that it vectorises
        difference = np.uint8(0)
        for at in range(np.uint64(length), np.uint64(length + _BLOCK)):
            difference = np.uint8(difference | left[at] ^ right[at])
        if difference:
            break
        length += _BLOCK
    while length < len(right) and left[length] == right[length]:
        length += 1
    return length
