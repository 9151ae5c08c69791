"""How long a user waits for each command, from start to exit, beside torch's start, Pyserini and trec_eval.

Pyserini needs a JDK 21 as JAVA_HOME.

DATA holds nfcorpus/{index.lucene9,topics.splade-v3.tsv.gz}, and Anserini's encoded topics in topics/. On a machine
without Pyserini, put the converted index in the Lucene one's place, and name a trec_eval binary. The dev command,
opening and eval are measured only with a GPU. A first run has empty caches: no converted index and no compiled kernel.
"""

import argparse
import filecmp
import importlib.util
import os
import shutil
import sys
import tempfile
import zipfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from eval.common.format3 import copy_for
from eval.common.setup import DEVICE, Results, arguments_without_topics, collection
from eval.common.timing import Cost, run_program, run_python, summary
from eval.synthetic.vectors import TOPICS_FILES
from gpusparse_pyserini._index.folder import is_index
from gpusparse_pyserini._java.jvm import find_anserini_jar
from gpusparse_pyserini._util.machine import core_count

TORCH_START = f"import torch; torch.zeros(1, device={DEVICE!r})"
OPENING = """
import sys, time
from gpusparse_pyserini import GpuImpactSearcher
for _ in range(2):
    start = time.perf_counter()
    with GpuImpactSearcher(sys.argv[1]):
        print(time.perf_counter() - start)
"""
ONE_SEARCH = """
import sys
from gpusparse_pyserini import GpuImpactSearcher
assert GpuImpactSearcher(sys.argv[1], device="cuda").search({"cancer": 2, "diet": 1})
"""
EVAL_FLAGS = ["-c", "-m", "recip_rank", "-m", "map", "-m", "recall.1000", "-m", "ndcg_cut.10"]

Job = Callable[[], tuple[Cost, str]]


def main(args: argparse.Namespace) -> None:
    results, args.topics_dir = Results(args.output), args.data / "topics"
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        os.environ.update(GPUSPARSE_CACHE=f"{scratch}/caches/indexes", TRITON_CACHE_DIR=f"{scratch}/caches/triton")
        nfcorpus = shutil.copytree(args.data / "nfcorpus/index.lucene9", scratch / "nfcorpus")
        measure_search("NFCorpus", nfcorpus, args.data / "nfcorpus/topics.splade-v3.tsv.gz", scratch, args, results)
        if DEVICE == "cuda":
            measure_script(nfcorpus, args, results)
            index = collection(args, args.docs)
            measure_search("dev", index, args.topics_dir / TOPICS_FILES["splade-pp"], scratch, args, results)
            measure_opening(index, args, results)
            measure_eval(scratch / "run", args.trec_eval or extract_trec_eval(scratch), args.runs, results)


def start_torch() -> tuple[Cost, str]:
    return run_python("-c", TORCH_START)


def pythons(args: argparse.Namespace) -> dict[str, Callable[..., tuple[Cost, str]]]:
    """A way to run Python with each version of the package, by the prefix of its jobs' names."""
    if not args.release:
        return {"": run_python}
    path = os.pathsep.join([str(args.release), os.environ.get("PYTHONPATH", "")])
    return {"": run_python, "the release's ": partial(run_program, "env", f"PYTHONPATH={path}", sys.executable, "-P")}


def index_for(version: str, index: Path, args: argparse.Namespace) -> Path:
    return copy_for(args.release, index) if version and is_index(index) else index


def measure_search(
    name: str, index: Path, topics: Path, scratch: Path, args: argparse.Namespace, results: Results
) -> None:
    flags = ["--index", index, "--topics", topics, "--impact", "--output"]

    def search(python: Callable[..., tuple[Cost, str]], own: Path, is_first: bool, run: Path) -> tuple[Cost, str]:
        if is_first:
            shutil.rmtree(scratch / "caches", ignore_errors=True)
        run.unlink(missing_ok=True)
        return python("-m", "gpusparse_pyserini.search", "--index", own, *flags[2:], run)

    jobs: dict[str, Job] = {"torch's start": start_torch}
    for version, python in pythons(args).items():
        run = scratch / ("theirs" if version else "run")
        jobs[f"{version}first search"], jobs[f"{version}search"] = (
            partial(search, python, index_for(version, index, args), each, run) for each in (True, False)
        )
    if not is_index(index):
        os.environ.setdefault("OPENAI_API_KEY", "unused")  # Pyserini 1.6 cannot be imported without one
        tuned = ["--threads", core_count(), "--batch-size", 128]
        jobs["convert"] = lambda: run_python("-m", "gpusparse_pyserini.convert", *flags[:2], "--output", scratch / "ix")
        jobs["Pyserini"] = lambda: run_python("-m", "pyserini.search.lucene", *flags, scratch / "theirs", *tuned)
    outputs = take_turns(name, jobs, args.runs, results)
    results.add(measure=f"{name}: the last search's log", log=outputs["search"].strip().rpartition("searching on ")[2])
    if (scratch / "theirs").exists() and not filecmp.cmp(scratch / "run", scratch / "theirs", shallow=False):
        sys.exit("The run is not Pyserini's, or not the release's.")


def measure_script(index: Path, args: argparse.Namespace, results: Results) -> None:
    jobs = {
        f"{version}script": partial(python, "-c", ONE_SEARCH, index_for(version, index, args))
        for version, python in pythons(args).items()
    }
    for job in jobs.values():
        job()  # compiles
    take_turns("NFCorpus on the GPU", jobs | {"torch's start": start_torch}, args.runs, results)


def measure_opening(index: Path, args: argparse.Namespace, results: Results) -> None:
    times = defaultdict(list)
    for _ in range(args.runs):
        for version, python in pythons(args).items():
            first, again = python("-c", OPENING, index_for(version, index, args))[1].split()[-2:]
            times[f"{version}opening, first in its process"].append(float(first))
            times[f"{version}opening, again"].append(float(again))
    for name, seconds in times.items():
        results.add(measure=name, seconds=summary(seconds))


def measure_eval(run: Path, trec_eval: Path, runs: int, results: Results) -> None:
    """Each query has one relevant document, at a random rank. The deeper it is, the more hits `eval` must look at."""
    for name, choose_share in [("log-uniform", lambda share: 1000 ** (share - 1)), ("uniform", lambda share: share)]:
        rng, qrels = np.random.default_rng(0), run.with_name("qrels")
        with run.open() as lines, qrels.open("w") as judgments:
            for qid, group in groupby(lines, lambda line: line.partition(" ")[0]):
                hits = list(group)
                relevant = hits[max(0, round(choose_share(rng.random()) * len(hits)) - 1)]
                print(qid, 0, relevant.split()[2], 1, file=judgments)
        jobs = {
            "ours": lambda: run_python("-m", "gpusparse_pyserini.eval", *EVAL_FLAGS, qrels, run),
            "trec_eval": lambda: run_program(trec_eval, *EVAL_FLAGS, qrels, run),
        }
        if len(set(take_turns(f"eval, {name} ranks", jobs, runs, results).values())) > 1:
            sys.exit("eval and trec_eval print different results.")


def take_turns(case: str, jobs: dict[str, Job], runs: int, results: Results) -> dict[str, str]:
    """Run the jobs by turns, so that a busy machine slows all alike. Returns what each printed last."""
    costs, outputs = defaultdict(list), {}
    for _ in range(runs):
        for name, job in jobs.items():
            cost, outputs[name] = job()
            costs[name].append(cost)
    for name, measured in costs.items():
        seconds, _, peaks = zip(*measured, strict=True)
        results.add(measure=f"{case}: {name}", seconds=summary(seconds), gigabytes=round(max(peaks) / 1e9, 2))
    return outputs


def extract_trec_eval(folder: Path) -> Path:
    if not importlib.util.find_spec("pyserini"):
        sys.exit("Install Pyserini, or name a binary with --trec-eval.")
    with zipfile.ZipFile(find_anserini_jar()) as jar:
        binary = Path(jar.extract("trec_eval/trec_eval-linux-amd64", folder))
    binary.chmod(0o755)
    return binary


if __name__ == "__main__":
    parser = arguments_without_topics(__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--release", type=Path, help="a built checkout of an earlier commit, to time beside this one")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--trec-eval", type=Path, help="the binary (default: the one in Anserini's jar)")
    main(parser.parse_args())
