from typing import Any

import numpy as np

from .._index.strings import StringTable
from .._java.documents import StoredDocuments

class Hit:
    docid: str
    score: float
    lucene_docid: int
    lucene_document: Any
    raw: str | None
    contents: str | None

    def __init__(self, docid: str, score: float, lucene_docid: int) -> None: ...
    def __getattr__(self, name: str) -> Any: ...
    def __setattr__(self, name: str, value: Any) -> None: ...

class PairHit(Hit):
    def __getitem__(self, place: int | slice) -> Any: ...
    def __len__(self) -> int: ...

def make_hits(
    hit_type: type[Hit],
    documents: StoredDocuments | None,
    offsets: np.ndarray,
    docs: np.ndarray,
    scores: np.ndarray,
    table: StringTable,
) -> list[list[Hit]]: ...
