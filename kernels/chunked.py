"""GPUSparse's revised design, from its description: score a chunk of documents, and keep what beats a running k-th.

A chunk's scores fit the L2 cache. Each query keeps its candidates in a row that is pruned to the best k every few
chunks, which raises its threshold. The row has room for every document of those chunks, so no order of documents can
overflow it, and the host never waits for the GPU.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from interface import Baseline, Postings, Queries, Top

_CHUNKS_PER_PRUNING = 16


class Blocks(NamedTuple):
    """What one program handles at a time, in the kernels that are not tuned."""

    edges: int = 128
    scores: int = 2048
    candidates: int = 2048


class Setting(NamedTuple):
    chunk: int  # documents
    split: int  # programs that share one query's term in one chunk
    block: int  # postings in a program's step


@triton.jit(do_not_specialize=["edges", "steps"])
def _find_cuts(docs, starts, terms, cuts, edges, size, steps, BLOCK: tl.constexpr):
    """cuts[t, e] is the first posting of terms[t] whose document is at least e * size."""
    slot, edge = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    term = tl.load(terms + slot)
    low = tl.load(starts + term) + tl.zeros([BLOCK], tl.int64)
    high = tl.where(edge < edges, tl.load(starts + term + 1), low)
    for _ in range(steps):
        middle, is_open = (low + high) >> 1, low < high
        is_before = tl.load(docs + middle, is_open, 0) < edge.to(tl.int64) * size
        low, high = tl.where(is_open & is_before, middle + 1, low), tl.where(is_before, high, middle)
    tl.store(cuts + slot * edges + edge, low, edge < edges)


@triton.jit(do_not_specialize=["edges", "chunk"])
def _scatter_chunk(docs, impacts, cuts, slots, weights, rows, scores, edges, size, chunk, BLOCK: tl.constexpr):
    pair = tl.program_id(0)
    cut, weight = cuts + tl.load(slots + pair) * edges + chunk, tl.load(weights + pair)
    row, stop = scores + (tl.load(rows + pair) - chunk) * size, tl.load(cut + 1)
    for start in range(tl.load(cut) + tl.program_id(1) * BLOCK, stop, BLOCK * tl.num_programs(1)):
        at = start + tl.arange(0, BLOCK)
        doc, impact = tl.load(docs + at, at < stop), tl.load(impacts + at, at < stop)
        tl.atomic_add(row + doc, impact * weight, at < stop, "relaxed")


@triton.jit(do_not_specialize=["room", "chunk"])
def _keep_and_clear(scores, thresholds, counts, kept_scores, kept_docs, room, size, chunk, BLOCK: tl.constexpr):
    row, place = tl.program_id(1).to(tl.int64), tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    score = tl.load(scores + row * size + place, place < size, 0.0)
    tl.store(scores + row * size + place, 0.0, place < size)
    beats = score > tl.load(thresholds + row)  # k candidates already reach it, so a tie is not needed
    count = tl.sum(beats.to(tl.int32))
    if count > 0:
        at = row * room + tl.atomic_add(counts + row, count, sem="relaxed") + tl.cumsum(beats.to(tl.int32), 0) - 1
        tl.store(kept_scores + at, score, beats)
        tl.store(kept_docs + at, chunk * size + place, beats)


@triton.jit
def _count_reaching(scores, count, bits, BLOCK: tl.constexpr):
    """How many scores are at least the float with these bits. Scores are not negative, so they order as their bits."""
    reaching = tl.zeros([BLOCK], tl.int32)
    for start in range(0, count, BLOCK):
        at = start + tl.arange(0, BLOCK)
        reaching += (tl.load(scores + at, at < count, -1.0).to(tl.int32, bitcast=True) >= bits).to(tl.int32)
    return tl.sum(reaching)


@triton.jit(do_not_specialize=["room", "k"])
def _prune(thresholds, counts, kept_scores, kept_docs, room, k, BLOCK: tl.constexpr):
    """Move a query's best k candidates to the front of its row, and make the least of them its threshold."""
    row = tl.program_id(0).to(tl.int64)
    scores, docs, count = kept_scores + row * room, kept_docs + row * room, tl.load(counts + row)
    if count > k:
        kth = tl.full([], 0, tl.int32)
        for bit in range(31):
            trial = kth | (0x40000000 >> bit)
            kth = tl.where(_count_reaching(scores, count, trial, BLOCK) >= k, trial, kth)
        ties_wanted, written = k - _count_reaching(scores, count, kth + 1, BLOCK), tl.full([], 0, tl.int32)
        for start in range(0, count, BLOCK):
            at = start + tl.arange(0, BLOCK)
            score, doc = tl.load(scores + at, at < count, -1.0), tl.load(docs + at, at < count)
            tl.debug_barrier()  # the stores below overwrite what other threads load
            bits = score.to(tl.int32, bitcast=True)
            ties = (bits == kth).to(tl.int32)
            stays = (bits > kth) | ((bits == kth) & (tl.cumsum(ties, 0) <= ties_wanted))
            to = written + tl.cumsum(stays.to(tl.int32), 0) - 1
            tl.store(scores + to, score, stays)
            tl.store(docs + to, doc, stays)
            written += tl.sum(stays.to(tl.int32))
            ties_wanted -= tl.sum(ties)
        tl.store(thresholds + row, kth.to(tl.float32, bitcast=True))
        tl.store(counts + row, k)


class Chunked(Baseline):
    name = "chunked"

    def __init__(self, postings: Postings, blocks: Blocks | None = None) -> None:
        self._blocks = blocks or Blocks()
        self.postings = postings

    def settings(self, queries: Queries) -> list[Setting]:
        """Around 2**22 scores at a time, the best on an H100 for 500 queries. Small batches are quick to try more."""
        powers = range(20, 25) if queries.count <= 32 else range(21, 24)
        chunks = {min(2**power // triton.next_power_of_2(queries.count), self.postings.size) for power in powers}
        shapes = [(16384, 256), (16384, 1024), (4096, 128), (4096, 512)]  # documents for each program, and its block
        return sorted({Setting(chunk, triton.cdiv(chunk, docs), block) for chunk in chunks for docs, block in shapes})

    def prepare(self, queries: Queries, k: int, setting: Setting) -> Callable[[], Top]:
        setting = setting._replace(chunk=min(max(setting.chunk, k), self.postings.size))
        chunks = triton.cdiv(self.postings.size, setting.chunk)
        search = partial(self._search, queries, *queries.terms.unique(return_inverse=True), k, setting)
        if not queries.terms.is_cuda:
            return partial(search, chunks)
        search(min(chunks, 2))  # compiles every kernel, which cannot be done during a capture
        return _Graph(partial(search, chunks))

    def _search(
        self, queries: Queries, terms: torch.Tensor, slots: torch.Tensor, k: int, setting: Setting, chunks: int
    ) -> Top:
        """Search the first `chunks` chunks. `terms` are the batch's distinct terms, and `slots` each entry's place."""
        postings, size, edges = self.postings, setting.chunk, chunks + 1
        cuts = postings.starts.new_empty(len(terms), edges)
        _find_cuts[len(terms), triton.cdiv(edges, self._blocks.edges)](
            postings.docs, postings.starts, terms, cuts, edges, size, postings.size.bit_length(), self._blocks.edges
        )
        scores = postings.weights.new_zeros(queries.count, size)
        lists, pairs = (postings.docs, postings.weights, cuts), (slots, queries.weights, queries.rows)
        scatter = partial(_scatter_chunk[len(slots), setting.split], *lists, *pairs, scores, edges, size)
        scatter(0, setting.block)
        if chunks == 1:
            return scores.topk(k)

        room = k + min(chunks - 1, _CHUNKS_PER_PRUNING) * size
        kept_scores, kept_docs = scores.new_empty(queries.count, room), postings.docs.new_empty(queries.count, room)
        kept_scores[:, :k], kept_docs[:, :k] = scores.topk(k, sorted=False)
        kept = kept_scores[:, :k].amin(1), kept_docs.new_full([queries.count], k), kept_scores, kept_docs, room
        scores.zero_()
        keep_and_clear = _keep_and_clear[triton.cdiv(size, self._blocks.scores), queries.count]
        for chunk in range(1, chunks):
            scatter(chunk, setting.block)
            keep_and_clear(scores, *kept, size, chunk, self._blocks.scores)
            done = chunk + 1
            # A threshold rises fastest at the start, so the first prunings come each time that the documents double.
            if done.bit_count() == 1 or done % _CHUNKS_PER_PRUNING == 0 or done == chunks:
                _prune[(queries.count,)](*kept, k, self._blocks.candidates)
        best, order = kept_scores[:, :k].sort(descending=True)
        return best, kept_docs.gather(1, order)


class _Graph:
    """A search as a CUDA graph, so that its thousand launches cost no time in Python. Each call reuses the result."""

    def __init__(self, search: Callable[[], Top]) -> None:
        self._search = search  # it holds tensors that the graph reads
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph):
            self._top = search()

    def __call__(self) -> Top:
        self._graph.replay()
        return self._top
