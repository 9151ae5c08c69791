import numpy as np

from .._core.index import Index

def search(
    index: Index,
    terms: np.ndarray,
    weights: np.ndarray,
    listed: np.ndarray,
    is_allowed: bool,
    first_doc: int,
    last_doc: int,
    tile_size: int,
    heap: np.ndarray,
) -> None: ...
