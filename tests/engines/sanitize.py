"""Run every kernel at its default settings on a small index, for compute-sanitizer to watch:

PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck python tests/engines/sanitize.py
compute-sanitizer --tool racecheck python tests/engines/sanitize.py
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gpusparse_pyserini._core.batch import DocSet
from gpusparse_pyserini._core.index import open_index
from gpusparse_pyserini._core.scoring import ImpactModel
from gpusparse_pyserini._engines.cpu import CpuEngine
from gpusparse_pyserini._engines.gpu.attempt import Tuning
from gpusparse_pyserini._engines.gpu.engine import GpuEngine, ptx_capability
from gpusparse_pyserini._engines.gpu.memory import lay_out_shards

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.indexes import random_collection, random_queries, write_index  # noqa: E402


def main(folder: Path) -> None:
    index = open_index(write_index(folder, random_collection(1, 20_000)))
    docs = range(index.num_docs)
    device = torch.device("cuda", 0)
    # Some lists are sparse, programs take several queries, and only the unfiltered batches with a small k are graphs.
    tuning = Tuning(ptx_capability(device), dense_lists=6, programs=2, counted_pairs=1000)
    engine = GpuEngine(index, lay_out_shards(index, docs, dense_lists=tuning.dense_lists), device, tuning=tuning)
    mixed = ImpactModel(index, True).weigh(random_queries(2, 3) + random_queries(3, 3, weights=[0.3, 0]), 0)
    filtered = replace(mixed, filters=[DocSet(np.arange(0, 20_000, 3, dtype=np.int32), True), None] * 3)
    for batch, k in [(mixed, 10), (filtered, 10), (mixed, 100), (mixed, 3000)]:
        if not np.array_equal(engine.search(batch, k), CpuEngine(index, docs).search(batch, k)):
            raise SystemExit("The GPU and the CPU disagree.")
    print("The GPU and the CPU agree.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
