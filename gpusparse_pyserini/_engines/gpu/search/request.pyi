from typing import Any

import numpy as np

from ...._query.batch import QueryBatch
from ..load.layout import Layout

HEADER: int
QUERY_COUNT: int
TERM_COUNT: int
PIECE_COUNT: int
FIRST_CLAUSE: int
CLAUSE_COUNT: int
FIRST_TERM: int
OWN_TERMS: int
FIRST_ENTRY: int
ENTRY_COUNT: int
SEARCH_STEPS: int
FLOOR: int
TABLE_START: int
HASH_BITS: int
FIRST_LISTED: int
LISTED_COUNT: int
FILTER_ROW: int
ENTRY: int
TERM: int
WEIGHT: int
SEGMENT: int
PIECES: int
PEAK: int
LENGTH: int
RANK: int

class Request:
    kind: int
    queries: int
    sent_length: int
    length: int
    piece_count: int
    table_length: int
    def __init__(
        self, layout: Layout, queries: QueryBatch, rows: range, floors: np.ndarray, restrictions: Any
    ) -> None: ...
    def write(self, out: np.ndarray) -> None: ...

def unproved(keys: np.ndarray, missed: np.ndarray, floors: np.ndarray) -> list[int]: ...
