"""One open index, as the routes see it."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from .._encoders.tokens import TokenCounter
from .._index.segments.store import StoredFields
from .._index.strings import StringTable
from .._java.documents import StoredDocuments
from .._query.similarity import Bm25
from .._search.hits import Hit
from .._search.options import SearchOptions
from .._search.pipeline import HitLists, Pipeline
from .._util.arrays import bounded_ranges
from .._util.errors import GpuSparseError, InputError
from .limits import Limits, Refusal
from .messages import Query

_log = logging.getLogger(__name__)

_FEW_HITS = 32  # whose answer the event loop writes itself, since threads would contend for the GIL
_HITS_PER_PART = 1 << 13  # of a larger answer. If its client leaves, no further part is written
_ANSWERING_THREADS = 4

Answer = TypeVar("Answer")
Found = list[Iterator[tuple[Hit, StoredFields]]]  # for each query
Texts = Callable[[Sequence[int]], list[StoredFields]]  # of documents, by their numbers


class Scoring(NamedTuple):
    """What a request to an index of text may choose for itself."""

    bm25: Bm25 | None
    retriever: str | None


class Service:
    """`split` tokenises each query before its search, and `texts` replace the index's stored documents."""

    def __init__(
        self,
        name: str,
        pipeline: Pipeline,
        options: SearchOptions,
        limits: Limits,
        split: Callable[[Query], Query] | None,
        texts: Texts | None,
    ) -> None:
        self.name, self.limits, self.scheduler = name, limits, pipeline.scheduler
        self.request_count = 0
        self._pipeline, self._index, self._options, self._split = pipeline, pipeline.index, options, split
        self._texts = texts or _texts_of(pipeline.documents)
        self._threads = ThreadPoolExecutor(_ANSWERING_THREADS, "gpusparse-answer")
        self._splitting_thread = ThreadPoolExecutor(1, "gpusparse-split")  # a tokenizer may not be thread-safe

    def warm_up(self) -> None:
        """Compile the kernels, and start Java or the model, which the first request would otherwise wait for."""
        options, terms = self._options, self._index.terms
        if (
            (model := self._index.method.model)
            and type(options.encoder) is TokenCounter
            and not options.is_pretokenized
        ):
            _log.warning("With no --encoder, this server will refuse plain text. %s", model.advice)
        for query in ({terms[0]: 1} if len(terms) else {}, ""):
            try:
                self._pipeline.search([query], options)
            except InputError:  # a table of queries takes only its own texts, and SLIM takes no dict
                pass
            except GpuSparseError as error:
                _log.warning("Some queries will fail. %s", error)

    async def search(
        self, queries: list[Query], k: int, scoring: Scoring | None, write: Callable[[Found], Answer]
    ) -> list[Answer]:
        """What `write` makes of the hits and their stored fields, for one part of the queries after another."""
        self.limits.check_search(queries, k)
        options, loop = self._options_for(k, scoring), asyncio.get_running_loop()
        if self._split:
            queries = await loop.run_in_executor(self._splitting_thread, list, map(self._split, queries))
        lists = await self._pipeline.search_async(queries, options, loop)
        self.request_count += 1
        if len(queries) * k <= _FEW_HITS:
            return [write(self._with_fields(lists))]

        def write_part(start: int, stop: int) -> Answer:
            return write(self._with_fields(lists[start:stop]))

        parts = bounded_ranges(len(lists), max(1, _HITS_PER_PART // k))
        return [await loop.run_in_executor(self._threads, write_part, *part) for part in parts]

    def stored_fields(self, docid: str) -> StoredFields:
        docs, _ = self._index.find_docs(StringTable.of([docid]))
        if not len(docs):
            raise Refusal(404, f"Document not found: {docid}")
        return self._texts(docs[:1].tolist())[0] if self._texts else {}

    def _options_for(self, k: int, scoring: Scoring | None) -> SearchOptions:
        options = self._options
        if scoring is None:
            return options.replace(k=k)
        if options.encoder is not None:
            raise Refusal(400, "k1, b and retriever are for BM25, and this is an impact index. Leave them out.")
        bm25 = scoring.bm25 or options.bm25
        weighs_queries = scoring.retriever == "bm25qs" if scoring.retriever else options.query_side
        return options.replace(k=k, similarity=bm25, query_side=bm25 if weighs_queries else None)

    def _with_fields(self, lists: HitLists) -> Found:
        docs = [hit.lucene_docid for hit in chain.from_iterable(lists)]
        fields = iter(self._texts(docs) if self._texts else [StoredFields()] * len(docs))
        return [zip(hits, list(islice(fields, len(hits))), strict=True) for hits in lists]


def _texts_of(documents: StoredDocuments) -> Texts | None:
    """None if the index keeps no texts, and neither does a Lucene index that it came from."""
    try:
        if documents.has_texts():
            return documents.texts
    except GpuSparseError as error:
        _log.warning("Hits will have only their ids. %s", error)
    else:
        _log.info("The index keeps no texts, so hits will have only their ids. Give them with --corpus.")
    return None
