"""Dicts of term weights into arrays."""

from collections.abc import Sequence
from itertools import chain, repeat

import numpy as np

from .._util.errors import InputError
from .batch import Vector
from .fields import Field
from .flatten_loops import flatten_dicts
from .query_matrix import QueryMatrix

Flat = tuple[np.ndarray, np.ndarray, np.ndarray]  # lengths, term ids (-1 if unknown) and weights


def flatten_vectors(vectors: Sequence[Vector], field: Field) -> Flat:
    """The int64 [queries] lengths, and each entry's int32 place in `field.terms` (or -1) and float64 weight."""
    if isinstance(vectors, QueryMatrix):
        return vectors.flattened()
    return flatten_dicts(list(vectors), field.terms, field.terms.slots) or _flatten_any(vectors, field)


def _flatten_any(vectors: Sequence[Vector], field: Field) -> Flat:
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
    terms = map(field.term_ids.get, chain.from_iterable(vectors), repeat(-1))
    try:
        weights = np.fromiter(chain.from_iterable(values), np.float64, sum(lengths))
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"Query weights must be numbers: {error}.") from error
    return np.array(lengths, np.int64), np.fromiter(terms, np.int32, len(weights)), weights
