import numpy as np

NO_HIT: int
SCORE_SHIFT: int

def merge_rows(left: np.ndarray, right: np.ndarray, merged: np.ndarray) -> None: ...
