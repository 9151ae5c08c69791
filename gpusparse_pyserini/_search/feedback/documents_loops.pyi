from typing import Any

import numpy as np

def eligible_entries(documents: Any, docs: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
