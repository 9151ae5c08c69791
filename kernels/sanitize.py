"""Run every kernel at its default settings on a small index, for compute-sanitizer to watch:

PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool memcheck python kernels/sanitize.py
compute-sanitizer --tool racecheck python kernels/sanitize.py
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from gpusparse_pyserini import GpuImpactSearcher
from gpusparse_pyserini._core.batch import DocSet
from gpusparse_pyserini._engines.gpu.attempt import Tuning
from gpusparse_pyserini._engines.gpu.engine import GpuEngine, ptx_capability

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.indexes import random_collection, random_queries, write_index  # noqa: E402


def main(folder: Path) -> None:
    index = write_index(folder, random_collection(1, 20_000))
    searcher = GpuImpactSearcher(index, device="cpu", fractional_weights=True)
    device = torch.device("cuda", 0)
    # Some lists are sparse, programs take several queries, and no graph is recorded: that needs cached allocations.
    tuning = Tuning(ptx_capability(device), dense_lists=6, programs=2, graph_queries=0, counted_pairs=1000)
    engine = GpuEngine(searcher._index, range(searcher.num_docs), device, tuning=tuning)
    mixed = searcher._batch(random_queries(2, 3) + random_queries(3, 3, weights=[0.3, 0]))
    filtered = replace(mixed, filters=[DocSet(np.arange(0, 20_000, 3, dtype=np.int32), True), None] * 3)
    for batch, k in [(mixed, 10), (filtered, 10), (mixed, 100), (mixed, 3000)]:
        if not np.array_equal(engine.search(batch, k), searcher._engine.search(batch, k)):
            raise SystemExit("The GPU and the CPU disagree.")
    print("The GPU and the CPU agree.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
