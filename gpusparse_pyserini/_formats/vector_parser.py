"""The quick way from the JSON of many vectors to arrays. A dict for each would take most of the indexing time.

Compiled code only finds the members, reads small whole numbers and recognises tokens that it has met. msgspec still
checks the syntax and decodes all else, so the result is the one that decoding dicts would give.
"""

from collections.abc import Sequence

import msgspec
import numpy as np

from .._core.vocabulary import Vocabulary
from .._util.compiled import compiled
from .._util.ranges import starts_of

CACHE_BITS = 18
_KEY_BYTES = 24  # a token whose JSON is longer is decoded each time
_PROBES = 4
_EXACT_DIGITS = 15  # in a float64
_UNKNOWN = np.iinfo(np.int32).min
_QUOTE, _BACKSLASH, _COLON, _COMMA, _OPEN_BRACE, _CLOSE_BRACE, _OPEN_BRACKET, _CLOSE_BRACKET = b'"\\:,{}[]'
_SPACE, _ZERO, _NINE = b" 09"
_STRINGS, _NUMBERS = msgspec.json.Decoder(list[str]), msgspec.json.Decoder(list[float])


class VectorParser:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._cache = np.zeros(((1 << CACHE_BITS) + _PROBES, 4), np.int64)  # a key in three words, and its number

    def parse(self, vectors: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """Rows, tokens and weights. None unless each vector is an object of distinct tokens and plain numbers."""
        text = np.frombuffer(b"".join(vectors), np.uint8)
        rows, names, values, is_flat = _find_members(text, starts_of(list(map(len, vectors))))
        if not is_flat:
            return None
        keys = _keys(text, names)
        tokens = _recall(self._cache, keys)
        unknown = np.flatnonzero(tokens == _UNKNOWN)
        weights = _whole_numbers(text, values)
        others = np.flatnonzero(weights < 0)
        try:
            weights[others] = np.fromiter(_NUMBERS.decode(_json_array(text, values[others]).data), np.float64)
            strings = _STRINGS.decode(_json_array(text, names[unknown]).data)
        except msgspec.DecodeError:
            return None
        tokens[unknown] = self.vocabulary.numbers(strings, len(strings))
        _remember(self._cache, keys[unknown], tokens[unknown])
        if _has_repeats(rows, tokens, len(self.vocabulary.terms) + len(self.vocabulary.odd_tokens)):
            return None
        return rows, tokens, weights


@compiled
def _find_members(text: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, bool]:
    """For valid JSON: each member's row, the bounds of its name and of its value, and whether all are flat objects."""
    room = np.count_nonzero(text == _COLON)
    rows, names, values = np.empty(room, np.int32), np.empty((room, 2), np.int64), np.empty((room, 2), np.int64)
    count, is_flat = 0, True
    for row in range(len(starts) - 1):
        at, stop = starts[row] + 1, starts[row + 1]
        is_flat &= text[starts[row]] == _OPEN_BRACE
        name_start = name_stop = value_start = 0  # of the member that is being read, and 0 until they are found
        while at < stop:
            byte = text[at]
            if byte == _QUOTE:
                is_flat &= not value_start
                name_start, at = at, at + 1
                while at < stop and text[at] != _QUOTE:
                    at += 2 if text[at] == _BACKSLASH else 1
                name_stop = min(at + 1, stop)
            elif byte == _COLON:
                value_start = at + 1
            elif value_start and byte in (_COMMA, _CLOSE_BRACE):
                rows[count], names[count, 0], names[count, 1] = row, name_start, name_stop
                values[count, 0], values[count, 1] = value_start, at
                count, value_start = count + 1, 0
            elif byte in (_OPEN_BRACE, _OPEN_BRACKET):
                is_flat = False
            at += 1
    return rows[:count], names[:count], values[:count], is_flat


@compiled
def _whole_numbers(text: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """A float64 for each of the [values, 2] `bounds` in `text`: its number if it is a few digits, else -1."""
    numbers = np.empty(len(bounds))
    for item in range(len(bounds)):
        start, stop = bounds[item, 0], bounds[item, 1]
        number, is_whole = 0, stop - start <= _EXACT_DIGITS
        for at in range(start + (text[start] == _SPACE), stop):
            is_whole &= _ZERO <= text[at] <= _NINE
            number = 10 * number + text[at] - _ZERO
        numbers[item] = number if is_whole else -1
    return numbers


@compiled
def _json_array(text: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The bytes of a JSON array of the values at the [values, 2] `bounds` in `text`."""
    array = np.empty(2 + len(bounds) + (bounds[:, 1] - bounds[:, 0]).sum(), np.uint8)
    array[0], size = _OPEN_BRACKET, 1
    for item in range(len(bounds)):
        for at in range(bounds[item, 0], bounds[item, 1]):
            array[size], size = text[at], size + 1
        array[size], size = _COMMA, size + 1
    size = max(size, 2)
    array[size - 1] = _CLOSE_BRACKET
    return array[:size]


@compiled
def _keys(text: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """An int64 [names, 3] array of each name's bytes, padded with zeros. A name that is too long gets all zeros."""
    keys = np.zeros((len(bounds), _KEY_BYTES), np.uint8)
    for item in range(len(bounds)):
        start, size = bounds[item, 0], bounds[item, 1] - bounds[item, 0]
        for offset in range(size if size <= _KEY_BYTES else 0):
            keys[item, offset] = text[start + offset]
    return keys.view(np.int64)


@compiled
def _first_slot(cache: np.ndarray, first: int, second: int, third: int) -> int:
    mixed = ((first * 0x2545F4914F6CDD1D + second) * 0x2545F4914F6CDD1D + third) * 0x2545F4914F6CDD1D
    return (mixed >> 40) & (len(cache) - _PROBES - 1)


@compiled
def _recall(cache: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """The cached token number of each of the [names, 3] `keys`, or _UNKNOWN."""
    tokens = np.full(len(keys), _UNKNOWN, np.int32)
    for item in range(len(keys)):
        first, second, third = keys[item, 0], keys[item, 1], keys[item, 2]
        start = _first_slot(cache, first, second, third)
        for slot in range(start, start + _PROBES):
            if first and cache[slot, 0] == first and cache[slot, 1] == second and cache[slot, 2] == third:
                tokens[item] = cache[slot, 3]
                break
    return tokens


@compiled
def _remember(cache: np.ndarray, keys: np.ndarray, tokens: np.ndarray) -> None:
    """Cache each key's token number in its own slot or a free one, or else in the last that was probed."""
    for item, token in enumerate(tokens):
        if keys[item, 0]:
            start = slot = _first_slot(cache, keys[item, 0], keys[item, 1], keys[item, 2])
            while slot < start + _PROBES - 1 and cache[slot, 0] and cache[slot, 3] != token:
                slot += 1
            for word in range(3):
                cache[slot, word] = keys[item, word]
            cache[slot, 3] = token


@compiled
def _has_repeats(rows: np.ndarray, tokens: np.ndarray, token_count: int) -> bool:
    """Whether any row has the same token twice."""
    last_rows = np.full(token_count, -1, np.int32)  # an odd token's negative number counts from the end
    for item, token in enumerate(tokens):
        if last_rows[token] == rows[item]:
            return True
        last_rows[token] = rows[item]
    return False
