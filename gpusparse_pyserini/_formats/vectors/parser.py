"""The quick way from the JSON of many vectors to arrays. A dict for each would take most of the indexing time.

Compiled code only finds the members, reads small whole numbers and recognises tokens that it has met. msgspec still
checks the syntax and decodes all else, so the result is the one that decoding dicts would give.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..._index.vocabulary import Vocabulary
from ..._util.arrays import starts_of
from . import parser_loops as loops

_STRINGS, _NUMBERS = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(list[float])


class VectorParser:
    def __init__(self, vocabulary: Vocabulary, cache_bits: int) -> None:
        self.vocabulary = vocabulary
        self._cache = np.zeros(((1 << cache_bits) + loops.PROBES, loops.KEY_WORDS + 1), np.int64)

    def parse(self, vectors: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Each weight's row, token and value, or None unless all vectors map distinct tokens to plain numbers."""
        text = np.frombuffer(b"".join(vectors), np.uint8)
        rows, names, values, is_flat = loops.find_members(text, starts_of(list(map(len, vectors))))
        if not is_flat:
            return None
        keys = loops.cache_keys(text, names)
        tokens = loops.recall(self._cache, keys)
        unknown = np.flatnonzero(tokens == loops.UNKNOWN)
        weights = loops.whole_numbers(text, values)
        others = np.flatnonzero(weights < 0)
        try:
            weights[others] = np.fromiter(_NUMBERS.decode(loops.json_array(text, values[others]).data), np.float64)
            strings = _STRINGS.decode(loops.json_array(text, names[unknown]).data)
        except msgspec.DecodeError:
            return None
        tokens[unknown] = self.vocabulary.numbers(strings)
        loops.remember(self._cache, keys[unknown], tokens[unknown])
        if loops.has_repeats(rows, tokens, len(self.vocabulary.terms) + len(self.vocabulary.odd_tokens)):
            return None
        return rows, tokens, weights
