import numpy as np

from .._index.strings import StringTable

class Analyzer:
    def terms(self, encoded: bytes) -> list[str]: ...

class Whitespace(Analyzer):
    def __init__(self, is_space: np.ndarray) -> None: ...

class English(Analyzer):
    def __init__(self, tables: tuple[np.ndarray, ...], stopwords: StringTable, stems: bool) -> None: ...
