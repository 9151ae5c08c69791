from typing import Any

import numpy as np

from ...._query.batch import QueryBatch
from ..load.layout import Layout

class Request:
    kind: int
    queries: int
    sent_length: int
    length: int
    chunk_count: int
    table_length: int
    def __init__(
        self, layout: Layout, queries: QueryBatch, part: range, floors: np.ndarray, restrictions: Any
    ) -> None: ...
    def write(self, out: np.ndarray) -> None: ...

def inexact(keys: np.ndarray, missed: np.ndarray, floors: np.ndarray) -> list[int]: ...
