"""The rates of a searcher's Python calls, from dicts of weights, with the default settings."""

import argparse
import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle

import numpy as np

from eval.common.setup import Results, arguments, collection
from eval.common.timing import repeated, seconds, summary
from eval.synthetic.vectors import read_queries
from gpusparse_pyserini import GpuImpactSearcher
from gpusparse_pyserini._pyserini.searcher import pipeline_and_options

BATCH, K = 500, 1000
THREADS = (1, 8, 32, 128)


def main(args: argparse.Namespace) -> None:
    # As if read from a file: no two queries share a string.
    queries = [json.loads(json.dumps(query)) for query in read_queries(args.topics_dir, "splade-pp")]
    results = Results(args.output)

    def add_rate(name: str, count: int, work: Callable[[], object], least: int) -> None:
        work()
        rates = [count / each for each in repeated(work, least, budget=1)]
        results.add(measure=name, queries_per_second=summary(rates))

    with GpuImpactSearcher(collection(args, args.docs)) as searcher:
        latencies = [seconds(lambda: searcher.search(query, 10)) * 1e3 for query in queries[:2100]][100:]
        results.add(measure="search, k=10", ms=summary(latencies), ms_p99=float(np.percentile(latencies, 99)))

        batches = cycle([queries[start : start + BATCH] for start in range(0, len(queries) - BATCH + 1, BATCH)])
        for name, call in {
            "search_arrays": lambda batch: searcher.search_arrays(batch, K),
            "search_arrays and docids": lambda batch: searcher.search_arrays(batch, K).docids,
            "batch_search": lambda batch: searcher.batch_search(batch, range(BATCH), K),
            "batch_search, and freeing the hits": lambda batch: searcher.batch_search(batch, range(BATCH), K).clear(),
        }.items():
            add_rate(f"{name}, batch {BATCH}", BATCH, lambda: call(next(batches)), least=13)
        add_rate(f"search_arrays, batch {len(queries)}", len(queries), lambda: searcher.search_arrays(queries, K), 3)

        pipeline, options = pipeline_and_options(searcher)
        weighed = cycle([pipeline.batch(next(batches), options) for _ in range(len(queries) // BATCH)])
        add_rate(f"the engine alone, batch {BATCH}", BATCH, lambda: pipeline.engine.search(next(weighed), K), least=13)

        def search_each(some: list[dict]) -> None:
            for query in some:
                searcher.search(query, 10)

        for count in THREADS:
            shares = [queries[:4096][first::count] for first in range(count)]
            with ThreadPoolExecutor(count) as threads:
                add_rate(f"search, k=10, {count} threads", 4096, lambda: list(threads.map(search_each, shares)), 3)


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
