from collections.abc import Sequence

import numpy as np

from ...._query.batch import DocSet

def sort_out(filters: Sequence[DocSet | None], most_excluded: int) -> tuple[list[DocSet], int]: ...
def list_documents(
    filters: Sequence[DocSet | None], with_bits: list[DocSet], shard_docs: range
) -> tuple[np.ndarray, np.ndarray]: ...
