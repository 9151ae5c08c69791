"""Every engine. The small ones have tiles so small that a few hundred documents span several."""

from dataclasses import replace

import pytest
import torch

from gpusparse_pyserini._engines.cpu import CpuEngine
from gpusparse_pyserini._retrieval.retriever import Retriever

ENGINES = ["cpu", pytest.param("portable", marks=pytest.mark.slow), pytest.param("ptx", marks=pytest.mark.gpu)]

DEVICE = torch.device("cuda", 0) if torch.cuda.is_available() else torch.device("cpu")  # Triton's interpreter


def gpu_engine(index, name="portable", docs=None, budget=1 << 30, shards=1, **changes):
    from gpusparse_pyserini._engines.gpu.engine import GpuEngine, ptx_capability
    from gpusparse_pyserini._engines.gpu.memory import lay_out_shards
    from gpusparse_pyserini._engines.gpu.sizes import Tuning

    ptx = ptx_capability(DEVICE) if name == "ptx" else 0
    small = {"tile": 128, "threads": 32, "programs": 2, "sample_size": 512, "block_keys": 128, "most_excluded": 20}
    tuning = replace(Tuning(ptx, **small, shared_pairs=0, row_cost=1), **changes)
    layouts = lay_out_shards(index, docs or range(index.num_docs), shards, tuning.tile, tuning.dense_lists)
    return GpuEngine(index, layouts, DEVICE, budget, tuning)


def use_engine(searcher, name, **options):
    """Give a searcher a small engine. The options are for the GPU engine."""
    index = searcher._retriever.index
    small_cpu = CpuEngine(index, range(index.num_docs), tile=16)
    searcher._retriever = Retriever(index, small_cpu if name == "cpu" else gpu_engine(index, name, **options))
    return searcher
