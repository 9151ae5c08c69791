"""Times `convert --bm25` beside Anserini's indexer on the same cores, and then `update` and `export`.

    python -m eval.indexing.bm25 --work-dir DIR --output FILE [--docs 8841823 | --corpus FILE] [--repeats 3]

The corpus is synthetic, or else a JsonCollection in one file, of which only the indexing is timed. That is split into
a file for each core, since Anserini gives a file to a thread. Each time is a whole command's, and neither side stores
documents. Anserini runs straight from its jar, with a thread for each core and each of JAVA_SETTINGS: compare with the
fastest. Memory is the most resident pages that are not mapped files.
"""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from eval.common.anserini import index_command
from eval.common.setup import Results, arguments_without_topics, compile_package
from eval.common.timing import Cost, run_program, run_python, summary
from eval.synthetic.corpus import write_corpus
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._util.machine import core_count

DELETED_SHARE = 100  # one document in this many is deleted
JAVA_SETTINGS = {
    "Anserini": ["-XX:+UseParallelGC", "-Xms2g"],
    "Anserini, quick compiler only": ["-XX:+UseParallelGC", "-Xms2g", "-XX:TieredStopAtLevel=1"],  # for short jobs
}


def command(name: str, *flags: object) -> Cost:
    return run_python("-m", f"gpusparse_pyserini.{name}", *flags)[0]


def counts_of(folder: Path) -> tuple[int, int, int]:
    index = open_index(folder, verify=False)
    return index.num_docs, len(index.terms), len(index.postings)


def split(corpus: Path, folder: Path) -> Path:
    """Share the lines of a file among a file for each core, by size."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with corpus.open("rb") as lines:
        for part in range(core_count()):
            with (folder / f"{part:03}.jsonl").open("wb") as file:
                file.writelines(lines.readlines(corpus.stat().st_size // core_count() + 1))
    return folder


def main() -> None:
    parser = arguments_without_topics(__doc__)
    parser.add_argument("--corpus", type=Path, help="a JSONL file to index in place of the synthetic corpus")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    results, work = Results(args.output), args.work_dir
    index, lucene, updated = work / "bm25", work / "lucene", work / "updated"
    compile_package()

    def measure(jobs: Mapping[str, tuple[Callable[[], Cost], Path]], start_from: Path | None = None) -> None:
        """Each job has a function and its output. They take turns, so that a busy spell slows all alike."""
        costs: dict[str, list[Cost]] = {job: [] for job in jobs}
        for _ in range(args.repeats):
            for job, (run, output) in jobs.items():
                shutil.rmtree(output, ignore_errors=True)
                if start_from:
                    shutil.copytree(start_from, output)
                os.sync()  # so that no run waits for an earlier one's writes
                costs[job].append(run())
        sizes = dict(zip(("docs", "terms", "postings"), counts_of(index), strict=True))
        for job in jobs:
            walls, processors, peaks = zip(*costs[job], strict=True)
            times = {"seconds": summary(walls), "processor_seconds": summary(processors)}
            results.add(job=job, **sizes, **times, peak_mb=round(max(peaks) / 1e6))

    def compare_indexers(corpus: Path) -> None:
        def anserini(options: list[str]) -> Cost:
            flags = ["-collection", "JsonCollection", "-threads", core_count()]
            return run_program(*index_command(options, corpus, lucene, *flags))[0]

        ours = partial(command, "convert", "--corpus", corpus, "--bm25", "--output", index)
        theirs = {job: (partial(anserini, options), lucene) for job, options in JAVA_SETTINGS.items()}
        measure({"convert --bm25": (ours, index), **theirs})
        command("convert", "--index", lucene, "--output", updated, "--overwrite")
        if counts_of(updated) != counts_of(index):
            sys.exit(f"Anserini's index has {counts_of(updated)} documents, terms and postings: not ours.")

    if args.corpus:
        compare_indexers(split(args.corpus, work / "split"))
        return
    for size in (args.docs // 10, args.docs):
        compare_indexers(corpus := write_corpus(work / f"corpus-{size}", size))
    (work / "deleted").write_text("".join(f"{docid}\n" for docid in range(0, args.docs, DELETED_SHARE)))
    deleting = ["--index", updated, "--delete", work / "deleted"]
    for job, changes in (("update --delete", deleting), ("update", [*deleting, "--add", min(corpus.iterdir())])):
        measure({job: (partial(command, "update", *changes), updated)}, start_from=index)
    for flag in ("--ciff", "--vectors"):
        measure({f"export {flag}": (partial(command, "export", "--index", index, flag, work / "exported"), updated)})


if __name__ == "__main__":
    main()
