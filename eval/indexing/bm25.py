"""Times `convert --bm25` beside Anserini's indexer on the same cores, and then `update` and `export`.

    python -m eval.indexing.bm25 --work-dir DIR --output FILE [--docs 8841823] [--repeats 3]

The corpus is synthetic. Each of our times is a whole command's. Anserini's leaves out starting Java, and it gets a
thread for each core and stores nothing. Memory is the most resident pages that are not mapped files.
"""

import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from eval.common.anserini import index_with_anserini
from eval.common.setup import Results, arguments_without_topics
from eval.common.timing import Cost, run_python, summary
from eval.synthetic.corpus import write_corpus
from gpusparse_pyserini._index.index import open_index
from gpusparse_pyserini._util.machine import core_count

DELETED_SHARE = 100  # one document in this many is deleted


def command(name: str, *flags: object) -> Cost:
    return run_python("-m", f"gpusparse_pyserini.{name}", *flags)[0]


def counts_of(folder: Path) -> tuple[int, int, int]:
    index = open_index(folder, verify=False)
    return index.num_docs, len(index.terms), len(index.postings)


def main() -> None:
    parser = arguments_without_topics(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    results, work = Results(args.output), args.work_dir
    index, lucene, updated = work / "bm25", work / "lucene", work / "updated"

    def measure(job: str, run: Callable[[], Cost], output: Path, prepare: Callable[[], object] = lambda: None) -> None:
        costs = []
        for _ in range(args.repeats):
            shutil.rmtree(output, ignore_errors=True)
            prepare()
            os.sync()  # so that no run waits for an earlier one's writes
            costs.append(run())
        (walls, _, peaks), (docs, terms, postings) = zip(*costs, strict=True), counts_of(index)
        sizes = {"docs": docs, "terms": terms, "postings": postings}
        results.add(job=job, **sizes, seconds=summary(walls), peak_mb=round(max(peaks) / 1e6))

    for size in (args.docs // 10, args.docs):
        corpus = write_corpus(work / f"corpus-{size}", size)
        measure("convert --bm25", lambda: command("convert", "--corpus", corpus, "--bm25", "--output", index), index)
        flags = ["-collection", "JsonCollection", "-threads", core_count()]
        measure("Anserini", lambda: index_with_anserini(corpus, lucene, *flags), lucene)
        command("convert", "--index", lucene, "--output", updated)
        if counts_of(updated) != counts_of(index):
            sys.exit(f"Anserini's index has {counts_of(updated)} documents, terms and postings: not ours.")

    (work / "deleted").write_text("".join(f"{docid}\n" for docid in range(0, args.docs, DELETED_SHARE)))
    deleting = ["--index", updated, "--delete", work / "deleted"]
    for job, changes in (("update --delete", deleting), ("update", [*deleting, "--add", min(corpus.iterdir())])):
        measure(job, lambda: command("update", *changes), updated, lambda: shutil.copytree(index, updated))
    for flag in ("--ciff", "--vectors"):
        measure(f"export {flag}", lambda: command("export", "--index", index, flag, work / "exported"), updated)


if __name__ == "__main__":
    main()
