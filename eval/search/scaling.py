"""Time an index of 5 billion postings beside one of 1 billion, or with --budget one that is streamed."""

import argparse
import shutil
from pathlib import Path

import numpy as np
import torch

from eval.common.setup import Results, agree, arguments, batch_of, collection, opened
from eval.common.timing import clocked, summary, timed
from eval.synthetic.vectors import read_queries
from gpusparse_pyserini import GpuImpactSearcher
from gpusparse_pyserini._engines.gpu.load.memory import gpu_bytes_needed
from gpusparse_pyserini._eval.brute_force import brute_force
from gpusparse_pyserini._query.results import decode_keys

K = 1000
CHECKED_QUERIES = 5


def main(args: argparse.Namespace) -> None:
    results, queries = Results(args.output), read_queries(args.topics_dir, "splade-pp")
    if args.budget:
        compare_budgets(collection(args, args.docs), queries, args.budget, results)
        return
    measure_cost(collection(args, args.docs), queries, results)
    large = collection(args, int(args.docs * 4.8))
    measure_cost(large, queries, results)
    shutil.rmtree(large)


def compare_budgets(folder: Path, queries: list[dict], budget: str, results: Results) -> None:
    answers = {}
    for limit in (None, budget):
        loads, searches = [], []
        for _ in range(4):  # the first compiles
            free = torch.cuda.mem_get_info()[0]
            load, searcher = clocked(lambda: GpuImpactSearcher(folder, gpu_memory=limit))
            with searcher:
                search, answers[limit] = clocked(lambda: searcher.search_arrays(queries, K))
                held = free - torch.cuda.mem_get_info()[0]
            loads.append(load)
            searches.append(search)
        totals = np.add(loads, searches).tolist()
        times = {"load": summary(loads[1:]), "search": summary(searches[1:]), "total": summary(totals[1:])}
        results.add(measure="seconds", budget=limit, **times, gigabytes=held / 1e9)
    if not agree(answers[None], answers[budget]):
        raise SystemExit("The streamed index gave other hits.")


def measure_cost(folder: Path, queries: list[dict], results: Results) -> None:
    with opened(folder) as pipeline:
        index, batch = pipeline.index, batch_of(queries, pipeline.index)
        read = int(index.postings.sizes(batch.terms).sum())
        time = timed(lambda: pipeline.engine.search(batch, K), 1e12 / read)
        arrays = decode_keys([pipeline.engine.search(batch, K)], index)
        for row in range(0, len(queries), len(queries) // CHECKED_QUERIES):
            found = arrays.lucene_docids[arrays.offsets[row] : arrays.offsets[row + 1]]
            if found.tolist() != [hit.lucene_docid for hit in brute_force(index, queries[row], K, 0)]:
                raise SystemExit(f"Query {row} differs from brute force on {folder}.")
        sizes = {
            "docs": index.num_docs,
            "postings": len(index.postings),
            "gigabytes": gpu_bytes_needed(index.segments[0])[0] / 1e9,
        }
        results.add(measure="cost", **sizes, postings_per_query=read // len(queries), ps_per_posting=time)


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--budget", help="the GPU memory for the streamed index, such as 2000000000")
    main(parser.parse_args())
