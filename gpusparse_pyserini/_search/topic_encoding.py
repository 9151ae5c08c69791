"""Reading and encoding a job's topics, and telling from the first of them whether it is worth starting a GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .._encoders.base import encode_queries
from .._formats.topics.reader import Topic, TopicSet
from .._index.index import Index
from .._pyserini.retrieving import QUERIES_PER_ENCODING
from .._query.batch import Vector
from .._util.child import in_child_process
from .._util.progress import progress_bar
from .job_size import share_of_a_start
from .topics_to_run import Ordered, in_run_order

_CHARACTERS_PER_ENCODING = 1 << 25


class TopicEncoder:
    def __init__(self, topic_set: TopicSet, encoder: Any) -> None:
        self._topic_set, self._encoder = topic_set, encoder
        self._vectors: dict[str, Vector] = {}

    def is_small_job(self, index: Index, k: int, passes: int) -> bool:
        """Whether the CPU would search for all topics before a GPU could start. It reads on only until it knows."""
        share = 0.0
        while vectors := self._encode_some():
            share += passes * share_of_a_start(index, vectors, k)
            if share > self._topic_set.progress.share:
                return False
        return True

    def finish(self) -> Ordered:
        """Encode the remaining topics, and return all."""
        with progress_bar("Encoding", None, "queries") as progress:
            progress.update(len(self._vectors))
            while vectors := self._encode_some():
                progress.update(len(vectors))
        return in_run_order(self._topic_set, self._vectors)

    @contextmanager
    def finishing_in_a_child(self) -> Iterator[Callable[[], Ordered]]:
        """Give a `finish` whose work another process does during the block. Importing torch holds the GIL."""
        with in_child_process(lambda: (self.finish(), self._topic_set.records)) as wait:

            def finish() -> Ordered:
                topics, records = wait()
                self._topic_set.records.update(records)
                return topics

            yield finish

    def _encode_some(self) -> list[Vector]:
        if not (some := _next_topics(self._topic_set.topics)):
            return []
        qids, queries = zip(*some, strict=True)
        vectors = encode_queries(self._encoder, queries)
        self._vectors.update(zip(qids, vectors, strict=True))
        return vectors


def _next_topics(topics: Iterator[Topic]) -> list[Topic]:
    """The next topics to encode together: enough to fill a GPU's batches, unless their text would take much memory."""
    some, characters = [], 0
    for topic in topics:
        some.append(topic)
        characters += len(topic.query)
        if len(some) == QUERIES_PER_ENCODING or characters >= _CHARACTERS_PER_ENCODING:
            break
    return some
