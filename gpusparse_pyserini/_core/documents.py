"""Document vectors as arrays, on their way into an index."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class Documents:
    """Some documents, with a row, a token and a weight for each of their postings."""

    docids: Sequence[str]
    rows: np.ndarray  # places in `docids`, ascending
    tokens: np.ndarray  # numbers from a Vocabulary
    weights: np.ndarray  # float64
    place: Callable[[int], str]  # where the user can find a row

    def only(self, is_kept: np.ndarray) -> "Documents":
        if is_kept.all():
            return self
        return replace(self, rows=self.rows[is_kept], tokens=self.tokens[is_kept], weights=self.weights[is_kept])
