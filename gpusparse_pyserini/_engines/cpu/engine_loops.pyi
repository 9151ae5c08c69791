import numpy as np

from ..._index.index import Index
from ..._query.batch import DocSet, QueryBatch
from ..._query.formula import Formula

def search(
    index: Index,
    queries: QueryBatch,
    scoring: Formula,
    row: int,
    doc_set: DocSet,
    docs: range,
    tile_size: int,
    keys: np.ndarray,
) -> None: ...
