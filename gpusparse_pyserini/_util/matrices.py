"""A user's SciPy or torch matrix as arrays, and the tokens of its columns. Neither library is imported here."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from .arrays import bounded_ranges, gather_rows, join_starts
from .errors import InputError

Tokens = Iterable[str] | Mapping[str, int]  # each column's token, or each token's column

_DENSE_BLOCK = 1 << 28  # values of a dense tensor that are searched for entries at a time


class Csr(NamedTuple):
    """Row r has the entries `starts[r] : starts[r + 1]`, and no column twice."""

    starts: np.ndarray  # int64 [rows + 1], from 0
    columns: np.ndarray
    values: np.ndarray
    width: int

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    def slice(self, start: int, stop: int) -> "Csr":
        starts, entries = self.starts[start : stop + 1], slice(self.starts[start], self.starts[stop])
        return Csr(starts - starts[0], self.columns[entries], self.values[entries], self.width)

    def take(self, rows: np.ndarray) -> "Csr":
        starts, entries = gather_rows(self.starts, rows)
        return Csr(starts, self.columns.take(entries), self.values.take(entries), self.width)


def is_matrix(thing: Any) -> bool:
    return _is_scipy(thing) or hasattr(thing, "to_sparse_coo")


def checked_matrix(matrix: Any, row_name: str) -> Any:
    if matrix.ndim != 2 or "complex" in str(matrix.dtype) or (not _is_scipy(matrix) and matrix.dense_dim() == 1):
        raise InputError(f"Give a matrix of real numbers, with a row for each {row_name} and a column for each token.")
    return matrix


def transposed(matrix: Any) -> Any:
    return matrix.T if _is_scipy(matrix) else matrix.t()


def as_csr(matrix: Any, dense_block: int = _DENSE_BLOCK) -> Csr:
    """Repeated entries are added up, and each row's columns ascend. The matrix stays as it is."""
    if _is_scipy(matrix):
        csr = matrix.tocsr()
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        return Csr(csr.indptr.astype(np.int64), csr.indices, csr.data, matrix.shape[1])
    if not matrix.dense_dim():
        return _tensor_as_csr(matrix)
    blocks = bounded_ranges(len(matrix), dense_block // max(1, matrix.shape[1]))
    return stacked([_tensor_as_csr(matrix[start:stop]) for start, stop in blocks])


def as_row(vector: Any) -> Any:
    """A matrix of one row for a vector. A matrix is returned as it is."""
    if vector.ndim != 1:
        return vector
    return vector.reshape(1, -1) if _is_scipy(vector) else vector.detach().to_sparse_coo().unsqueeze(0)


def stacked(parts: Sequence[Csr]) -> Csr:
    """The rows of one or more matrices."""
    if len(parts) == 1:
        return parts[0]
    starts, columns, values, widths = zip(*parts, strict=True)
    if len(set(widths)) > 1:
        raise InputError(f"The vectors have from {min(widths):,} to {max(widths):,} columns. Use one vocabulary.")
    return Csr(join_starts(starts), np.concatenate(columns), np.concatenate(values), widths[0])


def column_tokens(tokens: Tokens | None, count: int | None = None) -> list[str]:
    """The argument `vocabulary` as a list, which must have `count` tokens if that is given."""
    if isinstance(tokens, Mapping):
        if set(tokens.values()) != set(range(len(tokens))):
            raise InputError("A vocabulary that is a mapping must give each token its own column, counting from 0.")
        tokens = sorted(tokens, key=tokens.__getitem__)
    names = labels("vocabulary", tokens, count, "column")
    if len(set(names)) < len(names):
        raise InputError(f"The vocabulary repeats {Counter(names).most_common(1)[0][0]!r}. Give each column its own.")
    return names


def labels(name: str, given: Iterable[str] | None, count: int | None, axis: str) -> list[str]:
    remedy = f"Give `{name}` a list with a string for each {axis} of the matrix."
    if not isinstance(given, Iterable) or isinstance(given, str | set | frozenset):
        raise InputError(remedy)
    strings = list(given)
    if count is not None and len(strings) != count:
        raise InputError(f"The matrix has {count:,} {axis}s, and `{name}` has {len(strings):,} entries. {remedy}")
    if not all(map(isinstance, strings, repeat(str))):
        position = next(position for position, label in enumerate(strings) if not isinstance(label, str))
        raise InputError(f"Entry {position} of `{name}` is {strings[position]!r}. {remedy}")
    return list(map(str, strings))


def _is_scipy(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def _tensor_as_csr(tensor: Any) -> Csr:
    """The work is done on the tensor's device, and as few bytes as possible leave it."""
    with warnings.catch_warnings(action="ignore"):  # that torch's CSR is in beta
        csr = tensor.detach().to_sparse_coo().coalesce().to_sparse_csr()
    values = csr.values()
    if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16
        values = values.float()
    starts, columns, values = (each.cpu().numpy() for each in (csr.crow_indices(), csr.col_indices().int(), values))
    return Csr(starts, columns, values, tensor.shape[1])
