"""What every baseline is given, and what it returns.

Baselines add in float32, which is exact while scores stay below 2**24, and leave ties in any order.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch

from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._query.batch import QueryBatch

Top = tuple[torch.Tensor, torch.Tensor]  # [queries, k] scores, best first, and the numbers of their documents


class Postings:
    """An index on the GPU, by term and by document."""

    def __init__(self, index: Index, device: str) -> None:
        self.size, self.terms, self.device = index.num_docs, len(index.terms), device
        self.host_starts, docs, weights = index.postings.read(np.arange(len(index.terms)))
        self.starts = torch.tensor(self.host_starts, device=device)
        self.docs = torch.tensor(docs, device=device)
        self.weights = torch.tensor(weights, device=device).float()

    @cached_property
    def by_document(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        docs, order = self.docs.sort(stable=True)
        starts = torch.searchsorted(docs, torch.arange(self.size + 1, dtype=torch.int32, device=self.device))
        terms = torch.searchsorted(self.starts, order, right=True, out_int32=True) - 1
        return starts.int(), terms, self.weights[order]


class Queries:
    """A batch that is already on the GPU, so that no baseline pays for the copy."""

    def __init__(self, batch: QueryBatch, device: str) -> None:
        self.host, self.count = batch, len(batch)
        self.terms, self.weights = (torch.tensor(each, device=device) for each in (batch.terms, batch.weights))
        self.rows = torch.tensor(np.repeat(np.arange(len(batch)), np.diff(batch.starts)), device=device)

    def as_columns(self, terms: int) -> torch.Tensor:
        dense = self.weights.new_zeros(terms, self.count)
        dense[self.terms, self.rows] = self.weights
        return dense


class Baseline(ABC):
    """Another way to search on a GPU. Each is made from `Postings`."""

    name: str

    def settings(self, queries: Queries) -> Sequence[Any]:
        """The settings that are worth trying for a batch."""
        return [None]

    @abstractmethod
    def prepare(self, queries: Queries, k: int, setting: Any) -> Callable[[], Top]:
        """A function that searches the batch. k is at most the number of documents, and some hits may score 0."""
