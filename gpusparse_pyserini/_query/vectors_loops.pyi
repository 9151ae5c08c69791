from typing import Any

import numpy as np

def flatten_dicts(
    vectors: list[Any], terms_table: Any, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None: ...
