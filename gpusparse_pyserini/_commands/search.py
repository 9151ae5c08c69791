"""The search command."""

import argparse
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from .._anserini.catalogue import could_be_a_name, fetch_corpus, fetch_index
from .._anserini.classifiers import ClassifierRescorer
from .._building.convert import is_part_of_an_index
from .._core.flatten import Vector
from .._formats.bright import excluded_documents
from .._formats.run_shaping import Shaping
from .._formats.run_writer import write_kilt_run, write_run
from .._formats.topics import Topic, TopicSet
from .._searchers.impact import KEYS_PER_CALL, GpuImpactSearcher
from .._searchers.slim import SlimSearcher
from .._util.atomic import real_path, writing_file
from .._util.errors import InputError
from .._util.optional import import_optional
from .._util.progress import progress_bar
from .._util.ranges import even_ranges
from .._workflows.inputs import open_topics
from .eval import prepare_scoring
from .runner import device_options
from .search_flags import parse_flags

_log = logging.getLogger(__name__)
_TOPICS_PER_ENCODING = 2048
_CHARACTERS_PER_ENCODING = 1 << 25


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] += time.perf_counter() - start


def main(argv: list[str]) -> None:
    args = parse_flags(argv)
    tag = "Anserini" if args.output else _default_run_name(args)
    output = Path(args.output or f"{tag}.txt")
    watch = _Stopwatch()

    # A bad topics or output path shows before the index takes its time to load.
    _check_not_an_input(output, args)
    topic_set = _prepared(open_topics(args.topics, args.topics_format), args)
    print_measures = args.qrels and prepare_scoring(args.qrels, output)
    with writing_file(output) as file:
        with watch.timing("loading"):
            shaping = _shaping(args)
            searcher = _open_searcher(args)
        with searcher:
            rescorer = _rescorer(searcher, args)
            with watch.timing("encoding"):
                vectors = _encode_topics(searcher, topic_set.topics)
            qids, unanswered = topic_set.order(vectors), 0
            calls = -(-len(qids) * min(args.hits, searcher.num_docs) // KEYS_PER_CALL)
            with progress_bar("Searching", len(qids), "queries") as progress:
                for some in (qids[start:stop] for start, stop in even_ranges(len(qids), calls)):
                    with watch.timing("searching"):
                        hits = searcher._search_vectors([vectors[qid] for qid in some], args.hits)
                        if rescorer:
                            rescorer.rescore(hits)
                    with watch.timing("writing"):
                        if args.output_format == "kilt":
                            write_kilt_run(file, some, hits, topic_set.records, shaping)
                        else:
                            write_run(file, some, hits, args.output_format, tag, shaping)
                    unanswered += int(np.count_nonzero(np.diff(hits.offsets) == 0))
                    progress.update(len(some))

    if unanswered:
        _log.warning("%d of %d queries have no hits.", unanswered, len(qids))
    times = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in watch.seconds.items())
    _log.info(f"Wrote the run for {len(qids):,} queries to {output}: {times}.")
    if print_measures:
        print_measures()


def _default_run_name(args: argparse.Namespace) -> str:
    """Pyserini's, which says bm25 for impact search too."""
    name = f"run.{args.topics}.bm25" + "+rm3" * args.rm3 + "+rocchio" * args.rocchio
    if args.prcl and args.alpha > 0:
        name += f"-{args.vectorizer}-prcl_{'+'.join(args.prcl)}-prcl.r_{args.r}-prcl.n_{args.n}-prcl.alpha_{args.alpha}"
    return name


def _check_not_an_input(output: Path, args: argparse.Namespace) -> None:
    for flag in ("topics", "encoder", "qrels"):
        name = getattr(args, flag)
        if name and os.path.isfile(name) and output.exists() and output.samefile(name):  # noqa: PTH113 - any string
            raise InputError(f"The run would replace the {flag} in {output}. Give --output another name.")
    if is_part_of_an_index(real_path(output)):
        raise InputError(f"The run would replace {output}, which is part of an index. Give --output another name.")


def _prepared(topic_set: TopicSet, args: argparse.Namespace) -> TopicSet:
    """The topics after `--tokenizer`, and each with a record if the run must repeat it."""
    tokenizer = None
    if args.tokenizer is not None:
        import_optional("transformers", "--tokenizer")
        from .._encoders.models import load_tokenizer

        tokenizer = load_tokenizer(args.tokenizer)

    titles: set[str] = set()

    def prepare(topic: Topic) -> Topic:
        qid, query = topic
        if args.output_format == "kilt" and (qid in titles or qid not in topic_set.records):
            titles.add(qid)
            topic_set.records[qid] = {"title": query}
        if tokenizer is not None and isinstance(query, str):
            return Topic(qid, " ".join(tokenizer.tokenize(query)))
        return topic

    return replace(topic_set, topics=map(prepare, topic_set.topics))


def _shaping(args: argparse.Namespace) -> Shaping:
    delimiter = args.max_passage_delimiter if args.max_passage else None
    excluded = excluded_documents(args.index)
    return Shaping(args.remove_duplicates, args.remove_query, excluded, delimiter, args.max_passage_hits)


def _open_searcher(args: argparse.Namespace) -> GpuImpactSearcher:
    is_prebuilt = could_be_a_name(args.index)
    options = {
        "index_dir": fetch_index(args.index) if is_prebuilt else args.index,
        "prebuilt_index_name": args.index if is_prebuilt else None,
        "query_encoder": args.encoder or args.onnx_encoder or None,
        "encoder_type": "onnx" if args.onnx_encoder else "pytorch",
        **{
            name: getattr(args, name)
            for name in ("min_idf", "fractional_weights", "max_query_length", "exact_encoding")
        },
        **device_options(args),
    }
    searcher: GpuImpactSearcher
    if args.encoder and (corpus := args.encoded_corpus) is not None:
        searcher = SlimSearcher(fetch_corpus(corpus) if could_be_a_name(corpus) else corpus, **options)
    else:
        searcher = GpuImpactSearcher(**options)
    if args.rocchio:  # in Pyserini it replaces RM3
        searcher.set_rocchio(gamma=0.15 * args.rocchio_use_negative, use_negative=args.rocchio_use_negative)
    elif args.rm3:
        searcher.set_rm3()
    return searcher


def _rescorer(searcher: GpuImpactSearcher, args: argparse.Namespace) -> ClassifierRescorer | None:
    if not args.prcl or args.alpha <= 0:
        return None
    return ClassifierRescorer(searcher._documents.folder(), args.vectorizer, args.prcl, args.r, args.n, args.alpha)


def _encode_topics(searcher: GpuImpactSearcher, topics: Iterator[Topic]) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    with progress_bar("Encoding", None, "queries") as progress:
        while some := _next_topics(topics):
            qids, queries = zip(*some, strict=True)
            vectors.update(zip(qids, searcher._encode_all(queries), strict=True))
            progress.update(len(some))
    return vectors


def _next_topics(topics: Iterator[Topic]) -> list[Topic]:
    """Enough short texts to fill a GPU's batches, and few enough long ones to take little memory."""
    some, characters = [], 0
    for topic in topics:
        some.append(topic)
        characters += len(topic.query)
        if len(some) == _TOPICS_PER_ENCODING or characters >= _CHARACTERS_PER_ENCODING:
            break
    return some
