import numpy as np

from ..._core.batch import QueryBatch
from .layout import Layout

UPPER_HALF: int
NUMBER_SHIFT: int
MAX_TILE_WEIGHT: int
ROW: int
TO_NOTE: int
FIRST_PIECE: int
LAST_PIECE: int
FLOOR: int
SEARCH_STEPS: int
EXACT: int

def score_units(layout: Layout, queries: QueryBatch) -> np.ndarray: ...
def safe_thresholds(keys: np.ndarray, units: np.ndarray) -> np.ndarray: ...

class Plan:
    queries: int
    length: int
    is_bounded: bool
    def __init__(
        self, layout: Layout, queries: QueryBatch, rows: range, units: np.ndarray, floors: np.ndarray
    ) -> None: ...
    def write(self, out: np.ndarray) -> None: ...
