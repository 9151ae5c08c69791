import numpy as np

from .._core.strings import StringTable
from .run_shaping import RunLines

def format_lines(qids_table: StringTable, lines: RunLines, tag: bytes, is_trec: bool) -> np.ndarray: ...
