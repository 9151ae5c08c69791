"""Anserini's indexer as a baseline."""

from pathlib import Path

from eval.common.timing import Cost, run_python
from gpusparse_pyserini._java.jvm import jvm_settings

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


def index_command(java_options: list[str], source: Path, index: Path, *flags: object) -> list[object]:
    """The indexer as a Java program, which spares it Pyserini's imports."""
    jvm = jvm_settings()
    java = [jvm.home / "bin/java", *jvm.options, *java_options, "-cp", ":".join(jvm.classpath)]
    return [*java, "io.anserini.index.IndexCollection", "-input", source, "-index", index, "-quiet", *flags]


def index_with_anserini(source: Path, index: Path, *flags: object) -> Cost:
    """The cost of indexing, without the time to start Python and Java."""
    cost, output = run_python("-c", _SCRIPT, "-input", source, "-index", index, "-quiet", *flags)
    wall, processor = map(float, output.split()[-2:])
    return Cost(wall, processor, cost.peak_bytes)
