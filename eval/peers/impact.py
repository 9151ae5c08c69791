"""Speed, memory, build time and recall of retrieval systems, on the same collections, queries and cores.

    pip install -r eval/peers/requirements.txt
    python -m eval.peers.impact --data DATA --cache FOLDER

DATA holds nfcorpus/{index.lucene9,topics.splade-v3.tsv.gz}, and Anserini's encoded topics in topics/. Indexes are
built once into FOLDER, so a second run only measures. Each system runs in a process of its own. Results for the
collections that a run leaves out stay in the output, if they are from the same processor and number of cores.
"""

import argparse
import json
import logging
import multiprocessing
import os
import random
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from eval.common.timing import cpu_seconds, repeated
from eval.peers.report import PLOT, write_report
from eval.peers.systems import SYSTEMS, Queries, System, Trial
from eval.synthetic.vectors import read_queries, write_collection
from gpusparse_pyserini import GpuImpactSearcher, GpuLuceneSearcher, convert_index
from gpusparse_pyserini._cli.flags import positive_integer
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._encoders.tokens import count_tokens
from gpusparse_pyserini._formats.output import open_output
from gpusparse_pyserini._formats.topics.reader import stream_topics
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._util.atomic import scratch_folder

_log = logging.getLogger("gpusparse_pyserini.peers")

Searcher = GpuImpactSearcher | GpuLuceneSearcher

COLLECTIONS = ("nfcorpus", "independent", "topical")
DEPTHS = (10, 1000)
_LEAST_CPU_SHARE = 0.9
_BUILD_RECORD = "build.json"
_LEAST_PASSES, _MOST_PASSES, _SECONDS_PER_TRIAL = 3, 15, 0.5


def prepare_collection(name: str, docs: int, data: Path, cache: Path) -> Path:
    """A folder with the collection as a converted index, and the queries as Pyserini would filter them."""
    folder = cache / (name if name == "nfcorpus" else f"{name}-{docs}")
    if (folder / "queries.json").exists():
        return folder
    if name == "nfcorpus":
        convert_index(data / "nfcorpus/index.lucene9", folder / "collection")
        queries = [count_tokens(topic.query) for topic in stream_topics(data / "nfcorpus/topics.splade-v3.tsv.gz")]
    else:
        write_collection(folder / "collection", data / "topics", docs, name)
        queries = read_queries(data / "topics", "splade-pp")
    index = open_index(folder / "collection")
    kept = {term for term, number in index.contents.term_ids.items() if index.doc_freqs[number] < index.num_docs}
    queries = [{term: weight for term, weight in query.items() if term in kept} for query in queries]
    with open_output(folder / "queries.json") as write:
        write(json.dumps([query for query in queries if query]).encode())
    return folder


def build_missing(systems: dict[str, System], collection: Path) -> None:
    for name, system in systems.items():
        if system.build and not (collection / name).exists():
            _log.info("Building %s for %s.", name, collection.name)
            _in_new_process(_build, name, system, collection)


def _build(name: str, system: System, collection: Path) -> None:
    index = open_index(collection / "collection")
    start = cpu_seconds()
    with scratch_folder(collection / f"{name}.new") as folder:
        system.build(index, folder)
        seconds = round(cpu_seconds() - start, 1)
        size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
        (folder / _BUILD_RECORD).write_text(json.dumps({"build_cpu_seconds": seconds, "index_bytes": size}))
        shutil.rmtree(collection / name, ignore_errors=True)
        folder.rename(collection / name)


def measure(name: str, system: System, collection: Path, queries: Queries) -> list[dict[str, Any]]:
    folder = collection / name if system.build else collection
    trials = system.load(folder, queries, len(os.sched_getaffinity(0)))
    rows = [{"setting": trial.setting, "k": k, **_time(trial, len(queries))} for k in DEPTHS for trial in trials(k)]
    facts = {
        "system": system.label,
        "version": next((found.version for found in metadata.distributions(name=system.package)), None),
        "peak_resident_bytes": 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]),
        **(json.loads((folder / _BUILD_RECORD).read_text()) if system.build else {}),
    }
    return [facts | row for row in rows]


def _time(trial: Trial, query_count: int) -> dict[str, Any]:
    docids = trial.docids(trial.search())  # also warms caches and compilers
    cpu_start = cpu_seconds()
    passes = repeated(trial.search, _LEAST_PASSES, _MOST_PASSES, _SECONDS_PER_TRIAL)
    return {
        "ms_per_query": [round(1000 * seconds / query_count, 4) for seconds in passes],
        "cpu_over_wall": round((cpu_seconds() - cpu_start) / sum(passes), 2),
        "docids": docids,
    }


def recall(exact: Searcher, queries: Queries, k: int, found: list[list[str]]) -> float:
    """The mean share of the exact top k that was found. A document tied with the last of them counts too."""
    best = exact.search_arrays(queries, k)
    best_scores = exact.score(queries, [row.tolist() for row in np.split(best.docids, best.offsets[1:-1])])
    found_scores = exact.score(queries, [list(set(docids)) for docids in found])
    shares = [
        np.count_nonzero(scores >= wanted.min()) / len(wanted)
        for wanted, scores in zip(best_scores, found_scores, strict=True)
    ]
    return float(np.mean(shares))


def compare(collection: Path, systems: dict[str, System], query_count: int, exact: Searcher) -> dict[str, Any]:
    queries = json.loads((collection / "queries.json").read_text())
    queries = random.Random(0).sample(queries, min(query_count, len(queries)))
    rows = []
    for name, system in systems.items():
        _log.info("Timing %s on %s.", name, collection.name)
        for row in _in_new_process(measure, name, system, collection, queries):
            row["recall"] = round(recall(exact, queries, row["k"], row.pop("docids")), 4)
            rows.append(row)
            if row["cpu_over_wall"] < _LEAST_CPU_SHARE:
                _log.warning("%s got %.2f of a core. Is the machine busy?", name, row["cpu_over_wall"])
    postings = len(open_index(collection / "collection", verify=False).postings)
    return {"documents": exact.num_docs, "postings": postings, "queries": len(queries), "rows": rows}


def keep_to_cores(count: int) -> dict[str, Any]:
    """Bind this process and its later children to some cores, and describe those."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-count:])
    processor = re.search(r"model name\s*: (.*)|$", Path("/proc/cpuinfo").read_text())[1]
    return {"processor": processor, "cores": len(os.sched_getaffinity(0))}


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--data", type=Path, required=True)
    add("--cache", type=Path, required=True, help="keeps the indexes: about 7 GB for a million documents")
    add("--collections", nargs="+", choices=COLLECTIONS, default=COLLECTIONS)
    add("--docs", type=positive_integer, default=1_000_000, help="in a synthetic collection")
    add("--systems", nargs="+", choices=SYSTEMS, default=["pyserini", "converted", "pisa", "bmp", "seismic"])
    add("--queries", type=positive_integer, default=32, help="how many to sample")
    add("--cores", type=positive_integer, default=1, help="to search on; BMP's Python interface uses only one")
    add("--build-only", action="store_true")
    add("--output", type=Path, default=Path(__file__).parents[1] / "results" / "peers.json", help="also .md")
    add("--plot", type=Path, default=PLOT)
    args = parser.parse_args(argv)
    systems = {name: system for name, system in SYSTEMS.items() if name in args.systems}

    folders = {name: prepare_collection(name, args.docs, args.data, args.cache) for name in args.collections}
    for folder in folders.values():
        build_missing(systems, folder)
    if args.build_only:
        return

    machine = keep_to_cores(args.cores)
    earlier = json.loads(args.output.read_text()) if args.output.exists() else {}
    kept = earlier["collections"] if machine.items() <= earlier.items() else {}
    measured = {
        name: compare(folder, systems, args.queries, GpuImpactSearcher(folder / "collection", device="cpu"))
        for name, folder in folders.items()
    }
    results = machine | {"collections": kept | measured}
    with open_output(args.output) as write:
        write(json.dumps(results, indent=1).encode())
    write_report(args.output, args.plot)


if __name__ == "__main__":
    run_main(main)
