from typing import Any

import numpy as np

def merge_lists(old: Any, new: Any, sources: np.ndarray, room: int) -> tuple[np.ndarray, ...]: ...
