import numpy as np

from .batch import QueryBatch
from .formula import Formula
from .index import Index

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
