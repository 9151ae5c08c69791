from typing import Any

WHOLE_CHARACTERS: int

def shortened(text: str) -> str: ...

class OpenChunk:
    fields: dict[str, dict[Any, tuple[list[int], list[int], dict[Any, int]]]]
    doc_count: int
    held_bytes: int
    def add(self, fields: dict[str, Any]) -> None: ...
