"""Two 32-bit integers as one int64, so that NumPy can sort and match pairs as it does single values."""

import numpy as np


def pack_pairs(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An int64 for each pair. They sort by `first`, then by `second`."""
    return (first.astype(np.int64, copy=False) << 32) + second


def unpack_pairs(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `pack_pairs`, where no `second` is negative."""
    return packed >> 32, packed & 0xFFFFFFFF
