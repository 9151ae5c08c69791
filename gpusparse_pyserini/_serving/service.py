"""One open index, as the routes see it."""

import asyncio
import copy
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, TypeVar

from .._anserini.documents import StoredDocuments
from .._core.similarity import Bm25
from .._core.store import StoredFields
from .._core.strings import StringTable
from .._encoders.base import encode_queries
from .._encoders.tokens import refuse_plain_text
from .._searchers.base import documents_of, index_of
from .._searchers.hits import Hit
from .._searchers.impact import EncodedQueries, GpuImpactSearcher
from .._searchers.lucene import GpuLuceneSearcher
from .._util.errors import GpuSparseError, InputError
from .batching import Batcher, HitLists
from .limits import Limits, Refusal
from .messages import Query

_log = logging.getLogger(__name__)

_FEW_HITS = 32  # whose answer the event loop writes itself, since threads would contend for the GIL
_ANSWERING_THREADS = 4

Answer = TypeVar("Answer")
Found = list[Iterator[tuple[Hit, StoredFields]]]  # for each query


class Service:
    """`options` are keywords of `batch_search`, and `split` is for each query before it is searched."""

    def __init__(
        self,
        name: str,
        searcher: GpuImpactSearcher | GpuLuceneSearcher,
        limits: Limits,
        options: dict[str, Any],
        split: Callable[[Query], Query] | None,
        is_pretokenized: bool,
    ) -> None:
        self.name, self.limits, self.batcher = name, limits, Batcher(self._search)
        self._searcher, self._options, self._split = searcher, options, split
        self._index = index_of(searcher)
        self._documents = _readable(documents_of(searcher))
        self._model = None if is_pretokenized or split else self._index.method.model
        self._threads = ThreadPoolExecutor(_ANSWERING_THREADS, "gpusparse-answer")

    def warm_up(self) -> None:
        """Compile the kernels, and start Java or the model, which the first request would otherwise wait for."""
        terms = self._index.contents.terms
        queries: list[Query] = [{terms[0]: 1} if len(terms) else {}, ""]
        for query in queries:
            try:
                self._search([query], 10, None)
            except InputError:  # a table of queries takes only its own texts, and SLIM takes no dict
                pass
            except GpuSparseError as error:
                _log.warning("Some queries will fail. %s", error)

    async def search(self, queries: list[Query], k: int, bm25: Bm25 | None, write: Callable[[Found], Answer]) -> Answer:
        """What `write` makes of each query's hits and their stored fields."""
        self.limits.check_search(queries, k)
        if isinstance(self._searcher, GpuImpactSearcher):
            if bm25:
                raise Refusal(400, "k1 and b are for BM25, and this is an impact index. Leave them out.")
            refuse_plain_text(self._searcher.query_encoder, queries, self._model)  # here, to judge this request alone
        lists = await self.batcher.search(queries, k, bm25)
        if len(queries) * k <= _FEW_HITS:
            return write(self._with_fields(lists))
        return await asyncio.get_running_loop().run_in_executor(self._threads, lambda: write(self._with_fields(lists)))

    def stored_fields(self, docid: str) -> StoredFields:
        docs, _ = self._index.find_docs(StringTable.of([docid]))
        if not len(docs):
            raise Refusal(404, f"Document not found: {docid}")
        return self._documents.texts(docs[:1].tolist())[0] if self._documents else {}

    def _search(self, queries: list[Query], k: int, bm25: Bm25 | None) -> HitLists:
        searcher: Any = self._searcher
        if bm25:
            searcher = copy.copy(searcher)
            searcher.set_bm25(bm25.k1, bm25.b)
        if self._split:
            queries = list(map(self._split, queries))
        if isinstance(searcher, GpuImpactSearcher):
            queries = EncodedQueries(encode_queries(searcher.query_encoder, queries))  # type: ignore[assignment]
        return list(searcher.batch_search(queries, range(len(queries)), k, **self._options).values())

    def _with_fields(self, lists: HitLists) -> Found:
        docs = [hit.lucene_docid for hit in chain.from_iterable(lists)]
        fields = iter(self._documents.texts(docs) if self._documents else [StoredFields()] * len(docs))
        return [zip(hits, list(islice(fields, len(hits))), strict=True) for hits in lists]


def _readable(documents: StoredDocuments) -> StoredDocuments | None:
    """None if the index keeps no texts, and neither does a Lucene index that it came from."""
    try:
        if documents.has_texts():
            return documents
    except GpuSparseError as error:
        _log.warning("Hits will have only their ids. %s", error)
    else:
        _log.info("The index keeps no texts, so hits will have only their ids. To keep them, convert with --store.")
    return None
