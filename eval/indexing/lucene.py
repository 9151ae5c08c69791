"""The converter's speed and memory on Lucene indexes, such as those that eval.synthetic.to_lucene writes.

    python -m eval.indexing.lucene LUCENE [LUCENE ...]

A pass is the whole of `convert_index`: starting Java, checking Lucene's checksums, writing, and our checksums.
The first pass, which warms the file cache, is not timed. Memory is the largest sum, over
this process and its Java child, of resident pages that are not mapped files.
"""

import argparse
import json
import statistics
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psutil

from eval.common.timing import cpu_seconds, peak_memory, repeated
from gpusparse_pyserini import convert_index
from gpusparse_pyserini._cli.flags import positive_integer
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._java.jvm import find_anserini_jar
from gpusparse_pyserini._util.machine import core_count


def measure(lucene: Path, output: Path, passes: int) -> dict[str, Any]:
    converted, this = threading.Event(), psutil.Process()
    with ThreadPoolExecutor(1) as watcher:  # only the untimed pass pays for being watched
        peak = watcher.submit(peak_memory, lambda: [this, *this.children(recursive=True)], converted.is_set)
        try:
            convert_index(lucene, output)
        finally:
            converted.set()

    cpu_start = cpu_seconds()
    seconds = [round(each, 3) for each in repeated(lambda: convert_index(lucene, output), passes, passes)]
    postings = len(open_index(output, verify=False).postings)
    return {
        "postings": postings,
        "seconds": seconds,
        "million_postings_per_second": round(postings / statistics.median(seconds) / 1e6, 1),
        "cpu_over_wall": round((cpu_seconds() - cpu_start) / sum(seconds), 2),
        "peak_megabytes": round(peak.result() / 1e6),
    }


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("indexes", type=Path, nargs="+", metavar="LUCENE")
    parser.add_argument("--passes", type=positive_integer, default=5)
    args = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(lucene, Path(folder) / "index", args.passes) for lucene in args.indexes]
    print(json.dumps({"jar": find_anserini_jar().name, "cores": core_count(), "indexes": results}, indent=1))


if __name__ == "__main__":
    run_main(main)
