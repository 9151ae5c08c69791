"""The search command."""

import argparse
import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from .._encoders.tokens import QUERIES_TO_JUDGE, refuse_plain_text
from .._engines.placement import Placement
from .._eval.inputs import open_topics
from .._formats.output import STANDARD_OUTPUT, open_output
from .._formats.runs.shaping import Shaping, excluded_documents
from .._formats.runs.writer import RunWriter
from .._formats.topics.reader import TopicSet
from .._index.index import Index
from .._ingest.recognition import refuse_part_of_an_index
from .._java.bridge import collect_java_garbage_early
from .._java.catalogue import index_folder
from .._java.classifiers import ClassifierRescorer
from .._java.documents import source_folder
from .._search.filters import DocFilter, for_index
from .._search.impact_model import check_encoder
from .._search.job import Ordered, Stopwatch, in_run_order, tokenized, with_records, write_run
from .._search.job_start import GPU_START_SECONDS, TopicEncoder, seconds_to_open, texts_take_under
from .._search.opening import MappedIndex, map_index
from .._search.options import SearchOptions
from .._search.scheduler import BatchSizes
from .._util.errors import InputError
from .eval import prepare_scoring
from .flags import placement
from .option_flags import impact_options, text_options
from .search_flags import parse_flags

_log = logging.getLogger(__name__)


class _Job(NamedTuple):
    """What is known before the engine starts."""

    mapped: MappedIndex
    options: SearchOptions
    takes_under: Callable[[float], bool]  # whether the CPU would finish in so many seconds
    finish_topics: Callable[[], Ordered]
    encoder: TopicEncoder | None = None


def main(argv: list[str], sizes: BatchSizes = BatchSizes(), gpu_start_seconds: float = GPU_START_SECONDS) -> None:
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
            devices = placement(args)
            job = _impact_job(args, topic_set, sizes) if args.impact else _text_job(args, topic_set)
            doc_filter = args.where and DocFilter(where=args.where)
            for_index([doc_filter], job.mapped.index)  # so that a wrong one shows before the engine starts
            devices, finish_topics = _suited(devices, job, gpu_start_seconds), job.finish_topics
            has_model = args.encoder or args.onnx_encoder or args.tokenizer  # which would not survive a fork
            if job.encoder and not has_model and devices.device_names != "cpu":
                finish_topics = stack.enter_context(job.encoder.finishing_in_a_child())
            pipeline = stack.enter_context(closing(job.mapped.open(devices, sizes)))
        with watch.timing("encoding" if args.impact else "reading"):
            topics = finish_topics()
        write_run(
            pipeline, topics, job.options.replace(filter=doc_filter), writer, watch, _rescorer(pipeline.index, args)
        )
        engine = str(pipeline.engine)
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


def _text_job(args: argparse.Namespace, topic_set: TopicSet) -> _Job:
    options = text_options(args, is_tokenized=args.tokenizer is not None).replace(k=args.hits)
    mapped = map_index(Path(index_folder(args.index, "text")), "text")
    topics = cache(lambda: in_run_order(topic_set, dict(topic_set.topics)))
    return _Job(mapped, options, lambda seconds: texts_take_under(seconds, mapped.index, topics(), options), topics)


def _impact_job(args: argparse.Namespace, topic_set: TopicSet, sizes: BatchSizes) -> _Job:
    folder, options = Path(index_folder(args.index, "impact")), impact_options(args)
    mapped = map_index(folder, "impact")
    index = mapped.index
    if not args.allow_other_model:
        check_encoder(options.encoder, index)
    if index.method.model and not options.is_pretokenized:
        first = list(islice(topic_set.topics, QUERIES_TO_JUDGE))
        refuse_plain_text(options.encoder, [topic.query for topic in first], index.method.model)
        topic_set = replace(topic_set, topics=chain(first, topic_set.topics))
    encoder = TopicEncoder(topic_set, options.encoder, sizes.encoding)
    options = options.replace(k=args.hits, encoder=None)
    return _Job(mapped, options, lambda seconds: encoder.takes_under(seconds, index, options), encoder.finish, encoder)


def _suited(devices: Placement, job: _Job, gpu_start_seconds: float) -> Placement:
    """What the flags ask for, or else the engine that suits the job."""
    if devices.is_left_to_us and job.takes_under(seconds_to_open(job.mapped.index, gpu_start_seconds)):
        _log.info("The CPU will finish this job before a GPU could start. To use one anyway, add --device cuda.")
        return replace(devices, device="cpu")
    return devices


def _rescorer(index: Index, args: argparse.Namespace) -> Callable | None:
    if not args.prcl or args.alpha <= 0:
        return None
    lucene = source_folder(index.source)
    return ClassifierRescorer(lucene, args.vectorizer, args.prcl, args.r, args.n, args.alpha).rescore
