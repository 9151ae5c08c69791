"""Queries that are the rows of a matrix, with a column for each token of a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._util.errors import InputError
from .batch import Vector
from .fields import Field
from .matrices import Csr, as_csr, as_row, checked_matrix, is_matrix, stacked
from .strings import StringTable


class Columns:
    """The token of each column, and its term in an index, which is looked up once."""

    def __init__(self, tokens: StringTable, field: Field) -> None:
        self.tokens, self.terms = tokens, field.terms.rows_of(tokens)


@dataclass(frozen=True)
class QueryMatrix(Sequence[Vector]):
    """It serves as a list of vectors, but searching takes only slices of it, and makes no string."""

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


def are_matrix_rows(queries: Any) -> bool:
    if isinstance(queries, list | tuple):
        return bool(queries) and all(map(is_matrix, queries))
    return is_matrix(queries)
