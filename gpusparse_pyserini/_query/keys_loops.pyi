import numpy as np

NO_HIT: int
SCORE_SHIFT: int

def merge_rows(left: np.ndarray, right: np.ndarray, merged: np.ndarray) -> None: ...
def hit_offsets(keys: np.ndarray, first: int) -> tuple[np.ndarray, int]: ...
def decode_rows(
    keys: np.ndarray,
    offsets: np.ndarray,
    tie_order: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
    rows: tuple[int, int],
) -> None: ...
