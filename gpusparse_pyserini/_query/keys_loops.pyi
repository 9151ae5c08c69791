from collections.abc import Sequence
from typing import Any

import numpy as np

NO_HIT: int
SCORE_SHIFT: int

def merge_rows(left: np.ndarray, right: np.ndarray, merged: np.ndarray) -> None: ...
def are_ranking(keys: np.ndarray) -> bool: ...
def number_keys(keys: np.ndarray, tie_order: np.ndarray) -> None: ...
def join_rows(
    best: np.ndarray, keys: np.ndarray, docid_tables: Sequence[Any], first_doc: int, rows: tuple[int, int]
) -> None: ...
