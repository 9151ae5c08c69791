import numpy as np

from ..._index.segments.segment import Segment
from ..._query.batch import QueryBatch
from ..._query.formula import Formula

def score_pairs(
    segment: Segment,
    queries: QueryBatch,
    scoring: Formula,
    owners: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
    bounds: tuple[int, int],
) -> None: ...
def entry_share(segment: Segment, scoring: Formula, entry: int, term: int, doc: int) -> float | None: ...
