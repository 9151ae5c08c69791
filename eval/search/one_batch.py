"""Search one batch of 500 queries for 1,000 hits, for Nsight Compute to profile:

    ncu --clock-control none --cache-control none --profile-from-start off --set full \
        python -m eval.search.one_batch INDEX DIR

DIR holds Anserini's encoded topics files.
"""

import sys
from pathlib import Path

import torch

from eval.synthetic.vectors import read_queries
from gpusparse_pyserini import GpuImpactSearcher

if __name__ == "__main__":
    index, topics_dir = map(Path, sys.argv[1:])
    searcher, queries = GpuImpactSearcher(index), read_queries(topics_dir, "splade-pp")[:500]
    searcher.search_arrays(queries, 1000)  # compiles
    torch.cuda.init()
    with torch.cuda.profiler.profile():
        searcher.search_arrays(queries, 1000)
