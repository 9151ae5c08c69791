"""The baselines that fill a dense [queries, documents] matrix of scores, and then take its top k.

Their settings are those that won some case on an H100.
"""

from abc import abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import triton
import triton.language as tl
from interface import Baseline, Postings, Queries, Top


class FullMatrix(Baseline):
    def prepare(self, queries: Queries, k: int, setting: Any) -> Callable[[], Top]:
        return lambda: self.scores(queries, setting).topk(k)

    @abstractmethod
    def scores(self, queries: Queries, setting: Any) -> torch.Tensor:
        """The float32 [queries, documents] matrix."""


@triton.jit
def _scatter_add(docs, impacts, starts, terms, weights, rows, scores, size, BLOCK: tl.constexpr):
    pair = tl.program_id(0)
    term, weight = tl.load(terms + pair), tl.load(weights + pair)
    row = scores + tl.load(rows + pair) * size
    stop = tl.load(starts + term + 1)
    for start in range(tl.load(starts + term), stop, BLOCK):
        at = start + tl.arange(0, BLOCK)
        doc = tl.load(docs + at, at < stop, -1)
        tl.atomic_add(row + doc, tl.load(impacts + at, at < stop) * weight, doc >= 0, "relaxed")


class ScatterAdd(FullMatrix):
    """GPUSparse's fused kernel: a program for each query and term, over lists padded to whole warps."""

    name = "scatter-add"

    def __init__(self, postings: Postings) -> None:
        self.size, lengths = postings.size, postings.starts.diff()
        self.starts = torch.cat([lengths.new_zeros(1), ((lengths + 31) // 32 * 32).cumsum(0)])
        at = (self.starts - postings.starts)[:-1].repeat_interleave(lengths)
        at += torch.arange(len(at), device=at.device)
        self.docs = postings.docs.new_full([int(self.starts[-1])], -1)
        self.impacts = postings.weights.new_zeros(len(self.docs))
        self.docs[at], self.impacts[at] = postings.docs, postings.weights

    def settings(self, queries: Queries) -> list[tuple[int, int]]:
        """Postings in a step, and warps."""
        return [(1024, 4), (1024, 32), (4096, 32)]

    def scores(self, queries: Queries, setting: tuple[int, int]) -> torch.Tensor:
        scores = self.impacts.new_zeros(queries.count, self.size)
        lists, pairs = (self.docs, self.impacts, self.starts), (queries.terms, queries.weights, queries.rows)
        _scatter_add[(len(queries.terms),)](*lists, *pairs, scores, self.size, setting[0], num_warps=setting[1])
        return scores


@triton.jit
def _score_documents(
    starts, terms, impacts, columns, scores, size, queries, DOCS: tl.constexpr, STEP: tl.constexpr, GROUP: tl.constexpr
):
    groups = tl.cdiv(queries, GROUP)
    doc = tl.program_id(0) // groups * DOCS + tl.arange(0, DOCS)
    query = tl.program_id(0) % groups * GROUP + tl.arange(0, GROUP)
    start, stop = tl.load(starts + doc, doc < size, 0), tl.load(starts + doc + 1, doc < size, 0)
    totals = tl.zeros([DOCS, STEP, GROUP], tl.float32)
    for first in range(0, tl.max(stop - start), STEP):
        at = start[:, None] + first + tl.arange(0, STEP)[None, :]
        term, impact = tl.load(terms + at, at < stop[:, None], 0), tl.load(impacts + at, at < stop[:, None], 0)
        weight = tl.load(columns + term[:, :, None] * queries + query[None, None, :], query[None, None, :] < queries, 0)
        totals += impact[:, :, None] * weight
    out = scores + query[None, :].to(tl.int64) * size + doc[:, None]
    tl.store(out, tl.sum(totals, 1), (doc[:, None] < size) & (query[None, :] < queries))


class DocParallel(FullMatrix):
    """GPUSparse's other kernel: a program for each block of documents, over a forward index."""

    name = "doc-parallel"

    def __init__(self, postings: Postings) -> None:
        self.size, self.terms, self.forward = postings.size, postings.terms, postings.by_document

    def settings(self, queries: Queries) -> list[tuple[int, int, int]]:
        """Documents, postings in a step, and queries that share them."""
        return [(16, 32, 1) if queries.count == 1 else (32, 4, 32)]

    def scores(self, queries: Queries, setting: tuple[int, int, int]) -> torch.Tensor:
        scores = queries.weights.new_empty(queries.count, self.size)
        programs = triton.cdiv(self.size, setting[0]) * triton.cdiv(queries.count, setting[2])
        columns = queries.as_columns(self.terms)
        _score_documents[(programs,)](*self.forward, columns, scores, self.size, queries.count, *setting)
        return scores


class IndexAdd(FullMatrix):
    """SPARe's iterative mode: one `index_add_` for each term."""

    name = "index_add_"

    def __init__(self, postings: Postings) -> None:
        self.postings = postings

    def scores(self, queries: Queries, setting: None) -> torch.Tensor:
        postings, batch = self.postings, queries.host
        scores = postings.weights.new_zeros(queries.count, postings.size)
        bounds = postings.host_starts[batch.terms].tolist(), postings.host_starts[batch.terms + 1].tolist()
        lists = list(zip(*bounds, batch.weights.tolist(), strict=True))
        for row, (first, last) in zip(scores, pairwise(batch.starts), strict=True):
            for start, stop, weight in lists[first:last]:
                row.index_add_(0, postings.docs[start:stop], postings.weights[start:stop], alpha=weight)
        return scores


class Cusparse(FullMatrix):
    """The documents as a CSR matrix, times the dense queries, through `torch.sparse`."""

    name = "cuSPARSE"

    def __init__(self, postings: Postings) -> None:
        self.matrix = torch.sparse_csr_tensor(*postings.by_document, (postings.size, postings.terms))

    def settings(self, queries: Queries) -> list[int]:
        """Queries in one product."""
        return [128]

    def scores(self, queries: Queries, setting: int) -> torch.Tensor:
        columns = queries.as_columns(self.matrix.shape[1])
        if queries.count == 1:
            return (self.matrix @ columns[:, 0])[None]
        scores = columns.new_empty(queries.count, self.matrix.shape[0])
        for rows, some in zip(scores.split(setting), columns.split(setting, 1), strict=True):
            rows.copy_((self.matrix @ some.contiguous()).T)
        return scores


class DenseMatmul(FullMatrix):
    """In float32, since the tensor cores' shorter floats would not be exact."""

    name = "dense"

    def __init__(self, postings: Postings) -> None:
        self.matrix = postings.weights.new_zeros(postings.terms, postings.size)
        self.matrix[torch.repeat_interleave(postings.starts.diff()), postings.docs] = postings.weights

    def scores(self, queries: Queries, setting: None) -> torch.Tensor:
        return queries.as_columns(len(self.matrix)).T @ self.matrix
