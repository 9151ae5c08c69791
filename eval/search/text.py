"""Time text search on the GPU, beside our CPU engine on all cores, and check that both give the same hits.

The documents and the queries are those of eval.synthetic.text. Queries are lists of analysed terms, and k is 1000.
"""

import argparse
from collections import Counter
from collections.abc import Callable
from itertools import count, cycle

from eval.common.setup import DEVICE, Results, agree, arguments_without_topics
from eval.common.timing import clocked, repeated, summary, timed
from eval.search.text_command import command_cost
from eval.synthetic.text import draw_queries, text_collection
from gpusparse_pyserini import GpuLuceneSearcher

K, BATCH, BATCHES = 1000, 500, 10

Queries = list[list[str]]
SETTINGS: dict[str, Callable[[GpuLuceneSearcher], object]] = {
    "BM25": lambda searcher: searcher.set_bm25(),
    "BM25, k1 4.46, b 0.82": lambda searcher: searcher.set_bm25(4.46, 0.82),
    "QLD": lambda searcher: searcher.set_qld(),
    "BM25 and RM3": lambda searcher: (searcher.set_bm25(), searcher.set_rm3()),
}


def main(args: argparse.Namespace) -> None:
    results, index = Results(args.output), text_collection(args.work_dir, args.docs)
    queries = [list(Counter(query).elements()) for query in draw_queries(args.batch * BATCHES)]
    batches = [queries[start : start + args.batch] for start in range(0, len(queries), args.batch)]
    with GpuLuceneSearcher(index, device=DEVICE) as gpu, GpuLuceneSearcher(index, device="cpu") as cpu:
        for name, searcher in {"gpu": gpu, "cpu": cpu}.items():
            results.add(measure="one query", engine=name, ms=one_at_a_time(searcher, batches[0]))
            results.add(measure="set_bm25 and the next search", engine=name, seconds=changing_k1(searcher, queries[0]))
        for case, apply in SETTINGS.items():
            answers = []
            for name, searcher in {"gpu": gpu, "cpu": cpu}.items():
                apply(searcher)
                answers.append([searcher.search_arrays(batch, K) for batch in batches])
                results.add(measure=case, engine=name, queries_per_second=rate(searcher, batches))
            if not all(map(agree, *answers)):
                raise SystemExit(f"The GPU and the CPU disagree on {case}.")
    openings = [clocked(lambda: GpuLuceneSearcher(index, device=DEVICE).close())[0] for _ in range(3)]
    results.add(measure="opening again", seconds=summary(openings))
    for size in args.command_queries:
        results.add(measure="the command", queries=size, **command_cost(index, size, 3, "--pretokenized"))


def rate(searcher: GpuLuceneSearcher, batches: list[Queries]) -> dict[str, float]:
    turns = cycle(batches)
    times = repeated(lambda: searcher.search_arrays(next(turns), K), least=BATCHES, most=5 * BATCHES, budget=1)
    return summary([len(batches[0]) / each for each in times])


def one_at_a_time(searcher: GpuLuceneSearcher, queries: Queries) -> dict[str, float]:
    for query in queries:
        searcher.search_arrays([query], K)
    return summary([clocked(lambda: searcher.search_arrays([query], K))[0] * 1e3 for query in queries])


def changing_k1(searcher: GpuLuceneSearcher, query: list[str]) -> dict[str, float]:
    steps = count()
    return timed(lambda: (searcher.set_bm25(0.5 + next(steps) / 50, 0.4), searcher.search(query, K)), warm=False)


if __name__ == "__main__":
    parser = arguments_without_topics(__doc__)
    parser.add_argument("--batch", type=int, default=BATCH)
    parser.add_argument("--command-queries", type=int, nargs="*", default=[50_000, 500_000], help="for each job")
    main(parser.parse_args())
