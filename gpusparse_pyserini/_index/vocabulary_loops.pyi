import numpy as np

from .strings import StringTable

def add_strings(
    room: StringTable, count: int, slots: np.ndarray, wanted_table: StringTable
) -> tuple[np.ndarray, int]: ...
def mark_odd_tokens(table: StringTable, is_odd_character: np.ndarray, most_bytes: int) -> np.ndarray: ...
