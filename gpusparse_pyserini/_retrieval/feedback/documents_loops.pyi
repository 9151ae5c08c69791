import numpy as np

from ..._core.index import Index

SCAN_STEPS_PER_SEARCH: int

def find_postings(
    index: Index, terms: np.ndarray, docs: np.ndarray, is_wanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
def by_document(
    slots: np.ndarray, terms: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]: ...
