import numpy as np

from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.formula import Formula

def search(
    segment: Segment, queries: QueryBatch, scoring: Formula, rows: range, docs: range, tile_size: int, keys: np.ndarray
) -> None: ...
