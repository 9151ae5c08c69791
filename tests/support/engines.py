"""Every engine, with tiles so small that a few hundred documents span several."""

from gpusparse_pyserini._engines.cpu import CpuEngine

ENGINES = ["cpu"]


def use_engine(searcher, name):
    index = searcher._index
    searcher._engine = CpuEngine(index, range(index.num_docs), tile=16)
    return searcher
