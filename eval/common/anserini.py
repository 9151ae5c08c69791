"""Anserini's indexer as a baseline."""

from pathlib import Path

from eval.common.timing import Cost, run_python

_SCRIPT = """
import sys, time
from gpusparse_pyserini._java.jvm import start_jvm
start_jvm()
from jnius import autoclass
indexer = autoclass("io.anserini.index.IndexCollection")
wall, processor = time.perf_counter(), time.process_time()
indexer.main(sys.argv[1:])
print(time.perf_counter() - wall, time.process_time() - processor)
"""


def index_with_anserini(source: Path, index: Path, *flags: object) -> Cost:
    """The cost of indexing, without the time to start Python and Java."""
    cost, output = run_python("-c", _SCRIPT, "-input", source, "-index", index, "-quiet", *flags)
    wall, processor = map(float, output.split()[-2:])
    return Cost(wall, processor, cost.peak_bytes)
