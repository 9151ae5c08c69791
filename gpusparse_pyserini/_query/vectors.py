"""Queries' term weights, as dicts or as the rows of a matrix, turned into arrays of term ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from .._index.fields import Field, ids_among
from .._index.strings import StringTable
from .._util.errors import InputError
from .._util.matrices import Csr, as_csr, as_row, checked_matrix, is_matrix, stacked
from .batch import Vector
from .vectors_loops import flatten_dicts


class Columns:
    """The token of each column, and its term in an index, which is looked up once."""

    def __init__(self, tokens: StringTable, field: Field) -> None:
        self.tokens, self.terms = tokens, ids_among(field.ranges, tokens)


@dataclass(frozen=True)
class QueryMatrix(Sequence[Vector]):
    """Queries as the rows of a matrix. One row reads as a dict, but a search takes slices and makes no string."""

    csr: Csr
    columns: Columns

    @classmethod
    def of(cls, queries: Any, columns: Columns) -> "QueryMatrix":
        """From a matrix, or a list of vectors or matrices."""
        parts = [queries] if is_matrix(queries) else queries
        csr = stacked([as_csr(checked_matrix(as_row(part), "query")) for part in parts])
        if csr.width != len(columns.tokens):
            raise InputError(
                f"The queries have {csr.width:,} columns, and the vocabulary has {len(columns.tokens):,} tokens. "
                "Encode them with the documents' model, or give the searcher their `vocabulary`."
            )
        return cls(csr, columns)

    def __len__(self) -> int:
        return self.csr.height

    def __getitem__(self, rows: Any) -> Any:
        chosen = range(len(self))[rows]
        if isinstance(chosen, range):
            return replace(self, csr=self.csr.slice(chosen.start, chosen.stop))
        row = self.csr.slice(chosen, chosen + 1)
        return dict(zip(self.columns.tokens.take(row.columns).tolist(), row.values.tolist(), strict=True))

    def flattened(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What `flatten_vectors` returns."""
        return np.diff(self.csr.starts), self.columns.terms.take(self.csr.columns), self.csr.values.astype(np.float64)


def joined_queries(parts: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """The queries of several lists, or of several matrices that have the same columns."""
    if isinstance(first := parts[0], QueryMatrix):
        return replace(first, csr=stacked([part.csr for part in parts]))  # type: ignore[attr-defined]
    return list(chain.from_iterable(parts))


def are_matrix_rows(queries: Any) -> bool:
    if isinstance(queries, (list, tuple)):
        return bool(queries) and all(map(is_matrix, queries))
    return is_matrix(queries)


Flat = tuple[np.ndarray, np.ndarray, np.ndarray]  # lengths, term ids (-1 if unknown) and weights


def flatten_vectors(vectors: Sequence[Vector], field: Field) -> Flat:
    """The int64 [queries] lengths, and each entry's int32 term id (or -1) and float64 weight."""
    if type(vectors) is QueryMatrix:  # `isinstance` is slow for a Sequence
        return vectors.flattened()
    return flatten_dicts(list(vectors), field.ranges) or _flatten_any(vectors, field)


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
