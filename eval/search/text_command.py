"""What many text queries cost: the search command's time and memory, and the speed of Lucene's analysis.

    python -m eval.search.text_command --topics-dir TOPICS --work-dir FOLDER

The command searches synthetic text for a tenth of the queries, and then for all. Analysis is timed on English: MS
MARCO's dev queries, as DeepImpact's topics file has their words, repeated.
"""

import argparse
import json
import os
from itertools import cycle, islice
from pathlib import Path

from eval.common.timing import run_python, seconds, summary
from eval.peers.systems import texts_of
from eval.synthetic.text import draw_queries, text_collection
from eval.synthetic.vectors import read_queries
from gpusparse_pyserini._analysis.queries import ENGLISH, term_counts
from gpusparse_pyserini._cli.flags import positive_integer
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._util.machine import core_count

_TEXTS_PER_CALL = 8388  # as in the command, with 1,000 hits


def command_cost(index: Path, query_count: int, runs: int, *flags: str) -> dict[str, object]:
    topics = index.with_name("topics.tsv")
    texts = texts_of(draw_queries(query_count))
    topics.write_text("".join(f"{qid}\t{text}\n" for qid, text in enumerate(texts)))
    command = ["-m", "gpusparse_pyserini.search", "--index", index, "--topics", topics, "--output", os.devnull]
    costs = [run_python(*command, *flags)[0] for _ in range(runs)]
    return {
        "seconds": summary([cost.wall_seconds for cost in costs]),
        "peak_megabytes": summary([cost.peak_bytes / 1e6 for cost in costs]),
    }


def analysis_speed(topics_dir: Path) -> dict[str, float]:
    texts = list(islice(cycle(texts_of(read_queries(topics_dir, "deepimpact"))), _TEXTS_PER_CALL))
    term_counts(ENGLISH, texts[:1])  # loads the tables
    return summary([len(texts) / seconds(lambda: term_counts(ENGLISH, texts)) for _ in range(60)])


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--topics-dir", type=Path, required=True, help="holds Anserini's encoded topics files")
    add("--work-dir", type=Path, required=True)
    add("--docs", type=positive_integer, default=1_000_000)
    add("--queries", type=positive_integer, default=500_000)
    add("--runs", type=positive_integer, default=3)
    add("--output", type=Path, default=Path(__file__).parents[1] / "results" / "text-command.json")
    args = parser.parse_args(argv)
    index = text_collection(args.work_dir, args.docs)
    results = {
        "cores": core_count(),
        "documents": args.docs,
        "command": {size: command_cost(index, size, args.runs) for size in (args.queries // 10, args.queries)},
        "analysed_per_second": analysis_speed(args.topics_dir),
    }
    args.output.write_text(json.dumps(results, indent=1) + "\n")
    print(args.output.read_text())


if __name__ == "__main__":
    run_main(main)
