from collections.abc import Sequence
from typing import Any

import numpy as np

NO_HIT: int
SCORE_SHIFT: int

def merge_rows(left: np.ndarray, right: np.ndarray, merged: np.ndarray) -> None: ...
def join_rows(
    best: np.ndarray,
    keys: np.ndarray,
    docid_tables: Sequence[Any],
    first_order: np.ndarray,
    tie_order: np.ndarray,
    first_doc: int,
    rows: tuple[int, int],
) -> None: ...
def hit_offsets(keys: np.ndarray, first: int) -> tuple[np.ndarray, int]: ...
def decode_rows(
    keys: np.ndarray,
    offsets: np.ndarray,
    tie_order: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
    rows: tuple[int, int],
) -> None: ...
