import numpy as np

from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.formula import Formula

def search(
    segment: Segment,
    queries: QueryBatch,
    scoring: Formula,
    tile_size: int,
    docs: range,
    rows: range,
    keys: np.ndarray,
    skips: bool,
) -> None: ...
