"""The search pipeline that every searcher, command and benchmark runs."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from .._engines.base import Engine
from .._engines.cpu.pairs import pair_scores, term_shares
from .._index.index import Index
from .._query.batch import QueryBatch, UnweighedBatch
from .._query.results import SearchArrays, decode_keys
from .._util.arguments import checked_positive
from .._util.arrays import bounded_ranges
from .._util.errors import closed_searcher
from .feedback.expansion import Expander, Feedback
from .filters import Filters, doc_sets, named_documents

KEYS_PER_CALL = 1 << 23  # bounds the padded array that an engine returns, however large k is
_MOST_PARTS = 12  # of a batch, where the host works while the engine does. Larger parts suit a GPU better


class Retriever:
    """Searches one index with one engine. A call's options come with the call, so threads can share it."""

    def __init__(self, index: Index, engine: Engine) -> None:
        self._index: Index | None = index
        self._engine: Engine | None = engine
        self._process = os.getpid()
        self._expanders: dict[bool, Expander] = {}  # by whether only alphanumeric terms may be added

    @property
    def index(self) -> Index:
        if (index := self._index) is None:
            raise closed_searcher()
        return index

    @property
    def engine(self) -> Engine:
        if (engine := self._engine) is None:
            raise closed_searcher()
        return engine

    def search(
        self, queries: QueryBatch | UnweighedBatch, k: int, *, filter: Filters = None, feedback: Feedback | None = None
    ) -> SearchArrays:
        """The best k hits of each query. `filter` is one DocFilter or a list of them, and holds in both passes."""
        k = max(1, min(checked_positive("k", k), self.index.num_docs))
        if filter is not None:
            queries = replace(queries, filters=doc_sets(filter, self.index, len(queries)))
        if feedback is not None:
            batch = queries.slice(0, len(queries))
            queries = self._expander(feedback).expand(batch, k, feedback, self._top_keys, self.engine.rows)
        return decode_keys(self._top_keys(queries, k), self.index, min(len(queries) * k, KEYS_PER_CALL))

    def expanded(self, query: QueryBatch, k: int, feedback: Feedback) -> dict[str, float]:
        """For a batch of one query and its whole vector, the terms and boosts that feedback would search with."""
        return self._expander(feedback).terms(query, k, feedback, self._top_keys, self.engine.rows)

    def score(self, queries: QueryBatch, docids: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each query, the float32 scores of its own list of docids. It works after a fork too."""
        starts, docs = named_documents(self.index, docids, len(queries))
        engine = self.engine
        if not queries.scoring and (engine.survives_forks or os.getpid() == self._process):
            scores = engine.score(queries, starts, docs)
        else:  # the mapped index is enough, and a text query has few lists to search in it
            scores = pair_scores(self.index, queries, starts, docs)
        return [scores[start:stop] for start, stop in pairwise(starts.tolist())]

    def explain(self, query: QueryBatch, docid: str) -> dict[str, float]:
        """For a batch of one query, what each matching term adds to a document's score, largest first."""
        return term_shares(self.index, query, named_documents(self.index, [[docid]], 1)[1][0])

    def close(self) -> None:
        """Release the engine and the index. Every call fails afterwards."""
        engine, self._engine, self._index, self._expanders = self._engine, None, None, {}
        if engine is not None:
            engine.close()

    def __str__(self) -> str:
        return f"on {engine}" if (engine := self._engine) else "closed"

    def _top_keys(self, queries: QueryBatch | UnweighedBatch, k: int) -> Iterator[np.ndarray]:
        """Yield the [some queries, k] keys of one part of the batch after another. The engine is one part ahead."""
        engine, count = self.engine, len(queries)
        size = KEYS_PER_CALL // k
        if engine.part_size and count >= 2 * engine.part_size:
            size = min(size, max(engine.part_size, count // _MOST_PARTS))
        first, *others = bounded_ranges(count, size)
        finish = engine.start(queries.slice(*first), k) if others else partial(engine.search, queries.slice(*first), k)
        for rows in others:
            finish, finish_earlier = engine.start(queries.slice(*rows), k), finish
            yield finish_earlier()
        yield finish()

    def _expander(self, feedback: Feedback) -> Expander:
        only_alphanumeric = bool(feedback.method.filter_terms)
        if only_alphanumeric not in self._expanders:
            self._expanders[only_alphanumeric] = Expander(self.index, only_alphanumeric)
        return self._expanders[only_alphanumeric]
