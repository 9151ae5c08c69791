"""The search command."""

import argparse
import logging
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace
from functools import cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from .._analysis.queries import recipe_for
from .._encoders.tokens import QUERIES_TO_JUDGE, refuse_plain_text
from .._engines.placement import Placement
from .._formats.output import STANDARD_OUTPUT, open_output
from .._formats.runs.shaping import Shaping, excluded_documents
from .._formats.runs.writer import RunWriter
from .._formats.topics.reader import TopicSet
from .._index.index import Index
from .._ingest.cache import load_index, recorded_method
from .._ingest.recognition import refuse_part_of_an_index
from .._java.bridge import collect_java_garbage_early
from .._java.catalogue import index_folder
from .._java.classifiers import ClassifierRescorer
from .._java.documents import source_folder
from .._pyserini.lucene import GpuLuceneSearcher
from .._pyserini.searcher import Searcher, engine_name
from .._search.inputs import open_topics
from .._search.job_size import is_small_text_job
from .._search.topic_encoding import TopicEncoder
from .._search.topics_to_run import Ordered, Search, Stopwatch, in_run_order, tokenized, with_records, write_run
from .._util.errors import InputError
from .eval import prepare_scoring
from .flags import device_options
from .impact_flags import open_impact, query_encoder
from .search_flags import parse_flags
from .text_flags import text_settings

_log = logging.getLogger(__name__)

_JobTest = Callable[[Index, int, int], bool]  # of an index, k and the number of passes


class _Job(NamedTuple):
    searcher: Searcher
    search: Search
    finish_topics: Callable[[], Ordered]  # with the queries as `search` takes them


def main(argv: list[str]) -> None:
    args = parse_flags(argv)
    tag = "Anserini" if args.output else _default_run_name(args)
    output = STANDARD_OUTPUT if args.output == "-" else Path(args.output or f"{tag}.txt")
    watch = Stopwatch()
    if not args.impact:
        collect_java_garbage_early()

    # Bad topics, qrels or output show before the index takes its time to load.
    _check_not_an_input(output, args)
    topic_set = open_topics(args.topics, args.topics_format)
    if args.output_format == "kilt":
        topic_set = with_records(topic_set)
    if args.tokenizer is not None:
        topic_set = tokenized(topic_set, args.tokenizer)
    print_measures = args.qrels and prepare_scoring(args.qrels, output)
    with open_output(output) as write, ExitStack() as stack:
        with watch.timing("loading"):
            writer = RunWriter(write, args.output_format, tag, _shaping(args), topic_set.records)
            searcher, search, finish_topics = (_start_impact if args.impact else _start_text)(args, topic_set, stack)
        with watch.timing("encoding" if args.impact else "reading"):
            topics = finish_topics()
        write_run(search, topics, min(args.hits, max(1, searcher.num_docs)), writer, watch, _rescorer(searcher, args))
        engine = engine_name(searcher)

    _log.info(f"Wrote the run for {len(topics.qids):,} queries to {output}, searching on {engine}: {watch}.")
    if print_measures:
        print_measures()


def _default_run_name(args: argparse.Namespace) -> str:
    """The name that Pyserini gives a run with no --output. It says bm25 for impact search too."""
    name = f"run.{args.topics}.{'qld' if args.qld else 'bm25'}" + "+rm3" * args.rm3 + "+rocchio" * args.rocchio
    if args.prcl and args.alpha > 0:
        name += f"-{args.vectorizer}-prcl_{'+'.join(args.prcl)}-prcl.r_{args.r}-prcl.n_{args.n}-prcl.alpha_{args.alpha}"
    return name


def _check_not_an_input(output: Path, args: argparse.Namespace) -> None:
    for flag in ("topics", "encoder", "qrels", "stopwords"):
        name = getattr(args, flag)
        if name and os.path.isfile(name) and output.exists() and output.samefile(name):  # noqa: PTH113 - any string
            raise InputError(f"The run would replace the {flag} in {output}. Give --output another name.")
    refuse_part_of_an_index(output)


def _shaping(args: argparse.Namespace) -> Shaping:
    delimiter = args.max_passage_delimiter if args.max_passage else None
    excluded = excluded_documents(args.index)
    return Shaping(args.remove_duplicates, args.remove_query, excluded, delimiter, args.max_passage_hits)


def _start_text(args: argparse.Namespace, topic_set: TopicSet, stack: ExitStack) -> _Job:
    settings = text_settings(args, recorded_method(Path(args.index)), is_tokenized=args.tokenizer is not None)
    recipe, folder = settings.recipe(), index_folder(args.index, "text")
    finish_topics = cache(lambda: in_run_order(topic_set, dict(topic_set.topics)))

    def is_small_job(index: Index, k: int, passes: int) -> bool:
        analyzer = recipe or recipe_for(settings.language)
        return is_small_text_job(finish_topics(), analyzer, settings.fields, index, k, passes)

    searcher = stack.enter_context(GpuLuceneSearcher(folder, **asdict(_placement(args, folder, is_small_job))))
    settings.apply(searcher, recipe)
    search = partial(searcher.retrieve, query_generator=settings.query_side, fields=settings.fields)
    return _Job(searcher, search, finish_topics)


def _start_impact(args: argparse.Namespace, topic_set: TopicSet, stack: ExitStack) -> _Job:
    folder = index_folder(args.index, "impact")
    encoder = query_encoder(args)
    if args.tokenizer is None and not args.pretokenized and (model := recorded_method(Path(folder)).model):
        first = list(islice(topic_set.topics, QUERIES_TO_JUDGE))
        refuse_plain_text(encoder, [topic.query for topic in first], model)
        topic_set = replace(topic_set, topics=chain(first, topic_set.topics))
    topics = TopicEncoder(topic_set, encoder)
    placement, finish_topics = _placement(args, folder, topics.is_small_job), topics.finish
    # Neither a model nor Java survives a fork.
    if placement.may_start_a_gpu and "torch" not in sys.modules and not args.onnx_encoder:
        finish_topics = stack.enter_context(topics.finishing_in_a_child())
    searcher = stack.enter_context(open_impact(args, folder, encoder, placement))
    return _Job(searcher, searcher.retrieve, finish_topics)


def _placement(args: argparse.Namespace, folder: str | Path, is_small_job: _JobTest) -> Placement:
    """What the flags ask for, or else the engine that suits the job."""
    placement = Placement(**device_options(args))
    if placement.may_start_a_gpu:
        index = load_index(Path(folder), verify=False, needs_lengths=not args.impact)
        if placement.is_left_to_us and is_small_job(index, args.hits, 1 + (args.rm3 or args.rocchio)):
            _log.info("The CPU will finish this job before a GPU could start. To use one anyway, add --device cuda.")
            return replace(placement, device="cpu")
    return placement


def _rescorer(searcher: Searcher, args: argparse.Namespace) -> ClassifierRescorer | None:
    if not args.prcl or args.alpha <= 0:
        return None
    lucene = source_folder(load_index(Path(searcher.index_dir), verify=False).source)
    return ClassifierRescorer(lucene, args.vectorizer, args.prcl, args.r, args.n, args.alpha)
