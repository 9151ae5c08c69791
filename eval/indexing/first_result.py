"""Times a whole process from starting Python to its first BM25 result on the CPU, beside Pyserini's.

    python -m eval.indexing.first_result --index CONVERTED [--lucene LUCENE] --output FILE [--repeats 11]

eval.indexing.bm25 leaves both indexes in its work folder, as `bm25` and `lucene`. Their files are in the page cache.
"""

import argparse
import subprocess
import sys
from pathlib import Path

from eval.common.setup import Results, compile_package
from eval.common.timing import clocked, cpu_seconds, summary

OURS = """
import sys
from gpusparse_pyserini.search.lucene import LuceneSearcher
print([hit.docid for hit in LuceneSearcher(sys.argv[1], device="cpu").search(sys.argv[2])])
"""
PYSERINIS = """
import sys
from gpusparse_pyserini._java.bridge import import_pyserini
print([hit.docid for hit in import_pyserini("search.lucene").LuceneSearcher(sys.argv[1]).search(sys.argv[2])])
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--index", type=Path, required=True, help="a converted index of text")
    parser.add_argument("--lucene", type=Path, help="Anserini's index of the same corpus, for Pyserini")
    parser.add_argument("--query", default="how does the kernel allocate memory pages")
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    args = parser.parse_args()
    results, answers = Results(args.output), set()
    compile_package()

    for system, script, index in (("ours", OURS, args.index), ("Pyserini", PYSERINIS, args.lucene)):
        if index is None:
            continue
        command, walls, processors = [sys.executable, "-c", script, index.resolve(strict=True), args.query], [], []
        for _ in range(1 + args.repeats):  # the first run fills the page cache
            before = cpu_seconds()
            wall, done = clocked(lambda: subprocess.run(command, capture_output=True, text=True))
            if done.returncode:
                sys.exit(done.stderr)
            walls.append(wall)
            processors.append(cpu_seconds() - before)
            answers.add(done.stdout.splitlines()[-1])
        results.add(system=system, seconds=summary(walls[1:]), processor_seconds=summary(processors[1:]))
    if len(answers) > 1 or answers == {"[]"}:
        sys.exit(f"The hits are none, or differ: {' and '.join(answers)}. Check --query and the indexes.")


if __name__ == "__main__":
    main()
