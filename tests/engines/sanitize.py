"""Run every kernel on a small index with tiles of the default size, for compute-sanitizer to watch:

compute-sanitizer --tool memcheck python tests/engines/sanitize.py
compute-sanitizer --tool racecheck python tests/engines/sanitize.py
"""

import math
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from gpusparse_pyserini._engines.base import Engine
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._engines.gpu.engine import GpuEngine
from gpusparse_pyserini._engines.gpu.load.memory import lay_out_shards
from gpusparse_pyserini._engines.gpu.runtime.buffer import Buffer
from gpusparse_pyserini._engines.gpu.runtime.gpu import Gpu
from gpusparse_pyserini._engines.gpu.search.attempt import Attempt
from gpusparse_pyserini._engines.gpu.search.sizes import SLOTS_PER_THREAD, Tuning
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._query.batch import QueryBatch
from gpusparse_pyserini._query.filters import DocSet
from gpusparse_pyserini._query.keys import numbered
from gpusparse_pyserini._query.similarity import Bm25, Qld

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.engines import impact_batch, text_batch
from support.indexes import random_collection, random_queries, write_index  # noqa: E402
from support.texts import random_documents, random_texts, write_text_index  # noqa: E402

DOCS = 40_000


def keys_of(index: Index, engine: Engine, batch: QueryBatch, k: int) -> np.ndarray:
    return numbered(engine.search(batch, k), index.segments[0])


def impact_answers(index: Index, engine: Engine) -> list[np.ndarray]:
    queries = random_queries(2, 7) + random_queries(3, 3, weights=[0.3, 0]) + [{"t0": 2**30, "t1": 1e-3}]
    batch, docs = impact_batch(index, queries, 0), np.arange(0, DOCS, 3, dtype=np.int32)
    filters = [DocSet(docs, True), DocSet(docs[:50], True), DocSet(docs[:50], False), DocSet(docs, False)]
    filters += [None] * (len(batch) - len(filters))
    searches = [
        (batch, 10),
        (replace(batch, filters=filters), 10),
        (batch, 100),
        (batch, 3000),
        (batch.slice(0, 1), 10),
    ]
    scores = engine.score(batch, np.arange(len(batch) + 1) * 9, docs[: 9 * len(batch)])
    return [*(keys_of(index, engine, *search) for search in searches), scores, np.sort(engine.rows(docs[:20]).weights)]


def text_answers(index: Index, engine: Engine) -> list[np.ndarray]:
    queries = [Counter(text.split()) for text in random_texts(2, 7)]
    boosts = {"contents": 1, "title": 0.3}
    return [keys_of(index, engine, text_batch(index, queries, each, boosts), 10) for each in (Bm25(), Qld())]


def allocate_each_array_by_itself(gpu: Gpu) -> None:
    """In one shared buffer, the sanitizer would not see a kernel stray from one array into the next."""

    def new(attempt: Attempt, dtype: type, *shape: int) -> Buffer:
        return gpu.allocate(math.prod(shape) * np.dtype(dtype).itemsize).at(0, dtype, *shape)

    Attempt._new = new


def check(folder: Path, answers: Callable[[Index, Engine], list[np.ndarray]]) -> None:
    index, gpu = open_index(folder), Gpu(0)
    allocate_each_array_by_itself(gpu)
    [segment] = index.segments
    expected = answers(index, CpuEngine(segment, range(DOCS)))
    [layout] = lay_out_shards(segment, range(DOCS), dense_lists=6)  # so that some lists are sparse
    usual = Tuning(gpu.capability, layout.tile_size, layout.tile_size // SLOTS_PER_THREAD)
    # Queries form groups, programs take several groups, and keys are sorted unless they are very few.
    tuning = replace(usual, shared_pairs=0, row_cost=1, programs=2, counted_pairs=100_000)
    for holds_rows in (True, False):
        engine = GpuEngine(segment, [replace(layout, holds_rows=holds_rows)], gpu, tuning=tuning)
        if not all(map(np.array_equal, answers(index, engine), expected)):
            raise SystemExit("The GPU and the CPU disagree.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        check(write_index(Path(temporary, "impact"), random_collection(1, DOCS)), impact_answers)
        check(write_text_index(Path(temporary, "text"), random_documents(1, DOCS)), text_answers)
    print("The GPU and the CPU agree.")
