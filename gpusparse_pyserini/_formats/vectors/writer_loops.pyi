from typing import Any

import numpy as np

def format_vectors(rows: Any, quoted_terms: Any) -> tuple[list[bytes], np.ndarray]: ...
