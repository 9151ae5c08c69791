"""The search pipeline, which every searcher, command, adapter and the server call."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .._encoders.tokens import TokenCounter
from .._engines.choice import cpu_engine
from .._engines.multi.segments import SplitSegments
from .._index.index import Index
from .._java.documents import StoredDocuments
from .._query.batch import QueryBatch, UnweighedBatch
from .._query.filters import Filter
from .._query.matching import Where
from .._query.results import SearchArrays, decode_keys, first_hits, take_queries
from .._query.vectors import QueryMatrix, joined_queries
from .._util.arguments import checked_positive
from .._util.errors import InputError, closed_searcher
from .._util.matrices import is_matrix
from .feedback.expansion import Expander, Expansion
from .filters import for_index, named_documents, per_query
from .hits import Hit, hit_lists
from .impact_model import ImpactModel
from .options import SearchOptions
from .scheduler import BatchSizes, Call, Scheduler, parts, steps
from .text_model import TextModel

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

QueryModel = ImpactModel | TextModel
HitLists = list[list[Hit]]

_CHARACTERS_PER_COMPARISON = 1 << 13  # so that a shared batch evaluates at most 128


class Pipeline:
    """Searches one commit of an index. A call's options come with the call, so threads can share a pipeline."""

    def __init__(self, model: QueryModel, engine: SplitSegments, sizes: BatchSizes = BatchSizes()) -> None:
        self._model: QueryModel | None = model
        self._engine: SplitSegments | None = engine
        self._documents: StoredDocuments | None = StoredDocuments(model.index)
        self._sizes, self.scheduler = sizes, Scheduler(sizes.shared)
        self._process, self._most_hits = os.getpid(), max(1, model.index.num_docs)
        self._expanders: dict[bool, Expander] = {}  # by whether only alphanumeric terms may be added

    @property
    def model(self) -> QueryModel:
        if (model := self._model) is None:
            raise closed_searcher()
        return model

    @property
    def engine(self) -> SplitSegments:
        if (engine := self._engine) is None:
            raise closed_searcher()
        return engine

    @property
    def index(self) -> Index:
        return self.model.index

    @property
    def documents(self) -> StoredDocuments:
        if (documents := self._documents) is None:
            raise closed_searcher()
        return documents

    @property
    def is_closed(self) -> bool:
        return self._model is None

    def encode(self, queries: Iterable[Any], options: SearchOptions) -> Sequence[Any]:
        """Run the call's encoder, if it has one. The result can be searched with `encoder=None`."""
        # SciPy's DOK matrix is a dict.
        if type(queries) is not list and isinstance(queries, (str, bytes, Mapping)) and not is_matrix(queries):
            raise InputError("Give a list of queries, or call `search` for one.")
        return self.model.encode(queries, options)

    def search(self, queries: Iterable[Any], options: SearchOptions, hit_type: type[Hit] | None = None) -> Any:
        """The best k hits of each query: as SearchArrays, or with `hit_type` as lists of those.

        An encoder runs on the caller's thread. Then a small call shares a batch with those of other threads.
        """
        queries, k = self.encode(queries, options), self._depth(options)
        if self.engine.is_on_cpu or len(queries) > self._sizes.most_shared_queries:
            arrays = self._search(queries, options, k)
            return hit_lists(arrays, hit_type, self.documents) if hit_type else arrays
        kind = _kind(queries, options, None, k, hit_type)
        return self.scheduler.run(Call(queries, options.filter, k, kind, self._serve))

    async def search_async(self, queries: list[Any], options: SearchOptions, loop: "AbstractEventLoop") -> HitLists:
        """`search` for an event loop. Calls share the encoder's batches too.

        A large call queues again for each batch that it fills, so that others get their turn between.
        """
        self.model.check(queries, options)  # each call is judged alone
        filters, sizes = per_query(options.filter, len(queries)), list(map(len, queries))
        for place, work in _new_filters(for_index(filters, self.index), self.index) if filters else ():
            sizes[place] += work
        k, lists = self._depth(options), HitLists()
        kind = _kind(queries, options, options.encoder, k, Hit)
        for places in steps(range(len(queries)), k, self._sizes.shared, sizes.__getitem__):
            own = slice(len(lists), len(lists) + len(places))
            call = Call(queries[own], filters and filters[own], k, kind, self._serve, sum(sizes[own]))
            lists += await self.scheduler.run_async(call, loop)
        return lists

    def search_in_steps(self, queries: Sequence[Any], options: SearchOptions) -> Iterator[SearchArrays]:
        """The hits of a long job, for one step of its queries after another."""
        has_model = not isinstance(options.encoder, TokenCounter | None)
        runs_a_model = has_model and any(isinstance(query, str) for query in queries)
        filters, start = per_query(options.filter, len(queries)), 0
        for step in steps(queries, self._depth(options), self._sizes.encoding if runs_a_model else self._sizes.job):
            yield self.search(step, options.replace(filter=filters and filters[start : start + len(step)]))
            start += len(step)

    def score(
        self, queries: Iterable[Any], docids: Sequence[Sequence[str]], options: SearchOptions
    ) -> list[np.ndarray]:
        """For each query, the float32 scores of its own list of docids, with no feedback. It works after a fork too."""
        queries = self.encode(queries, options)
        starts, docs = named_documents(self.index, docids, len(queries))
        if options.reranker:
            return options.reranker.score(queries, docids)
        engine = self.engine if self.engine.is_on_cpu or os.getpid() == self._process else cpu_engine(self.index)
        scores = engine.score(self.batch(queries, options), starts, docs)
        return [scores[start:stop] for start, stop in pairwise(starts.tolist())]

    def explain(self, query: Any, docid: str, options: SearchOptions) -> dict[str, float]:
        """What each matching term of a query adds to a document's score, largest first."""
        batch = self.batch(self.encode([query], options), options)
        return self.engine.term_shares(batch, named_documents(self.index, [[docid]], 1)[1][0])

    def expanded(self, query: Any, options: SearchOptions) -> dict[str, float] | None:
        """The terms and boosts that feedback would search with for a text query, or None without feedback."""
        batch, expansion = self.model.prepare(self.encode([query], options), options)
        if expansion is None:
            return None
        return self._expander(expansion).terms(batch.whole(), options.k, expansion, self._top_keys, self.engine.rows)

    def batch(self, encoded: Sequence[Any], options: SearchOptions) -> QueryBatch:
        """Encoded queries as an engine takes them, before any filter or feedback."""
        return self.model.prepare(encoded, options.replace(feedback=None))[0].whole()

    def close(self) -> None:
        """Release the engine and the index. Every call fails afterwards."""
        engine, documents = self._engine, self._documents
        self._engine, self._model, self._documents, self._expanders = None, None, None, {}
        if engine is not None and documents is not None:
            engine.close()
            documents.close()

    def __str__(self) -> str:
        return f"on {engine}" if (engine := self._engine) else "closed"

    def _depth(self, options: SearchOptions) -> int:
        return min(checked_positive("k", options.k), self._most_hits)

    def _serve(self, calls: Sequence[Call]) -> list[Any]:
        """Search for calls of one kind in one batch, at the largest k among them."""
        (options, hit_type, _), depths = calls[0].kind, [call.k for call in calls]
        queries, filters = calls[0].queries, calls[0].filter
        if len(calls) > 1:
            queries, filters = joined_queries([call.queries for call in calls]), _joined_filters(calls)
        arrays = self._search(self.model.encode(queries, options), options.replace(filter=filters), max(depths))
        if len(calls) == 1:
            return [hit_lists(arrays, hit_type, self.documents) if hit_type else arrays]
        counts = [len(call.queries) for call in calls]
        if min(depths) < max(depths):
            arrays = first_hits(arrays, np.repeat(depths, counts))
        shares = pairwise(accumulate(counts, initial=0))
        if hit_type is None:
            return [take_queries(arrays, np.arange(*share)) for share in shares]
        lists = hit_lists(arrays, hit_type, self.documents)
        return [lists[start:stop] for start, stop in shares]

    def _search(self, encoded: Sequence[Any], options: SearchOptions, k: int) -> SearchArrays:
        model, reranker = self.model, options.reranker
        index = model.index
        depth = reranker.candidate_count(encoded, k, options.min_idf_on(index), index) if reranker else k
        batch, expansion = model.prepare(encoded, options)
        if filters := per_query(options.filter, len(encoded)):
            batch = replace(batch, filters_of=lambda start, stop: for_index(filters[start:stop], index))
        queries: QueryBatch | UnweighedBatch = batch
        if expansion is not None:
            queries = self._expander(expansion).expand(
                batch.whole(), depth, expansion, self._top_keys, self.engine.rows
            )
        hits = decode_keys(self._top_keys(queries, depth), index, min(len(encoded) * depth, self._sizes.job.hits))
        return reranker.rerank(encoded, hits, k, index) if reranker else hits

    def _top_keys(self, queries: QueryBatch | UnweighedBatch, k: int) -> Iterator[np.ndarray]:
        """Yield the [some queries, k] keys of one part of the batch after another. The engine is one part ahead."""
        engine = self.engine
        first, *others = parts(len(queries), self._sizes.job.hits // k, engine.part_size)
        finish = engine.start(queries.slice(*first), k) if others else partial(engine.search, queries.slice(*first), k)
        for rows in others:
            finish, finish_earlier = engine.start(queries.slice(*rows), k), finish
            yield finish_earlier()
        yield finish()

    def _expander(self, expansion: Expansion) -> Expander:
        only_alphanumeric = bool(expansion.method.filter_terms)
        if only_alphanumeric not in self._expanders:
            self._expanders[only_alphanumeric] = Expander(self.index, only_alphanumeric, self._sizes.feedback_task_hits)
        return self._expanders[only_alphanumeric]


def _kind(queries: Sequence[Any], options: SearchOptions, encoder: Any, k: int, hit_type: type[Hit] | None) -> tuple:
    """What checked calls must have in common to share a batch. That includes k only if their hits depend on it."""
    k = 0 if options.feedback is None and options.reranker is None else k
    shared = options.replace(k=k, filter=None, encoder=encoder, is_pretokenized=True, vocabulary=None)
    return shared, hit_type, queries.columns if type(queries) is QueryMatrix else None


def _new_filters(filters: Sequence[Filter | None], index: Index) -> Iterator[tuple[int, int]]:
    """The first query with each filter that must still be evaluated, and that work in characters of a query."""
    for each, place in dict(zip(filters[::-1], reversed(range(len(filters))), strict=True)).items():
        if isinstance(each, Where) and not each.is_known_in(index.segments[0]):
            yield place, _CHARACTERS_PER_COMPARISON * len(each.comparisons)


def _joined_filters(calls: Sequence[Call]) -> list | None:
    if all(call.filter is None for call in calls):
        return None
    lists = (per_query(call.filter, len(call.queries)) or [None] * len(call.queries) for call in calls)
    return list(chain.from_iterable(lists))
