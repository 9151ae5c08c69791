"""What a user sees: the Python calls, the whole command, and memory. benchmark.py runs this."""

import re
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from measuring import DEVICE, Results, seconds, summary, synthetic, timed

from gpusparse_pyserini import DocFilter, GpuImpactSearcher
from gpusparse_pyserini._retrieval.filters import doc_sets


def measure(index: Path, topics_dir: Path, results: Results) -> None:
    queries = synthetic.read_queries(topics_dir, "splade-pp")
    with GpuImpactSearcher(index, fractional_weights=True) as searcher:
        loaded = torch.cuda.memory_allocated()
        _measure_calls(searcher, queries, results)
        _measure_other_paths(searcher, queries[:500], results)
        if DEVICE == "cuda":
            results.add(measure="index in GPU memory", gigabytes=loaded / 1e9)
            results.add(
                measure="peak GPU memory beside it", gigabytes=(torch.cuda.max_memory_reserved() - loaded) / 1e9
            )
    _measure_command(index, topics_dir / synthetic.TOPICS_FILES["splade-pp"], results)


def _measure_calls(searcher: GpuImpactSearcher, queries: list[dict], results: Results) -> None:
    latencies = [seconds(lambda: searcher.search(query, 10)) * 1e3 for query in queries[:1100]][100:]
    results.add(measure="search, k=10", ms=summary(latencies), ms_p99=float(np.percentile(latencies, 99)))
    for size in (500, len(queries)):
        batches = cycle([queries[start : start + size] for start in range(0, len(queries) - size + 1, size)])
        for name, call in [
            ("search_arrays", lambda batch: searcher.search_arrays(batch, 1000)),
            ("batch_search", lambda batch: searcher.batch_search(batch, range(len(batch)), 1000)),
        ]:
            time = timed(lambda: call(next(batches)), 1e6 / size)
            results.add(measure=f"{name}, batch {size}", us_per_query=time)


def _measure_other_paths(searcher: GpuImpactSearcher, queries: list[dict], results: Results) -> None:
    fractional = searcher._batch([{term: weight / 51.2 for term, weight in query.items()} for query in queries])
    time = timed(lambda: searcher._engine.search(fractional, 1000), 1e6 / len(queries))
    results.add(measure="engine, fractional weights", us_per_query=time)
    some = list(map(str, np.random.default_rng(0).choice(searcher.num_docs, searcher.num_docs // 10, False).tolist()))
    for name, doc_filter in [
        ("no filter", None),
        ("exclude 1,000", DocFilter(exclude=some[:1000])),
        ("allow 10%", DocFilter(allow=some)),
        ("allow 0.1%", DocFilter(allow=some[::100])),
        ("exclude 1 for each query", [DocFilter(exclude=[str(number)]) for number in range(len(queries))]),
    ]:
        batch = replace(searcher._batch(queries), filters=doc_sets(doc_filter, searcher._index, len(queries)))
        engine = timed(lambda: searcher._engine.search(batch, 1000), 1e6 / len(queries))
        time = timed(lambda: searcher.search_arrays(queries, 1000, filter=doc_filter), 1e6 / len(queries))
        results.add(measure=f"search_arrays, {name}", us_per_query=time, engine_us_per_query=engine)


def _measure_command(index: Path, topics: Path, results: Results) -> None:
    times, peak = [], 0
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--index", index, "--topics", topics, "--impact", "--output", f"{folder}/run.txt"]
        for _ in range(4):
            start = time.perf_counter()
            command = subprocess.Popen(
                [sys.executable, "-m", "gpusparse_pyserini.search", *flags], stderr=subprocess.PIPE
            )
            while command.poll() is None:
                peak = max(peak, _unmapped_bytes(command.pid))
                time.sleep(0.02)
            times.append(time.perf_counter() - start)
            stages = command.communicate()[1].decode().splitlines()[-1]
            if command.returncode:
                raise SystemExit(stages)
    measured = {"seconds": summary(times[1:]), "first_seconds": times[0], "host_gigabytes": peak / 1e9}
    results.add(measure="the search command", **measured, stages=stages.rpartition(": ")[2])


def _unmapped_bytes(process: int) -> int:
    status = Path(f"/proc/{process}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)))
