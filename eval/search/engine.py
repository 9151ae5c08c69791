"""Time our engine beside the other GPU methods, on synthetic collections with real queries, and check that they agree.

Our times include planning on the host and both copies. The baselines start and end on the GPU, and each uses the
best of its settings for the batch. They run at k = 1000, and on at most 500 queries, for which a full matrix of
scores fits. The collections stay in the work folder, where the other benchmarks find them.
"""

import argparse
import gc
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from eval.common.setup import DEVICE, Results, arguments, batch_of, collections, opened
from eval.common.timing import repeated, summary, timed
from eval.synthetic.vectors import read_queries
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._query.batch import QueryBatch
from gpusparse_pyserini._query.keys import key_doc, key_score

sys.path.insert(0, str(Path(__file__).parents[2] / "kernels"))
from baselines import MAX_BATCH, baselines_that_fit  # noqa: E402
from interface import Baseline, Postings, Queries  # noqa: E402

BATCHES = (1, 32, 500, 6980)
DEPTHS = (10, 1000)
LEAST_RUNS = 3 if DEVICE == "cuda" else 1  # of a baseline, which takes seconds in Triton's interpreter
SMALLER_SIZES = (1_000_000, 100_000)
MODELS = {
    "independent": ["splade-pp", "splade-v3", "unicoil", "bright"],
    "topical": ["splade-pp"],
    "large": ["deepimpact"],
}


class Case(NamedTuple):
    labels: dict[str, Any]
    batch: QueryBatch
    our_keys: np.ndarray


def main(args: argparse.Namespace) -> None:
    results = Results(args.output)
    wanted = {(kind, args.docs): models for kind, models in MODELS.items() if kind in args.collections}
    if "smaller" in args.collections:
        wanted |= {("independent", size): ["splade-pp"] for size in SMALLER_SIZES if size < args.docs}
    for folder, ((kind, _), models) in zip(collections(args, list(wanted)), wanted.items(), strict=True):
        query_sets = {model: read_queries(args.topics_dir, model) for model in models}
        run_baselines(*run_ours(folder, kind, query_sets, results), results)
        free_memory()


def run_ours(folder: Path, kind: str, query_sets: dict[str, list], results: Results) -> tuple[Index, list[Case]]:
    """Time every batch size and depth. Return the index, and the cases for the baselines."""
    cases = []
    with opened(folder) as pipeline:
        index, engine = pipeline.index, pipeline.engine
        for model, queries in query_sets.items():
            for size in sorted({min(size, len(queries)) for size in BATCHES}):
                batch = batch_of(queries[:size], index)
                postings = int(index.postings.sizes(batch.terms).sum() / size)
                for k in DEPTHS:
                    labels = {"collection": kind, "docs": index.num_docs, "queries": model, "batch": size, "k": k}
                    time = timed(lambda: engine.search(batch, k), 1e6 / size)
                    results.add(**labels, system="ours", us_per_query=time, postings_per_query=postings)
                    # The baselines are slow, so only the main collection has them at every batch size.
                    is_main, largest = (kind, model) == ("independent", "splade-pp"), min(MAX_BATCH, len(queries))
                    if k == DEPTHS[-1] and (size == largest or (is_main and size < largest)):
                        cases.append(Case(labels, batch, engine.search(batch, k).copy()))
    return index, cases


def run_baselines(index: Index, cases: list[Case], results: Results) -> None:
    postings = Postings(index, DEVICE)
    for method in baselines_that_fit(index):
        free_memory()
        run_baseline(method(postings), index, cases, results)


def run_baseline(baseline: Baseline, index: Index, cases: list[Case], results: Results) -> None:
    for labels, batch, our_keys in cases:
        queries = Queries(batch, DEVICE)
        setting = fastest_setting(baseline, queries, labels["k"])
        search = baseline.prepare(queries, labels["k"], setting)
        if not agree(our_keys, *(each.cpu().numpy() for each in search()), index):
            raise SystemExit(f"{baseline.name} and our engine disagree on {labels}")
        time = summary([each * 1e6 / len(batch) for each in repeated(search, LEAST_RUNS)])
        results.add(**labels, system=baseline.name, us_per_query=time, setting=setting)


def fastest_setting(baseline: Baseline, queries: Queries, k: int) -> Any:
    def time(setting: Any) -> float:
        search = baseline.prepare(queries, k, setting)
        return min(repeated(search, least=2, most=10, budget=0.02))  # the first run may compile

    settings = baseline.settings(queries)
    return min(settings, key=time) if len(settings) > 1 else settings[0]


def agree(keys: np.ndarray, scores: np.ndarray, docs: np.ndarray, index: Index) -> bool:
    """The same scores at every rank, and the same documents but for the choice among those tied for last."""
    theirs = np.take_along_axis(docs, np.lexsort([index.segments[0].tie_ranks[docs], -scores]), axis=1)
    above_last = scores > scores[:, -1:]
    return np.array_equal(key_score(keys), scores) and np.array_equal(key_doc(keys[above_last]), theirs[above_last])


def free_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


if __name__ == "__main__":
    parser = arguments(__doc__)
    choices = [*MODELS, "smaller"]
    parser.add_argument(
        "--collections",
        nargs="+",
        choices=choices,
        default=choices,
        help="all by default; smaller is the independent collection at 1,000,000 and 100,000 documents",
    )
    main(parser.parse_args())
