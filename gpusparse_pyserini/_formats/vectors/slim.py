"""SLIM's encoded corpus: a folder with sparse_vec.npz and sparse_range.pkl."""

import pickle
import zipfile
import zlib
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from ..._util.errors import InputError, import_optional

_DAMAGE = (OSError, EOFError, LookupError, OverflowError, TypeError, ValueError)


def read_slim_corpus(folder: Path) -> tuple[Any, np.ndarray]:
    """A SciPy [tokens, vocabulary] matrix, and the [documents, 2] start and stop of each document's rows in it."""
    sparse = import_optional("scipy.sparse", "SLIM")
    try:
        with (folder / "sparse_range.pkl").open("rb") as file:
            ranges = np.array(_PlainUnpickler(file).load(), np.int64).reshape(-1, 2)
        tokens = sparse.load_npz(folder / "sparse_vec.npz").tocsr()
        tokens.check_format()
        starts, stops = ranges.T
        if not ((starts >= 0) & (starts <= stops) & (stops <= tokens.shape[0])).all():
            raise ValueError("the ranges do not fit the vectors")
    except (*_DAMAGE, pickle.UnpicklingError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read the encoded corpus {folder}: {error}. "
            "Give the folder that holds SLIM's sparse_range.pkl and sparse_vec.npz."
        ) from error
    return tokens, ranges


class _PlainUnpickler(pickle.Unpickler):
    """Reads lists, tuples and numbers, and cannot run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"sparse_range.pkl calls for {module}.{name}, and may hold only pairs of numbers")
