import numpy as np

from .._index.strings import StringTable
from .builtin_loops import Analyzer

def count_terms(
    analyzer: Analyzer, table: StringTable
) -> tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]: ...
