from typing import Any

import numpy as np

def add_strings(room: Any, count: int, slots: np.ndarray, wanted_table: Any) -> tuple[np.ndarray, int]: ...
