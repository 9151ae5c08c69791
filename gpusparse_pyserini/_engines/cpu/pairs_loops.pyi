import numpy as np

from ..._index.index import Index
from ..._query.batch import QueryBatch
from ..._query.formula import Formula

def score_pairs(
    index: Index,
    queries: QueryBatch,
    scoring: Formula,
    owners: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
    bounds: tuple[int, int],
) -> None: ...
def entry_share(index: Index, scoring: Formula, entry: int, term: int, doc: int) -> float | None: ...
