import numpy as np

from .postings import ListParts, Postings

def find_parts(reader: Postings, docs: range, parts: ListParts, bounds: tuple[int, int]) -> None: ...
def copy_parts(
    reader: Postings,
    terms: np.ndarray,
    skipped: np.ndarray,
    sizes: np.ndarray,
    start: int,
    docs: np.ndarray,
    weight_bytes: np.ndarray,
) -> None: ...
