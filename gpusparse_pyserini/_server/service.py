"""One open index, as the routes see it. Each request is answered from the commit that was served when it came."""

import asyncio
import logging
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from .._encoders.tokens import TokenCounter
from .._index.index import Index
from .._index.records import StoredFields
from .._index.strings import compute
from .._ingest.corpus_store import CorpusStore
from .._java.documents import load_metadata
from .._query.similarity import Bm25
from .._search.filters import DocFilter, Filters
from .._search.hits import Hit
from .._search.options import SearchOptions
from .._search.pipeline import HitLists, Pipeline
from .._util.arrays import bounded_ranges
from .._util.errors import FirstWarnings, GpuSparseError, InputError
from .limits import Limits, Refusal
from .messages import Query

_log = logging.getLogger(__name__)

_FEW_HITS = 32  # whose answer the event loop writes itself, since threads would contend for the GIL
_HITS_PER_PART = 1 << 13  # of a larger answer. If its client leaves, no further part is written
_ANSWERING_THREADS = 4
_LONG_FILTER = 2048  # documents, which a GPU excludes with bits

Answer = TypeVar("Answer")
Found = list[Iterator[tuple[Hit, StoredFields]]]  # for each query
Texts = Callable[[Sequence[int]], list[StoredFields]]  # of documents, by their numbers


class Scoring(NamedTuple):
    """What a request to an index of text may choose for itself."""

    bm25: Bm25 | None
    retriever: str | None


class _Served(msgspec.Struct):
    pipeline: Pipeline
    texts: Texts | None
    has_metadata: bool = False


class Service:
    """`split` tokenises each query before its search, and a `corpus` replaces the index's stored documents."""

    def __init__(
        self,
        name: str,
        pipeline: Pipeline,
        options: SearchOptions,
        limits: Limits,
        split: Callable[[Query], Query] | None,
        corpus: CorpusStore | None,
    ) -> None:
        self.name, self.limits, self.scheduler = name, limits, pipeline.scheduler
        self.request_count, self.is_stale = 0, False
        self._options, self._split, self._corpus, self._warn = options, split, corpus, FirstWarnings(_log)
        self._threads = ThreadPoolExecutor(_ANSWERING_THREADS, "gpusparse-answer")
        self._splitting_thread = ThreadPoolExecutor(1, "gpusparse-split")  # a tokenizer may not be thread-safe
        self._served = _Served(pipeline, self._texts_of(pipeline))
        if not self._served.texts:
            _log.info("The index keeps no texts, so hits will have only their ids. Give them with --corpus.")
        self._warm_up(pipeline, options)
        compute()  # whose import would hold up the batch with the first filter

    @property
    def pipeline(self) -> Pipeline:
        return self._served.pipeline

    def use(self, pipeline: Pipeline) -> None:
        """Answer later requests from another commit. Any thread may call this."""
        texts = self._texts_of(pipeline)
        if self._options.feedback or pipeline.engine.engines[0] is not self.pipeline.engine.engines[0]:
            self._warm_up(pipeline, self._options.replace(encoder=None))  # a request may be using the encoder
        pipeline.scheduler = self.scheduler  # one queue, so that a GPU does not switch between two commits
        self._served = _Served(pipeline, texts)

    async def search(
        self,
        queries: list[Query],
        k: int,
        write: Callable[[Found], Answer],
        filters: Filters = None,
        scoring: Scoring | None = None,
    ) -> list[Answer]:
        """What `write` makes of the hits and their stored fields, for one part of the queries after another."""
        self.limits.check_search(queries, k)
        options, loop = self._options_for(k, scoring).replace(filter=filters), asyncio.get_running_loop()
        if self._split:
            queries = await loop.run_in_executor(self._splitting_thread, list, map(self._split, queries))
        served = self._served
        if filters and not served.has_metadata and (isinstance(filters, DocFilter) or any(filters)):
            await asyncio.to_thread(load_metadata, served.pipeline.index)  # which may read every document
            served.has_metadata = True
        lists = await served.pipeline.search_async(queries, options, loop)
        self.request_count += 1
        if len(queries) * k <= _FEW_HITS:
            return [write(_with_fields(lists, served.texts))]

        def write_part(start: int, stop: int) -> Answer:
            return write(_with_fields(lists[start:stop], served.texts))

        parts = bounded_ranges(len(lists), max(1, _HITS_PER_PART // k))
        return [await loop.run_in_executor(self._threads, write_part, *part) for part in parts]

    def stored_fields(self, docid: str) -> StoredFields:
        served = self._served
        if (doc := served.pipeline.index.find_doc(docid)) is None:
            raise Refusal(404, f"Document not found: {docid}")
        return served.texts([doc])[0] if served.texts else {}

    def _warm_up(self, pipeline: Pipeline, options: SearchOptions) -> None:
        """Compile the kernels, and start Java or the model, which the first request would otherwise wait for."""
        index = pipeline.index
        if (model := index.method.model) and type(options.encoder) is TokenCounter and not options.is_pretokenized:
            _log.warning("With no --encoder, this server will refuse plain text. %s", model.advice)
        vector, docids = {index.terms[0]: 1} if len(index.terms) else {}, _first_docids(index)
        cases: list[tuple[Any, Filters]] = [(vector, None), ("", None)]
        cases += [(vector, DocFilter(allow=docids[:1])), (vector, DocFilter(exclude=docids))]
        for query, doc_filter in cases:
            try:
                pipeline.search([query], options.replace(filter=doc_filter))
            except InputError:  # a table of queries takes only its own texts, and SLIM takes no dict
                pass
            except GpuSparseError as error:
                self._warn(str(error), f"Some queries will fail. {error}")

    def _texts_of(self, pipeline: Pipeline) -> Texts | None:
        """None if the index keeps no texts, and neither does a Lucene index that it came from."""
        documents, docids, corpus = pipeline.documents, pipeline.index.docids, self._corpus
        weakref.finalize(pipeline, documents.close).atexit = False  # Lucene's files, once no request needs them
        if corpus:
            return lambda docs: corpus.fields_of(docids.take(np.array(docs)))
        try:
            return documents.texts if documents.has_texts() else None
        except GpuSparseError as error:
            self._warn(str(error), f"Hits will have only their ids. {error}")
        return None

    def _options_for(self, k: int, scoring: Scoring | None) -> SearchOptions:
        options = self._options
        if scoring is None:
            return options.replace(k=k)
        if options.encoder is not None:
            raise Refusal(400, "k1, b and retriever are for BM25, and this is an impact index. Leave them out.")
        bm25 = scoring.bm25 or options.bm25
        weighs_queries = scoring.retriever == "bm25qs" if scoring.retriever else options.query_side
        return options.replace(k=k, similarity=bm25, query_side=bm25 if weighs_queries else None)


def _with_fields(lists: HitLists, texts: Texts | None) -> Found:
    docs = [hit.lucene_docid for hit in chain.from_iterable(lists)]
    fields = iter(texts(docs) if texts else [StoredFields()] * len(docs))
    return [zip(hits, list(islice(fields, len(hits))), strict=True) for hits in lists]


def _first_docids(index: Index) -> list[str]:
    return index.docids.take(np.arange(min(index.num_docs, _LONG_FILTER))).tolist()
