"""The search command."""

import argparse
import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import numpy as np

from .._atomic import writing_file
from .._errors import InputError
from .._native import even_ranges
from .._progress import progress_bar
from .._queries.batch import Vector
from .._queries.topics import Topic, read_topics, run_order
from .._results.runs import RUN_FORMATS, write_run
from .._searcher import KEYS_PER_CALL, GpuImpactSearcher
from .runner import add_device_flags, device_options, positive_integer

_log = logging.getLogger(__name__)
_TOPICS_PER_ENCODING = 256


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


def main(argv: list[str]) -> None:
    args = _parser().parse_args(argv)
    if not args.impact:
        raise InputError("Only impact search is supported. Add --impact, or use Pyserini for BM25.")
    output = Path(args.output or f"run.{args.topics}.bm25.txt")
    tag = "Anserini" if args.output else str(output).removesuffix(".txt")
    watch = _Stopwatch()

    # A bad topics or output path shows before the index takes its time to load.
    topics = read_topics(Path(args.topics))
    topics = chain([next(topics)], topics)
    with writing_file(output) as file:
        with watch.timing("loading"):
            searcher = GpuImpactSearcher(
                args.index, None, args.min_idf, fractional_weights=args.fractional_weights, **device_options(args)
            )
        with watch.timing("encoding"):
            vectors = _encode_topics(searcher, topics)
        qids, unanswered = run_order(vectors), 0
        calls = -(-len(qids) * min(args.hits, searcher.num_docs) // KEYS_PER_CALL)
        with searcher, progress_bar("Searching", len(qids), "queries") as progress:
            for start, stop in even_ranges(len(qids), calls):
                with watch.timing("searching"):
                    hits = searcher._search_vectors([vectors[qid] for qid in qids[start:stop]], args.hits)
                with watch.timing("writing"):
                    write_run(file, qids[start:stop], hits, args.output_format, tag)
                unanswered += int(np.count_nonzero(np.diff(hits.offsets) == 0))
                progress.update(stop - start)

    if unanswered:
        _log.warning("%d of %d queries have no hits, and no line in the run.", unanswered, len(qids))
    times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in watch.seconds.items())
    _log.info(f"Wrote the run for {len(qids):,} queries to {output}: {times}.")


def _encode_topics(searcher: GpuImpactSearcher, topics: Iterator[Topic]) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    with progress_bar("Encoding", None, "queries") as progress:
        while some := list(islice(topics, _TOPICS_PER_ENCODING)):
            qids, queries = zip(*some, strict=True)
            vectors.update(zip(qids, searcher._encode_all(queries), strict=True))
            progress.update(len(some))
    return vectors


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m gpusparse_pyserini.search",
        description="Search an impact index, and write the run that pyserini.search.lucene would.",
    )
    add = parser.add_argument
    add("--index", required=True, metavar="DIR", help="a converted index, or a Lucene one to convert once")
    add("--topics", required=True, metavar="FILE", help="lines of id, tab and query; may be gzipped")
    add("--output", metavar="FILE", help="the run to write")
    add("--output-format", choices=RUN_FORMATS, default="trec")
    add("--impact", action="store_true", help="impact search, the only kind here")
    add("--hits", type=positive_integer, default=1000, metavar="N", help="hits per query (default: 1000)")
    add("--min-idf", type=float, default=0, metavar="IDF", help="drop query terms whose idf is not above this")
    add("--fractional-weights", action="store_true", help="score fractional query weights without truncating")
    add("--batch-size", type=int, metavar="N", help="accepted; batches are sized to the device")
    add("--threads", type=int, metavar="N", help="accepted; all cores are used")
    add_device_flags(parser)
    return parser
