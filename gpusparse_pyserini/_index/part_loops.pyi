from collections.abc import Sequence
from typing import Any

import numpy as np

def count_losses(
    reader: Any, terms: np.ndarray, log: np.ndarray, deleted: np.ndarray, counts: np.ndarray, bounds: tuple[int, int]
) -> None: ...
def read_lists(parts: Sequence[Any], own_terms: np.ndarray, room: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
