"""The other ways to search a batch on a GPU, which eval/search/engine.py times beside ours."""

from chunked import Chunked
from full_matrix import Cusparse, DenseMatmul, DocParallel, IndexAdd, ScatterAdd
from interface import Baseline

from gpusparse_pyserini._index.index import Index

MAX_BATCH = 500  # a full matrix of scores is then 18 GB at MS MARCO's size


def baselines_that_fit(index: Index) -> list[type[Baseline]]:
    dense = [DenseMatmul] if index.num_docs * len(index.terms) * 4 < 40e9 else []
    return [Chunked, ScatterAdd, DocParallel, IndexAdd, Cusparse, *dense]
