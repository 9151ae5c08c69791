from collections.abc import Sequence
from typing import Any

import numpy as np

UNKNOWN: int
KEPT: int
DROPPED: int

def count_listed_terms(queries: Sequence[Any]) -> list[Any]: ...
def flatten_dicts(vectors: list[Any], ranges: Sequence[Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
def keep_terms(
    lengths: np.ndarray, terms: np.ndarray, weights: np.ndarray, verdicts: np.ndarray, weight_limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]: ...
