import numpy as np

from .._index.strings import StringTable
from .builtin_loops import Analyzer

class Counter:
    def __init__(self, analyzer: Analyzer) -> None: ...
    def count(self, table: StringTable) -> tuple[np.ndarray, ...]: ...
