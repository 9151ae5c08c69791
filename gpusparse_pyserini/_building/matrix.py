"""A SciPy or torch matrix with a row for each document. Neither library is imported here."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .._core.documents import Documents
from .._core.manifest import Source
from .._core.vocabulary import Vocabulary
from .._util.errors import InputError
from .._util.ranges import balanced_ranges
from .documents import index_documents

_POSTINGS_PER_BATCH = 1 << 18


def convert_matrix(
    matrix: Any,
    output: Path,
    tokens: Iterable[str] | Mapping[str, int] | None,
    docids: Iterable[str] | None,
    scale: float | None,
) -> None:
    starts, columns, values = _as_csr(matrix)
    ids = _labels("docids", docids, matrix.shape[0], "row")
    names = _labels("vocabulary", _in_column_order(tokens), matrix.shape[1], "column")
    if len(set(names)) < len(names):
        raise InputError(f"The vocabulary repeats {Counter(names).most_common(1)[0][0]!r}. Give each column its own.")
    vocabulary = Vocabulary()
    numbers = vocabulary.numbers(names, len(names))

    def batch(first: int, last: int) -> Documents:
        entries = slice(starts[first], starts[last])
        return Documents(
            docids=ids[first:last],
            rows=np.repeat(np.arange(last - first), np.diff(starts[first : last + 1])),
            tokens=numbers[columns[entries]],
            weights=values[entries].astype(np.float64),
            place=lambda row: f"Row {first + row} of the matrix",
        )

    batches = (batch(*rows) for rows in balanced_ranges(starts, _POSTINGS_PER_BATCH))
    index_documents(batches, vocabulary, scale, output, Source("matrix"))


def _as_csr(matrix: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Row offsets, columns and values, with repeated entries added up. The matrix stays as it is."""
    is_scipy, is_torch = hasattr(matrix, "tocsr"), hasattr(matrix, "to_sparse_coo")
    if not (is_scipy or is_torch):
        raise InputError(f"Cannot index a {type(matrix).__name__}. Give a path, or a SciPy or torch sparse matrix.")
    if matrix.ndim != 2 or "complex" in str(matrix.dtype) or (is_torch and matrix.dense_dim() == 1):
        raise InputError("Give a matrix of real numbers, with a row for each document and a column for each token.")
    if is_scipy:
        csr = matrix.tocsr()
        if not csr.has_canonical_format:
            csr = csr.copy()
            csr.sum_duplicates()
        return csr.indptr.astype(np.int64), csr.indices, csr.data
    coo = matrix.detach().cpu().to_sparse_coo().coalesce()
    (rows, columns), values = coo.indices().numpy(), coo.values()
    if values.is_floating_point() and values.element_size() < 4:  # NumPy has no bfloat16
        values = values.float()
    return np.searchsorted(rows, np.arange(matrix.shape[0] + 1)), columns, values.numpy()


def _in_column_order(tokens: Iterable[str] | Mapping[str, int] | None) -> Iterable[str] | None:
    if not isinstance(tokens, Mapping):
        return tokens
    if set(tokens.values()) != set(range(len(tokens))):
        raise InputError("A vocabulary that is a mapping must give each token its own column, counting from 0.")
    return sorted(tokens, key=tokens.__getitem__)


def _labels(name: str, given: Iterable[str] | None, count: int, axis: str) -> list[str]:
    remedy = f"Give `{name}` a list with a string for each {axis} of the matrix."
    if not isinstance(given, Iterable) or isinstance(given, str | set | frozenset):
        raise InputError(remedy)
    labels = list(given)
    if len(labels) != count:
        raise InputError(f"The matrix has {count:,} {axis}s, and `{name}` has {len(labels):,} entries. {remedy}")
    for position, label in enumerate(labels):
        if not isinstance(label, str):
            raise InputError(f"Entry {position} of `{name}` is {label!r}. {remedy}")
    return list(map(str, labels))
