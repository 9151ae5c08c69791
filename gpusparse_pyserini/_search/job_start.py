"""The start of a job: encoding its topics, and telling whether the CPU would finish before a GPU could start."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .._encoders.base import encode_queries
from .._encoders.tokens import TokenCounter
from .._engines.cpu.engine import estimated_seconds
from .._formats.topics.reader import TopicSet
from .._index.fields import CONTENTS
from .._index.index import Index
from .._query.batch import Vector
from .._query.vectors import flatten_vectors
from .._util.child import in_child_process
from .._util.machine import core_count
from .._util.progress import progress_bar
from .job import Ordered, in_run_order
from .options import SearchOptions
from .scheduler import Room, steps
from .text_model import query_counts

GPU_START_SECONDS = 0.6  # to start CUDA and to leave it, with the kernels in the cache
_LOADING_SECONDS_PER_POSTING = 16e-9  # on one core, to lay an index out and send it to a GPU
_SAMPLED_QUERIES, _COUNTED_CHARACTERS = 256, 1 << 20


class TopicEncoder:
    """Encodes topics a step at a time, since their text can be far larger than their vectors."""

    def __init__(self, topic_set: TopicSet, encoder: Any, room: Room) -> None:
        self._topic_set, self._vectors = topic_set, dict[str, Vector]()
        if isinstance(encoder, TokenCounter):  # which needs no batch, and is quicker on text that is still in the cache
            room = room._replace(characters=_COUNTED_CHARACTERS)
        self._steps = self._encoded_steps(encoder, room)

    def takes_under(self, seconds: float, index: Index, options: SearchOptions) -> bool:
        """Whether the CPU would search for all topics in this time. It reads only as many as it takes to tell."""
        total = 0.0
        for vectors in self._steps:
            total += _cpu_seconds(index, vectors, options)
            if total > seconds * self._topic_set.progress.share:
                return False
        return True

    def finish(self) -> Ordered:
        """Encode the remaining topics, and return all."""
        with progress_bar("Encoding", None, "queries") as progress:
            progress.update(len(self._vectors))
            for vectors in self._steps:
                progress.update(len(vectors))
        return in_run_order(self._topic_set, self._vectors)

    @contextmanager
    def finishing_in_a_child(self) -> Iterator[Callable[[], Ordered]]:
        """Give a `finish` whose work another process does during the block, which opens the engine.

        Encoded topics can take as long to read as an index takes to load. On two threads, each would wait for the GIL.
        """
        with in_child_process(lambda: (self.finish(), self._topic_set.records)) as wait:

            def finish() -> Ordered:
                topics, records = wait()
                self._topic_set.records.update(records)
                return topics

            yield finish

    def _encoded_steps(self, encoder: Any, room: Room) -> Iterator[list[Vector]]:
        for topics in filter(None, steps(self._topic_set.topics, 1, room, lambda topic: len(topic.query))):
            vectors = encode_queries(encoder, [topic.query for topic in topics])
            self._vectors.update(zip((topic.qid for topic in topics), vectors, strict=True))
            topics.clear()  # or its text would be held while the next step is read
            yield vectors


def seconds_to_open(index: Index, gpu_start_seconds: float) -> float:
    """How much longer a GPU engine takes to open than the CPU's."""
    return gpu_start_seconds + len(index.postings) * _LOADING_SECONDS_PER_POSTING / core_count()


def texts_take_under(seconds: float, index: Index, topics: Ordered, options: SearchOptions) -> bool:
    """Whether the CPU would search for all topics in this time, to judge by a sample of them."""
    sample = list(topics.queries[:: 1 + len(topics.queries) // _SAMPLED_QUERIES])
    vectors = query_counts(index, options.analyzer, sample)
    return _cpu_seconds(index, vectors, options) * len(topics.queries) <= seconds * len(sample)


def _cpu_seconds(index: Index, vectors: Sequence[Vector], options: SearchOptions) -> float:
    seconds = 0.0
    for name in index.fields.keys() & (options.fields or {CONTENTS}):
        _, terms, _ = flatten_vectors(vectors, index.fields[name])
        seconds += estimated_seconds(index, terms[terms >= 0], len(vectors), options.k)
    return seconds * (2 if options.feedback else 1)
