from collections.abc import Sequence

import numpy as np

from ...._query.filters import DocBits, DocSet

def sort_out(filters: Sequence[DocSet | DocBits | None], most_excluded: int) -> tuple[list[DocSet | DocBits], int]: ...
def list_documents(
    filters: Sequence[DocSet | DocBits | None], bitmaps: dict[DocSet | DocBits, int], shard_docs: range
) -> tuple[np.ndarray, np.ndarray]: ...
