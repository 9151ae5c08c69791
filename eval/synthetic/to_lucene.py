"""Write a converted index, such as a synthetic one, as a real Lucene impact index for benchmarks.

    python -m eval.synthetic.to_lucene --index CONVERTED --output LUCENE

It needs Pyserini's jar, and a full JDK 21 as JAVA_HOME, which compiles LuceneWriter.java as it starts.
"""

import argparse
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
from scipy.sparse import csc_array

from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._java.jvm import find_anserini_jar, find_java_home
from gpusparse_pyserini._util.atomic import scratch_folder
from gpusparse_pyserini._util.errors import GpuSparseError


def write_lucene(index: Index, output: Path) -> None:
    java_home = find_java_home()
    if not (java_home / "bin" / "javac").exists():
        raise GpuSparseError(f"The Java in {java_home} has no compiler. Set JAVA_HOME to a JDK 21.")
    if output.exists():
        raise GpuSparseError(f"{output} exists. Give a new folder.")
    source = Path(__file__).parents[2] / "conversion" / "LuceneWriter.java"
    with scratch_folder(output) as folder:
        command = [java_home / "bin" / "java", "-Xmx2g", "-XX:+UseSerialGC", "-cp", find_anserini_jar(), source, folder]
        java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr)
        with suppress(BrokenPipeError), java.stdin as pipe:
            _send(index, pipe)
        if java.wait():
            raise GpuSparseError(f"Java stopped with status {java.returncode}.")
        folder.rename(output)


def _send(index: Index, pipe: IO[bytes]) -> None:
    def send_bytes(data: bytes) -> None:
        pipe.write(len(data).to_bytes(4) + data)

    pipe.write(len(index.terms).to_bytes(4))
    for term in index.terms.tolist():
        send_bytes(term.encode())
    lists = index.postings.read(np.arange(len(index.terms)))
    rows = csc_array((lists.weights, lists.docs, lists.starts), (index.num_docs, len(index.terms))).tocsr()
    pipe.write(index.num_docs.to_bytes(4))
    for docid, start, stop in zip(index.docids.tolist(), rows.indptr, rows.indptr[1:], strict=False):
        pairs = np.empty((stop - start, 2), ">i4")
        pairs[:, 0], pairs[:, 1] = rows.indices[start:stop], rows.data[start:stop]
        send_bytes(docid.encode())
        send_bytes(pairs.tobytes())


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--index", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    args = parser.parse_args(argv)
    write_lucene(open_index(args.index), args.output)


if __name__ == "__main__":
    run_main(main)
