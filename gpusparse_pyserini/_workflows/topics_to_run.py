"""Searching for a set of topics, and writing their run."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from .._anserini.classifiers import ClassifierRescorer
from .._core.batch import Vector
from .._encoders.base import encode_queries
from .._formats.run_writer import RunWriter
from .._formats.topics.reader import Topic, TopicSet
from .._retrieval.retriever import KEYS_PER_CALL
from .._searchers.impact import EncodedQueries, GpuImpactSearcher
from .._util.optional import import_optional
from .._util.progress import progress_bar
from .._util.ranges import bounded_ranges

_log = logging.getLogger(__name__)
_TOPICS_PER_ENCODING = 2048
_CHARACTERS_PER_ENCODING = 1 << 25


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


def search_topics(
    searcher: GpuImpactSearcher,
    topic_set: TopicSet,
    k: int,
    writer: RunWriter,
    watch: Stopwatch,
    rescorer: ClassifierRescorer | None = None,
) -> int:
    """Write each topic's best k hits, a few million hits at a time. Returns the number of topics."""
    with watch.timing("encoding"):
        vectors = _encode_topics(searcher.query_encoder, topic_set.topics)
    qids, unanswered = topic_set.order(vectors), 0
    with progress_bar("Searching", len(qids), "queries") as progress:
        for start, stop in bounded_ranges(len(qids), KEYS_PER_CALL // max(1, min(k, searcher.num_docs))):
            some = qids[start:stop]
            with watch.timing("searching"):
                hits = searcher.search_arrays(EncodedQueries(vectors[qid] for qid in some), k)
                if rescorer:
                    rescorer.rescore(hits)
            with watch.timing("writing"):
                writer.write(some, hits)
            unanswered += int(np.count_nonzero(np.diff(hits.offsets) == 0))
            progress.update(len(some))
    if unanswered:
        _log.warning("%d of %d queries have no hits.", unanswered, len(qids))
    return len(qids)


def with_records(topic_set: TopicSet) -> TopicSet:
    """The same topics. One that has no record for a KILT run to repeat gets one, with its query as `title`."""
    made: set[str] = set()

    def record(topic: Topic) -> Topic:
        if topic.qid in made or topic.qid not in topic_set.records:
            made.add(topic.qid)
            topic_set.records[topic.qid] = {"title": topic.query}
        return topic

    return replace(topic_set, topics=map(record, topic_set.topics))


def tokenized(topic_set: TopicSet, tokenizer_name: str) -> TopicSet:
    """The same topics, with each text split into tokens by a Hugging Face tokenizer."""
    import_optional("transformers", "--tokenizer")
    from .._encoders.models import load_tokenizer

    tokenizer = load_tokenizer(tokenizer_name)

    def split(topic: Topic) -> Topic:
        return Topic(topic.qid, " ".join(tokenizer.tokenize(topic.query))) if isinstance(topic.query, str) else topic

    return replace(topic_set, topics=map(split, topic_set.topics))


def _encode_topics(encoder: Any, topics: Iterator[Topic]) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    with progress_bar("Encoding", None, "queries") as progress:
        while some := _next_topics(topics):
            qids, queries = zip(*some, strict=True)
            vectors.update(zip(qids, encode_queries(encoder, queries), strict=True))
            progress.update(len(some))
    return vectors


def _next_topics(topics: Iterator[Topic]) -> list[Topic]:
    """The next topics to encode together: enough to fill a GPU's batches, unless their text would take much memory."""
    some, characters = [], 0
    for topic in topics:
        some.append(topic)
        characters += len(topic.query)
        if len(some) == _TOPICS_PER_ENCODING or characters >= _CHARACTERS_PER_ENCODING:
            break
    return some
