import numpy as np

from .._core.batch import DocSet, QueryBatch
from .._core.formula import Formula
from .._core.index import Index

def search(
    index: Index,
    queries: QueryBatch,
    scoring: Formula,
    row: int,
    doc_set: DocSet,
    docs: range,
    tile_size: int,
    heap: np.ndarray,
) -> None: ...
