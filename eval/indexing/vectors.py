"""Times `python -m gpusparse_pyserini.convert --vectors` on one core, beside Anserini's indexer on the same core.

    python -m eval.indexing.vectors [--docs 250000] [--anserini-docs 10000] [--repeats 3] [--scratch DIR]

The collection is synthetic, and shaped like SPLADE++ on MS MARCO: 30,522 terms, 120 to a document, and weights with a
mean of 50. Our time is the whole command's, start-up included. Anserini's leaves out starting Java, and it gets
only the first documents because it is slow. On a busy machine, compare the processor times.
Memory is the most resident pages that are not mapped files.
"""

import argparse
import gzip
import json
import os
import shutil
import string
import tempfile
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from eval.common.anserini import index_with_anserini
from eval.common.timing import Cost, run_python, summary

TERMS, TERMS_PER_DOC, DISTINCT_DOCS = 30_522, 120, 10_000


def synthetic_vectors() -> list[str]:
    rng = np.random.default_rng(0)
    words = ("".join(rng.choice(list(string.ascii_lowercase), rng.integers(3, 10))) for _ in range(2 * TERMS))
    terms = np.array(list(dict.fromkeys(words))[:TERMS])
    density = 1 / (np.arange(TERMS) + 50)
    vectors = []
    for _ in range(DISTINCT_DOCS):
        tokens = rng.choice(terms, TERMS_PER_DOC, replace=False, p=density / density.sum())
        weights = rng.geometric(1 / 50, TERMS_PER_DOC)
        vectors.append(json.dumps(dict(zip(tokens.tolist(), weights.tolist(), strict=True))))
    return vectors


def write_collection(path: Path, vectors: list[str], size: int) -> Path:
    """The vectors repeat under new ids, which makes neither indexer faster."""
    path.parent.mkdir()
    with gzip.open(path, "wt", compresslevel=4) if path.suffix == ".gz" else path.open("w") as file:
        for number, vector in enumerate(islice(cycle(vectors), size)):
            file.write(f'{{"id": "{number}", "contents": "", "vector": {vector}}}\n')
    return path.parent


def convert(source: Path, index: Path) -> Cost:
    return run_python("-m", "gpusparse_pyserini.convert", "--vectors", source, "--output", index)[0]


def index_vectors_with_anserini(source: Path, index: Path) -> Cost:
    flags = ["-collection", "JsonVectorCollection", "-impact", "-pretokenized", "-threads", "1"]
    return index_with_anserini(source, index, *flags)


def report(name: str, postings: int, costs: list[Cost]) -> None:
    def rate(seconds: list[float]) -> str:
        return "{median:.3g} ({min:.3g} to {max:.3g})".format_map(summary([postings / each / 1e6 for each in seconds]))

    wall, processor, peaks = zip(*costs, strict=True)
    print(f"| {name} | {postings:,} | {rate(processor)} | {rate(wall)} | {max(peaks) / 1e6:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--docs", type=int, default=250_000)
    parser.add_argument("--anserini-docs", type=int, default=10_000, help="0 leaves Anserini out")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path, help="where to put the collection and the indexes")
    args = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    vectors = synthetic_vectors()
    cases = [
        ("JSONL", convert, "docs.jsonl", args.docs),
        ("Gzipped JSONL", convert, "docs.jsonl.gz", args.docs),
        ("JSONL, by Anserini", index_vectors_with_anserini, "docs.jsonl", args.anserini_docs),
    ]

    with tempfile.TemporaryDirectory(dir=args.scratch) as scratch:
        source, index = Path(scratch, "source"), Path(scratch, "index")
        convert(write_collection(Path(scratch, "warm-up", "docs.jsonl"), vectors, 1), index)  # a warm-up
        print("| Input | Postings | Millions per processor second | Millions per second | Peak MB |")
        print("|---|---|---|---|---|")
        for name, indexer, file_name, size in cases:
            if size:
                write_collection(source / file_name, vectors, size)
                costs = []
                for _ in range(args.repeats):
                    shutil.rmtree(index)
                    costs.append(indexer(source, index))
                report(name, size * TERMS_PER_DOC, costs)
                shutil.rmtree(source)


if __name__ == "__main__":
    main()
