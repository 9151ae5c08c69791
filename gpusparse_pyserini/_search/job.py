"""Searching for a set of topics, and writing their run."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.dtypes import StringDType

from .._formats.runs.writer import RunWriter
from .._formats.topics.reader import Topic, TopicSet
from .._query.results import SearchArrays
from .._util.errors import import_optional
from .._util.progress import progress_bar
from .._util.threads import in_background
from .options import SearchOptions
from .pipeline import Pipeline

_log = logging.getLogger(__name__)


class Ordered(NamedTuple):
    """Topics in the order of their run."""

    qids: list[str] | np.ndarray
    queries: Any  # a list, or an array of texts


class Stopwatch:
    """Adds up the seconds that each stage of a job takes."""

    def __init__(self) -> None:
        self._seconds: dict[str, float] = defaultdict(float)

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._seconds[stage] += time.perf_counter() - start

    def __str__(self) -> str:
        return ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in self._seconds.items())


def write_run(
    pipeline: Pipeline,
    topics: Ordered,
    options: SearchOptions,
    writer: RunWriter,
    watch: Stopwatch,
    rescore: Callable[[SearchArrays], None] | None = None,
) -> None:
    """Search for the topics in steps, and write each step's hits while the next is searched."""

    def write(qids: list[str], hits: SearchArrays) -> None:
        with watch.timing("writing"):
            writer.write(qids, hits)
        progress.update(len(qids))

    qids, steps, done, unanswered = topics.qids, pipeline.search_in_steps(topics.queries, options), 0, 0
    write_last: Callable[[], object] = lambda: None  # noqa: E731
    with progress_bar("Searching", len(qids), "queries") as progress:
        while True:
            with in_background(write_last), watch.timing("searching"):
                hits = next(steps)
                if rescore:
                    rescore(hits)
            write_last = partial(write, list(qids[done : done + len(hits)]), hits)
            unanswered += int(np.count_nonzero(np.diff(hits.offsets) == 0))
            if (done := done + len(hits)) == len(qids):
                break
        write_last()
    if unanswered:
        _log.warning("%d of %d queries have no hits.", unanswered, len(qids))


def in_run_order(topic_set: TopicSet, by_qid: dict[str, Any]) -> Ordered:
    """A set's queries, once all are read. Text is packed, so that no Python object holds it during the search."""
    qids = topic_set.order(by_qid)
    queries = [by_qid[qid] for qid in qids]
    is_text = all(isinstance(query, str) for query in queries)
    return Ordered(np.array(qids, StringDType()), np.array(queries, StringDType()) if is_text else queries)


def with_records(topic_set: TopicSet) -> TopicSet:
    """A KILT run repeats each topic's record. Give a topic that has none a record with its query as `title`."""
    made: set[str] = set()

    def record(topic: Topic) -> Topic:
        if topic.qid in made or topic.qid not in topic_set.records:
            made.add(topic.qid)
            topic_set.records[topic.qid] = {"title": topic.query}
        return topic

    return replace(topic_set, topics=map(record, topic_set.topics))


def tokenized(topic_set: TopicSet, tokenizer_name: str) -> TopicSet:
    """The same topics, with each text split into tokens by a Hugging Face tokenizer."""
    split = token_splitter(tokenizer_name)
    return replace(topic_set, topics=(Topic(qid, split(query)) for qid, query in topic_set.topics))


def token_splitter(tokenizer_name: str) -> Callable[[Any], Any]:
    """A function that puts spaces between a text's tokens, and leaves any other query as it is."""
    for package in ("torch", "transformers"):
        import_optional(package, "--tokenizer")
    from .._encoders.models import load_tokenizer

    tokenizer = load_tokenizer(tokenizer_name)
    return lambda query: " ".join(tokenizer.tokenize(query)) if isinstance(query, str) else query
