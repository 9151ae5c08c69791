import numpy as np

def keep_terms(
    lengths: np.ndarray,
    terms: np.ndarray,
    weights: np.ndarray,
    idf: np.ndarray,
    min_idf: float,
    weight_limit: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, int, int]: ...
