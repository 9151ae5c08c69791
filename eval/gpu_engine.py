"""Time our engine beside the other GPU methods, on synthetic collections with real queries, and check that they agree.

Our times include planning on the host and both copies. The baselines start and end on the GPU, and each uses the
best of its settings for the batch. Their scores fit for 500 queries at a time, so they are not run on more.
"""

import argparse
import gc
import shutil
import sys
from pathlib import Path

import numpy as np
import other_paths
import synthetic
import torch
from gpu_setup import DEVICE, Results, arguments, batch_of, collection, opened
from timing import seconds, timed

from gpusparse_pyserini._core.batch import QueryBatch
from gpusparse_pyserini._core.index import Index
from gpusparse_pyserini._core.keys import key_score, make_key

sys.path.insert(0, str(Path(__file__).parents[1] / "kernels"))
from baselines import MAX_BATCH, Postings, Queries, baselines_that_fit  # noqa: E402

BATCHES = (1, 32, 500, 6980)
DEPTHS = (10, 1000)


def main(args: argparse.Namespace) -> None:
    results = Results(args.output)
    other_paths.measure(collection(args, args.docs), args.topics_dir, results)
    for kind, size, models in [
        ("independent", args.docs, ["splade-pp", "splade-v3", "unicoil", "bright"]),
        *(("independent", size, ["splade-pp"]) for size in (1_000_000, 100_000) if size < args.docs),
        ("topical", args.docs, ["splade-pp"]),
        ("large", args.docs, ["deepimpact"]),
    ]:
        folder = collection(args, size, kind)
        compare(folder, kind, {model: synthetic.read_queries(args.topics_dir, model) for model in models}, results)
        if kind != "independent":
            shutil.rmtree(folder)


def compare(folder: Path, kind: str, query_sets: dict[str, list], results: Results) -> None:
    with opened(folder) as retriever:
        index, engine = retriever.index, retriever.engine
        cases = []
        for model, queries in query_sets.items():
            for size in sorted({min(size, len(queries)) for size in BATCHES}):
                batch = batch_of(queries[:size], index)
                postings = int(np.diff(index.term_starts)[batch.terms].sum() / size)
                for k in DEPTHS:
                    case = {"collection": kind, "docs": index.num_docs, "queries": model, "batch": size, "k": k}
                    time = timed(lambda: engine.search(batch, k), 1e6 / size)
                    results.add(**case, system="ours", us_per_query=time, postings_per_query=postings)
                    # The baselines take seconds, so only the main collection has them at every size and depth.
                    is_main = (kind, model) == ("independent", "splade-pp")
                    if size <= MAX_BATCH and (is_main or (size == min(MAX_BATCH, len(queries)) and k == DEPTHS[-1])):
                        cases.append((case, batch, engine.search(batch, k).copy()))

    postings = Postings(index, DEVICE)
    for method in baselines_that_fit(index):
        run_baseline(method(postings), index, cases, results)
        gc.collect()
        torch.cuda.empty_cache()


def run_baseline(baseline, index: Index, cases: list[tuple[dict, QueryBatch, np.ndarray]], results: Results) -> None:
    best_settings = {}
    for case, batch, keys in cases:
        queries, workload = Queries(batch, DEVICE), (case["queries"], case["batch"])
        if workload not in best_settings:
            best_settings[workload] = fastest_setting(baseline, queries)

        def search():
            return baseline.scores(queries, best_settings[workload]).topk(case["k"])

        if not agree(keys, *(each.cpu().numpy() for each in search()), index):
            raise SystemExit(f"{baseline.name} and our engine disagree on {case}")
        time = timed(search, 1e6 / len(batch), warm=False)
        results.add(**case, system=baseline.name, us_per_query=time, setting=best_settings[workload])


def fastest_setting(baseline, queries: Queries):
    def time(setting) -> float:
        first = seconds(lambda: baseline.scores(queries, setting))  # which may include compiling
        return min(first, seconds(lambda: baseline.scores(queries, setting)))

    settings = getattr(baseline, "large_batch_settings", baseline.settings) if queries.count > 32 else baseline.settings
    return min(settings, key=time) if len(settings) > 1 else settings[0]


def agree(keys: np.ndarray, scores: np.ndarray, docs: np.ndarray, index: Index) -> bool:
    """The same scores at every rank, and the same documents but for the choice among those tied for last."""
    theirs = np.sort(make_key(scores, index.tie_ranks[docs]))
    above_last = scores > scores[:, -1:]
    return np.array_equal(key_score(keys), scores) and np.array_equal(keys[above_last], theirs[:, ::-1][above_last])


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
