"""Dicts of term weights into arrays.

Walking the dicts from Python takes nearly as long as the GPU takes to search. Plain ones go through MessagePack
instead, which msgspec writes and compiled code reads in about half of that time.
"""

from collections.abc import Sequence
from itertools import chain, repeat

import msgspec
import numpy as np

from .._util.compiled import compiled
from .._util.errors import InputError
from .batch import Vector
from .index import Index
from .strings import StringTable

Flat = tuple[np.ndarray, np.ndarray, np.ndarray]  # lengths, term ids (-1 if unknown) and weights

# MessagePack's type bytes. The short forms hold their own size.
_SHORT_MAP, _SHORT_TEXT = 0x80, 0xA0
_FLOAT64, _UINT8, _UINT32, _TEXT8, _ARRAY16, _MAP16 = 0xCB, 0xCC, 0xCE, 0xD9, 0xDC, 0xDE


def flatten_vectors(vectors: Sequence[Vector], index: Index) -> Flat:
    """The int64 [queries] lengths, and for all entries the int32 term ids (-1 if unknown) and float64 weights."""
    return _flatten_plain(list(vectors), index) or _flatten_any(vectors, index)


def _flatten_any(vectors: Sequence[Vector], index: Index) -> Flat:
    """`flatten_vectors` for any mappings, with an error for a term or weight that cannot be used."""
    try:
        values = [vector.values() for vector in vectors]
        lengths = list(map(len, values))
    except (AttributeError, TypeError, RuntimeError) as error:  # a tensor has `values` too
        raise InputError(f"The query encoder must return a dict of term weights: {error}.") from error
    if not all(map(isinstance, chain.from_iterable(vectors), repeat(str))):
        term = next(term for term in chain.from_iterable(vectors) if not isinstance(term, str))
        raise InputError(
            f"The query term {term!r} is not a string. Give each term as text, and map a model's token numbers "
            "to tokens with its tokenizer."
        )
    terms = map(index.term_ids.get, chain.from_iterable(vectors), repeat(-1))
    try:
        weights = np.fromiter(chain.from_iterable(values), np.float64, sum(lengths))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Query weights must be numbers: {error}.") from error
    return np.array(lengths, np.int64), np.fromiter(terms, np.int32, len(weights)), weights


def _flatten_plain(vectors: list[Vector], index: Index) -> Flat | None:
    """`flatten_vectors` by way of MessagePack.

    It returns None unless all are dicts from short strings to Python's floats or whole numbers from 0 to 2**32 - 1.
    """
    if not all(map(isinstance, vectors, repeat(dict))):
        return None
    try:
        packed = msgspec.msgpack.encode(vectors)
    except (TypeError, ValueError, OverflowError, RecursionError):
        return None
    lengths = np.fromiter(map(len, vectors), np.int64, len(vectors))
    found = _read_maps(np.frombuffer(packed, np.uint8), lengths)
    return found and (lengths, index.terms.rows_of(StringTable(found[0], found[1])), found[2])


@compiled
def _read_maps(data: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """From MessagePack's array of maps: the keys as a string table's text and starts, and the values. Or None."""
    text, starts = np.empty(len(data), np.uint8), np.zeros(lengths.sum() + 1, np.int64)
    weights = np.empty(len(starts) - 1, np.float64)
    at, entry = 1 + (0 if data[0] < _ARRAY16 else 2 << data[0] - _ARRAY16), 0
    for length in lengths:
        width = 0 if data[at] < _MAP16 else 2 << data[at] - _MAP16
        if (_big_endian(data, at + 1, width) if width else data[at] - _SHORT_MAP) != length:
            return None  # another thread changed the dict
        at += 1 + width
        for _ in range(length):
            if data[at] == _TEXT8:
                size, at = _big_endian(data, at + 1, 1), at + 2
            elif _SHORT_TEXT <= data[at] < _SHORT_TEXT + 32:
                size, at = data[at] - _SHORT_TEXT, at + 1
            else:
                return None
            start, starts[entry + 1] = starts[entry], starts[entry] + size
            for offset in range(size):
                text[np.uint64(start + offset)] = data[np.uint64(at + offset)]
            kind, at = data[at + size], at + size + 1
            if kind < _SHORT_MAP:
                weights[entry] = kind
            elif _UINT8 <= kind <= _UINT32:
                weights[entry] = _big_endian(data, at, 1 << kind - _UINT8)
                at += 1 << kind - _UINT8
            elif kind == _FLOAT64:
                weights[entry] = np.int64(_big_endian(data, at, 8)).view(np.float64)
                at += 8
            else:
                return None
            entry += 1
    return text, starts, weights


@compiled
def _big_endian(data: np.ndarray, start: int, size: int) -> int:
    value = 0
    for at in range(start, start + size):
        value = value << 8 | data[np.uint64(at)]
    return value
