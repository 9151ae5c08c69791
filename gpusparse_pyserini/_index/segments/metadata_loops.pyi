from typing import Any

import numpy as np

WHOLE_CHARACTERS: int

def shortened(text: str) -> str: ...

class OpenChunk:
    fields: dict[str, dict[Any, tuple[list[int], list[int], dict[Any, int]]]]
    doc_count: int
    held_bytes: int
    def add(self, fields: dict[str, Any]) -> None: ...

def mark(bits: np.ndarray, first_doc: int, passes: np.ndarray, codes: np.ndarray, docs: np.ndarray | None) -> None: ...
