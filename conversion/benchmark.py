"""The converter's speed and memory on Lucene indexes, which to_lucene.py can make from synthetic collections.

    python conversion/benchmark.py LUCENE [LUCENE ...]

A pass is the whole of `convert_index`: starting Java, checking Lucene's checksums, writing, and our checksums.
The first pass, which warms the file cache and loads compiled code, is not timed. Memory is the largest sum, over
this process and its Java child, of resident pages that are not mapped files.
"""

import argparse
import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from gpusparse_pyserini import convert_index
from gpusparse_pyserini._anserini.java import find_anserini_jar
from gpusparse_pyserini._commands.runner import positive_integer, run_command
from gpusparse_pyserini._core.index import open_index
from gpusparse_pyserini._util.threads import core_count

_SAMPLE_SECONDS = 0.02


def measure(lucene: Path, output: Path, passes: int) -> dict[str, Any]:
    converted = threading.Event()
    with ThreadPoolExecutor(1) as watcher:  # only the untimed pass pays for being watched
        peak = watcher.submit(_peak_memory, converted)
        try:
            convert_index(lucene, output)
        finally:
            converted.set()

    seconds, cpu_start = [], _cpu_seconds()
    for _ in range(passes):
        start = time.perf_counter()
        convert_index(lucene, output)
        seconds.append(round(time.perf_counter() - start, 3))
    postings = len(open_index(output, verify=False).docs)
    return {
        "postings": postings,
        "seconds": seconds,
        "million_postings_per_second": round(postings / statistics.median(seconds) / 1e6, 1),
        "cpu_over_wall": round((_cpu_seconds() - cpu_start) / sum(seconds), 2),
        "peak_megabytes": round(peak.result() / 1e6),
    }


def _peak_memory(stop: threading.Event) -> int:
    peak, this = 0, psutil.Process()
    while not stop.wait(_SAMPLE_SECONDS):
        with suppress(psutil.NoSuchProcess):
            sizes = [process.memory_info() for process in [this, *this.children(recursive=True)]]
            peak = max(peak, sum(size.rss - size.shared for size in sizes))
    return peak


def _cpu_seconds() -> float:
    times = psutil.Process().cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("indexes", type=Path, nargs="+", metavar="LUCENE")
    parser.add_argument("--passes", type=positive_integer, default=5)
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(lucene, Path(folder) / "index", args.passes) for lucene in args.indexes]
    print(json.dumps({"jar": find_anserini_jar().name, "cores": core_count(), "indexes": results}, indent=1))


if __name__ == "__main__":
    run_command(main)
