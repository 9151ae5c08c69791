"""The distinct values of an array."""

import numpy as np


def distinct(values: np.ndarray) -> np.ndarray:
    """The distinct values, ascending. `np.unique` hashes before it sorts, which takes many times as long."""
    values = np.sort(values)
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])
