"""GPU memory, and the times with fractional weights and with filters. gpu_engine.py runs this."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import synthetic
import torch
from gpu_setup import DEVICE, Results, batch_of, opened
from timing import timed

from gpusparse_pyserini import DocFilter, GpuImpactSearcher
from gpusparse_pyserini._retrieval.filters import doc_sets
from gpusparse_pyserini._retrieval.retriever import Retriever


def measure(index: Path, topics_dir: Path, results: Results) -> None:
    queries = synthetic.read_queries(topics_dir, "splade-pp")
    with GpuImpactSearcher(index) as searcher:
        loaded = torch.cuda.memory_allocated()
        if DEVICE == "cuda":
            torch.cuda.reset_peak_memory_stats()
        searcher.search_arrays(queries, 1000)
        if DEVICE == "cuda":
            results.add(measure="index in GPU memory", gigabytes=loaded / 1e9)
            results.add(
                measure="peak GPU memory beside it", gigabytes=(torch.cuda.max_memory_reserved() - loaded) / 1e9
            )
        with opened(index) as retriever:
            _measure_other_paths(searcher, retriever, queries[:500], results)


def _measure_other_paths(
    searcher: GpuImpactSearcher, retriever: Retriever, queries: list[dict], results: Results
) -> None:
    fractional = batch_of(
        [{term: weight / 51.2 for term, weight in query.items()} for query in queries], retriever.index
    )
    time = timed(lambda: retriever.engine.search(fractional, 1000), 1e6 / len(queries))
    results.add(measure="engine, fractional weights", us_per_query=time)
    some = list(map(str, np.random.default_rng(0).choice(searcher.num_docs, searcher.num_docs // 10, False).tolist()))
    for name, doc_filter in [
        ("no filter", None),
        ("exclude 1,000", DocFilter(exclude=some[:1000])),
        ("allow 10%", DocFilter(allow=some)),
        ("allow 0.1%", DocFilter(allow=some[::100])),
        ("exclude 1 for each query", [DocFilter(exclude=[str(number)]) for number in range(len(queries))]),
    ]:
        batch = replace(batch_of(queries, retriever.index), filters=doc_sets(doc_filter, retriever.index, len(queries)))
        engine = timed(lambda: retriever.engine.search(batch, 1000), 1e6 / len(queries))
        time = timed(lambda: searcher.search_arrays(queries, 1000, filter=doc_filter), 1e6 / len(queries))
        results.add(measure=f"search_arrays, {name}", us_per_query=time, engine_us_per_query=engine)
