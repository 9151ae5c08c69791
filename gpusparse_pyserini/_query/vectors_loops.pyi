from typing import Any

import numpy as np

def flatten_dicts(
    vectors: list[Any], terms_table: Any, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
def keep_terms(
    lengths: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    idf: np.ndarray,
    min_idf: float,
    weight_limit: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]: ...
