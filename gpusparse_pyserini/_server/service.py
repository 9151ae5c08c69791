"""One open index, as the routes see it."""

import asyncio
import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

from .._encoders.base import encode_queries
from .._encoders.tokens import TokenCounter, refuse_plain_text
from .._index.store import StoredFields
from .._index.strings import StringTable
from .._java.documents import StoredDocuments
from .._pyserini.impact import EncodedQueries, GpuImpactSearcher
from .._pyserini.lucene import GpuLuceneSearcher, bm25_of
from .._pyserini.searcher import documents_of, index_of
from .._query.similarity import Bm25
from .._search.hits import Hit
from .._util.arrays import bounded_ranges
from .._util.errors import GpuSparseError, InputError
from .batching import Batcher, HitLists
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
    """`options` are keywords of `batch_search`, `split` prepares each query, and `texts` replace the index's own."""

    def __init__(
        self,
        name: str,
        searcher: GpuImpactSearcher | GpuLuceneSearcher,
        limits: Limits,
        options: dict[str, Any],
        split: Callable[[Query], Query] | None,
        is_pretokenized: bool,
        texts: Texts | None = None,
    ) -> None:
        self.name, self.limits, self.batcher = name, limits, Batcher(self._search)
        self._searcher, self._options, self._split = searcher, options, split
        self._index = index_of(searcher)
        self._texts = texts or _texts_of(documents_of(searcher))
        self._model = None if is_pretokenized or split else self._index.method.model
        self._threads = ThreadPoolExecutor(_ANSWERING_THREADS, "gpusparse-answer")

    def warm_up(self) -> None:
        """Compile the kernels, and start Java or the model, which the first request would otherwise wait for."""
        if self._model and type(getattr(self._searcher, "query_encoder", None)) is TokenCounter:
            _log.warning("With no --encoder, this server will refuse plain text. %s", self._model.advice)
        terms = self._index.contents.terms
        queries: list[Query] = [{terms[0]: 1} if len(terms) else {}, ""]
        for query in queries:
            try:
                self._search([query], 10, None)
            except InputError:  # a table of queries takes only its own texts, and SLIM takes no dict
                pass
            except GpuSparseError as error:
                _log.warning("Some queries will fail. %s", error)

    async def search(
        self, queries: list[Query], k: int, scoring: Scoring | None, write: Callable[[Found], Answer]
    ) -> list[Answer]:
        """What `write` makes of the hits and their stored fields, for one part of the queries after another."""
        self.limits.check_search(queries, k)
        if isinstance(self._searcher, GpuImpactSearcher):
            if scoring:
                raise Refusal(400, "k1, b and retriever are for BM25, and this is an impact index. Leave them out.")
            refuse_plain_text(self._searcher.query_encoder, queries, self._model)  # here, to judge this request alone
        lists = await self.batcher.search(queries, k, scoring)
        if len(queries) * k <= _FEW_HITS:
            return [write(self._with_fields(lists))]

        def write_part(start: int, stop: int) -> Answer:
            return write(self._with_fields(lists[start:stop]))

        loop, parts = asyncio.get_running_loop(), bounded_ranges(len(lists), max(1, _HITS_PER_PART // k))
        return [await loop.run_in_executor(self._threads, write_part, *part) for part in parts]

    def stored_fields(self, docid: str) -> StoredFields:
        docs, _ = self._index.find_docs(StringTable.of([docid]))
        if not len(docs):
            raise Refusal(404, f"Document not found: {docid}")
        return self._texts(docs[:1].tolist())[0] if self._texts else {}

    def _search(self, queries: list[Query], k: int, scoring: Scoring | None) -> HitLists:
        searcher: Any = self._searcher
        options = self._options
        if scoring:
            bm25, searcher = scoring.bm25 or bm25_of(searcher), copy.copy(searcher)
            searcher.set_bm25(bm25.k1, bm25.b)
            weighs_queries = scoring.retriever == "bm25qs" if scoring.retriever else options["query_generator"]
            options = options | {"query_generator": bm25 if weighs_queries else None}
        if self._split:
            queries = list(map(self._split, queries))
        if isinstance(searcher, GpuImpactSearcher):
            queries = EncodedQueries(encode_queries(searcher.query_encoder, queries))  # type: ignore[assignment]
        return list(searcher.batch_search(queries, range(len(queries)), k, **options).values())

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
