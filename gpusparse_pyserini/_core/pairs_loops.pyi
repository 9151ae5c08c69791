import numpy as np

from .batch import QueryBatch
from .index import Index

def score_pairs(
    index: Index, queries: QueryBatch, owners: np.ndarray, docs: np.ndarray, scores: np.ndarray, bounds: tuple[int, int]
) -> None: ...
def term_share(index: Index, term: int, query_weight: float, doc: int) -> float | None: ...
