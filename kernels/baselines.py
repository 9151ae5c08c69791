"""The other ways to score a batch on a GPU. Each fills a dense [queries, documents] matrix, then takes its top k.

They add in float32, which is exact while scores stay below 2**24, and leave ties in any order.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
import triton
import triton.language as tl

from gpusparse_pyserini._core.batch import QueryBatch
from gpusparse_pyserini._core.index import Index

MAX_BATCH = 500  # 18 GB of scores at MS MARCO's size


def _starts(lengths: torch.Tensor) -> torch.Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


class Postings:
    """An index on the GPU, by term and by document."""

    def __init__(self, index: Index, device: str) -> None:
        self.size, self.terms, self.device = index.num_docs, len(index.terms), device
        self.host_starts = index.term_starts
        self.starts = torch.tensor(index.term_starts, device=device)
        self.docs = torch.tensor(index.docs, device=device)
        self.weights = torch.tensor(index.weights.view(np.int16), device=device).float()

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


class ScatterAdd:
    """GPUSparse's fused kernel: a program for each query and term, over lists padded to whole warps."""

    name = "scatter-add"
    settings = [(256, 8), (1024, 4), (1024, 32), (4096, 32)]  # postings in a step, and warps

    def __init__(self, postings: Postings) -> None:
        self.size, lengths = postings.size, postings.starts.diff()
        self.starts = _starts((lengths + 31) // 32 * 32)
        at = (self.starts - postings.starts)[:-1].repeat_interleave(lengths)
        at += torch.arange(len(at), device=at.device)
        self.docs = postings.docs.new_full([int(self.starts[-1])], -1)
        self.impacts = postings.weights.new_zeros(len(self.docs))
        self.docs[at], self.impacts[at] = postings.docs, postings.weights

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


class DocParallel:
    """GPUSparse's other kernel: a program for each block of documents, over a forward index."""

    name = "doc-parallel"
    settings = [(16, 32, 1), (32, 4, 32), (16, 2, 128)]  # documents, postings in a step, and queries that share them
    large_batch_settings = settings[1:]  # sharing nothing would take seconds

    def __init__(self, postings: Postings) -> None:
        self.size, self.terms, self.forward = postings.size, postings.terms, postings.by_document

    def scores(self, queries: Queries, setting: tuple[int, int, int]) -> torch.Tensor:
        scores = queries.weights.new_empty(queries.count, self.size)
        programs = triton.cdiv(self.size, setting[0]) * triton.cdiv(queries.count, setting[2])
        columns = queries.as_columns(self.terms)
        _score_documents[(programs,)](*self.forward, columns, scores, self.size, queries.count, *setting)
        return scores


class IndexAdd:
    """SPARe's iterative mode: one `index_add_` for each term."""

    name = "index_add_"
    settings = [None]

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


class Cusparse:
    """The documents as a CSR matrix, times the dense queries, through `torch.sparse`."""

    name = "cuSPARSE"
    settings = [32, 128]  # queries in one product

    def __init__(self, postings: Postings) -> None:
        self.matrix = torch.sparse_csr_tensor(*postings.by_document, (postings.size, postings.terms))

    def scores(self, queries: Queries, setting: int) -> torch.Tensor:
        columns = queries.as_columns(self.matrix.shape[1])
        if queries.count == 1:
            return (self.matrix @ columns[:, 0])[None]
        scores = columns.new_empty(queries.count, self.matrix.shape[0])
        for rows, some in zip(scores.split(setting), columns.split(setting, 1), strict=True):
            rows.copy_((self.matrix @ some.contiguous()).T)
        return scores


class DenseMatmul:
    """In float32, since the tensor cores' shorter floats would not be exact."""

    name = "dense"
    settings = [None]

    def __init__(self, postings: Postings) -> None:
        self.matrix = postings.weights.new_zeros(postings.terms, postings.size)
        self.matrix[torch.repeat_interleave(postings.starts.diff()), postings.docs] = postings.weights

    def scores(self, queries: Queries, setting: None) -> torch.Tensor:
        return queries.as_columns(len(self.matrix)).T @ self.matrix


def baselines_that_fit(index: Index) -> list[type]:
    dense = [DenseMatmul] if index.num_docs * len(index.terms) * 4 < 40e9 else []
    return [ScatterAdd, DocParallel, IndexAdd, Cusparse, *dense]
