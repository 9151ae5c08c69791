import numpy as np

from .._core.batch import QueryBatch
from .._core.index import Index

def score_pairs(index: Index, queries: QueryBatch, rows: np.ndarray, docs: np.ndarray, scores: np.ndarray) -> None: ...
def term_share(index: Index, term: int, query_weight: float, doc: int) -> float | None: ...
