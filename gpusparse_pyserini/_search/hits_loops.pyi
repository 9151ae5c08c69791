from collections.abc import Callable
from typing import Any

import numpy as np

def make_hits(
    make_hit: Callable[[str, float, int], Any],
    offsets: np.ndarray,
    arrays: Any,
    docids_table: Any,
) -> list[list[Any]]: ...
