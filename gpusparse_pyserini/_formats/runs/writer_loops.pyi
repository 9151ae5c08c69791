import numpy as np

from ..._index.strings import StringTable
from .shaping import RunLines

def format_lines(qids_table: StringTable, lines: RunLines, tag: bytes, is_trec: bool) -> np.ndarray: ...
