"""Pyserini's `LuceneSearcher`: its settings and quirks, over a `Retriever`."""

import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._analysis.queries import Recipe, query_side_bm25, recipe_for, recorded_recipe, term_counts
from .._engines.placement import Placement
from .._index.index import Index
from .._java.bridge import import_pyserini, java_class
from .._java.catalogue import fetch_index, print_indexes
from .._java.documents import Document, source_folder
from .._query.batch import QueryBatch, UnweighedBatch, Vector
from .._query.results import SearchArrays
from .._query.similarity import Bm25, Qld, Similarity
from .._search.feedback.expansion import Feedback
from .._search.feedback.methods import Rm3, Rocchio
from .._search.filters import DocFilter, Filters
from .._search.hits import Hit, checked_qids, hit_lists
from .._search.run import Run
from .._search.text_model import TextModel, Weighing
from .._util import public
from .._util.arguments import checked_positive
from .._util.errors import InputError
from .java_face import JavaTextSearcher
from .retrieving import FeedbackOption, FilterOption, retrieve, with_feedback
from .searcher import Searcher, check_analyzer, check_is_many

_log = logging.getLogger(__name__)
_FIRST_PASS_WITH_RM3 = 50  # hits, whatever k is
_HITS_FOR_FEEDBACK_TERMS = 10

Fields = Mapping[str, float] | None


@public
class GpuLuceneSearcher(Searcher):
    """Pyserini's `LuceneSearcher`, with the same results: BM25 or query likelihood. Safe across threads.

    A query is text, which Lucene analyses. Or it is a list of analysed terms, or a dict of their weights, and then it
    needs no Java.

    Args:
        index_dir: A Lucene index, which is converted once into a cache, or a converted index of text.
        prebuilt_index_name: The name of the prebuilt index in `index_dir`, if it is one.
        index_reader: Pyserini's `LuceneIndexReader` for the index, if you have one. No search uses it.
        device: "cpu", "cuda", "cuda:1", "cuda:0,cuda:1" or "all". By default, a GPU if there is one.
        gpu_memory: The most to use on each GPU, in bytes or as "8G". What does not fit is streamed.
        shards: How many ranges of documents to cut the index into. By default, as few as will do.
        ray_address: A Ray cluster to spread the shards over, or "local" to start one.
    """

    rm3 = rocchio = None  # in Pyserini, the feedback of `use_python=True`

    _needs_lengths = True
    _made_on_use = ("index_reader", "object")

    def __init__(
        self,
        index_dir: str | os.PathLike[str],
        prebuilt_index_name: str | None = None,
        index_reader: Any = None,
        *,
        device: str | None = None,
        gpu_memory: int | str | None = None,
        shards: int | None = None,
        ray_address: str | None = None,
    ) -> None:
        super().__init__(index_dir, prebuilt_index_name, Placement(device, gpu_memory, shards, ray_address))
        language = self._retriever.index.method.language
        self._analyzer = recorded_recipe(language)
        self._similarity: Similarity = Bm25()
        if index_reader is not None:
            self.index_reader = index_reader

    @classmethod
    def from_prebuilt_index(cls, prebuilt_index_name: str, verbose: bool = False, **options: Any) -> Self:
        """Let Pyserini download the index, and convert it; each happens once. `options` go to the constructor."""
        return cls(fetch_index(prebuilt_index_name, "text", verbose), prebuilt_index_name, **options)

    @staticmethod
    def list_prebuilt_indexes() -> None:
        """Print the name and description of each of Pyserini's prebuilt text indexes."""
        print_indexes("text")

    @cached_property
    def index_reader(self) -> Any:
        """Pyserini's `LuceneIndexReader` on the Lucene index."""
        index = self._retriever.index
        folder = source_folder(index.source, index.store is not None)
        return import_pyserini("index.lucene").LuceneIndexReader(str(folder))

    @cached_property
    def object(self) -> JavaTextSearcher:
        """What stands for Pyserini's Java searcher. It searches on our engine."""
        return JavaTextSearcher(self, self._documents)

    def search(
        self,
        q: Any,
        k: int = 10,
        query_generator: Any = None,
        fields: Fields = None,
        strip_segment_id: bool = False,
        remove_dups: bool = False,
        *,
        filter: DocFilter | None = None,
    ) -> list[Hit]:
        """The best k hits for one query.

        Args:
            query_generator: Anserini's `BagOfWordsQueryGenerator`, the default, or its `QuerySideBm25QueryGenerator`.
            fields: The fields to search, each with its boost. By default, `contents`.
            strip_segment_id: Cut each docid at its first full stop.
            remove_dups: Then keep only the first hit with each docid.
        """
        arrays = self.search_arrays([q], k, query_generator=query_generator, fields=fields, filter=filter)
        [hits] = hit_lists(arrays, self._hit_class)
        for hit in hits if strip_segment_id else ():
            hit.docid = hit.docid.partition(".")[0]
        if not remove_dups:
            return hits
        firsts = {hit.docid: hit for hit in reversed(hits)}
        return [hit for hit in hits if firsts[hit.docid] is hit]

    def batch_search(
        self,
        queries: Sequence[Any],
        qids: Sequence[Any],
        k: int = 10,
        threads: int = 1,
        query_generator: Any = None,
        fields: Fields = None,
        *,
        filter: Filters = None,
    ) -> dict[Any, list[Hit]]:
        """The best k hits under each query's id, in input order. All cores work, whatever `threads` says."""
        checked_positive("threads", threads)
        queries = _listed(queries)
        qids = checked_qids(len(queries), qids)
        arrays = self.search_arrays(queries, k, query_generator=query_generator, fields=fields, filter=filter)
        return dict(zip(qids, hit_lists(arrays, self._hit_class), strict=True))

    search_raw, batch_search_raw = search, batch_search  # in Pyserini, these skip only the feedback of `use_python`

    def search_arrays(
        self,
        queries: Sequence[Any],
        k: int = 10,
        *,
        query_generator: Any = None,
        fields: Fields = None,
        filter: Filters = None,
    ) -> SearchArrays:
        """The hits of `batch_search` as arrays, with no Python object for each hit."""
        weighing = self._weighing(query_generator, fields)
        vectors, feedback = self._vectors_and_feedback(_listed(queries))
        batch = UnweighedBatch(vectors, lambda some: self._model.weigh(some, weighing))
        return self._retriever.search(batch, k, filter=filter, feedback=feedback)

    def retrieve(
        self,
        topics: Mapping[str, Any],
        k: int = 1000,
        *,
        rm3: FeedbackOption = None,
        rocchio: FeedbackOption = None,
        k1: float | None = None,
        b: float | None = None,
        qld: bool | None = None,
        mu: float | None = None,
        query_generator: Any = None,
        fields: Fields = None,
        filter: FilterOption = None,
    ) -> Run:
        """The best k hits of each topic. A keyword holds for this call only, and None is the searcher's own setting.

        Args:
            topics: A dict from qid to query, such as `read_topics` returns.
            rm3: True, False, or a dict of the arguments of `set_rm3`.
            rocchio: The same for `set_rocchio`.
            k1: With it or with `b`, the call scores with BM25.
            b: See `k1`.
            qld: True scores by query likelihood, and False with BM25.
            mu: With it, the call scores by query likelihood.
            query_generator: As in `search`.
            fields: As in `search`.
            filter: One `DocFilter` for all topics, or a dict from qid to that topic's.
        """
        searcher = with_feedback(self, rm3, rocchio)
        wants_bm25, wants_qld = k1 is not None or b is not None or qld is False, mu is not None or bool(qld)
        if wants_bm25 and wants_qld:
            raise InputError("`k1`, `b` and qld=False are for BM25, and `mu` and qld=True are not. Give one kind.")
        if wants_qld and (mu is not None or not isinstance(self._similarity, Qld)):
            searcher.set_qld(Qld().mu if mu is None else mu)
        if wants_bm25:
            own = bm25_of(self)
            searcher.set_bm25(own.k1 if k1 is None else k1, own.b if b is None else b)
        search = partial(searcher.search_arrays, query_generator=query_generator, fields=fields)
        return retrieve(searcher, search, topics, k, filter)

    def score(
        self,
        queries: Sequence[Any],
        docids: Sequence[Sequence[str]],
        *,
        query_generator: Any = None,
        fields: Fields = None,
    ) -> list[np.ndarray]:
        """For each query, the float32 scores of its list of docids, with no feedback and before any rounding."""
        return self._retriever.score(self._batch(_listed(queries), query_generator, fields), docids)

    def explain(
        self, query: Any, docid: str, *, query_generator: Any = None, fields: Fields = None
    ) -> dict[str, float]:
        """Each matching term's share of the score, largest first. Outside `contents`, a term is `field:term`."""
        return self._retriever.explain(self._batch([query], query_generator, fields), docid)

    def get_feedback_terms(self, q: Any) -> dict[str, float] | None:
        """The terms of the query that feedback makes of this one, with their boosts. None without feedback."""
        vectors, feedback = self._vectors_and_feedback([q])
        if feedback is None:
            return None
        return self._retriever.expanded(self._batch(vectors), _HITS_FOR_FEEDBACK_TERMS, feedback)

    def set_bm25(self, k1: float = 0.9, b: float = 0.4) -> None:
        """Score with BM25, as is the default."""
        self._similarity = Bm25(k1, b)

    def set_qld(self, mu: float = 1000) -> None:
        """Score by query likelihood, with Dirichlet smoothing."""
        self._similarity = Qld(mu)

    def get_similarity(self) -> Any:
        """Lucene's own object for the present scoring."""
        name = "BM25Similarity" if isinstance(self._similarity, Bm25) else "LMDirichletSimilarity"
        return java_class(f"org.apache.lucene.search.similarities.{name}")(*map(float, astuple(self._similarity)))

    def set_analyzer(self, analyzer: Any) -> None:
        """Analyse text with this Lucene analyzer. A Lucene index does not record the one that it was built with."""
        if not isinstance(analyzer, Recipe):
            check_analyzer(analyzer)
        self._analyzer = analyzer

    def set_language(self, language: str) -> None:
        """Analyse text with Anserini's analyzer for a language, such as "zh"."""
        self._analyzer = recipe_for(language)

    def set_rm3(
        self,
        fb_terms: int = 10,
        fb_docs: int = 10,
        original_query_weight: float = 0.5,
        debug: bool = False,
        filter_terms: bool = True,
        use_python: bool = False,
    ) -> None:
        """Expand each query with RM3. `filter_terms` allows only terms of a-z and 0-9; `debug` prints queries."""
        _refuse_python_feedback(use_python)
        self._set_feedback(Rm3(fb_terms, fb_docs, original_query_weight, filter_terms), debug)

    def set_rocchio(
        self,
        top_fb_terms: int = 10,
        top_fb_docs: int = 10,
        bottom_fb_terms: int = 10,
        bottom_fb_docs: int = 10,
        alpha: float = 1,
        beta: float = 0.75,
        gamma: float = 0,
        debug: bool = False,
        use_negative: bool = False,
        use_python: bool = False,
    ) -> None:
        """Expand each query to alpha * itself + beta * its first hits - gamma * its last, if `use_negative`."""
        _refuse_python_feedback(use_python)
        method = Rocchio(top_fb_terms, top_fb_docs, bottom_fb_terms, bottom_fb_docs, alpha, beta, gamma, use_negative)
        self._set_feedback(method, debug)

    def batch_doc(self, docids: Sequence[str], threads: int = 1) -> dict[str, Document]:
        """The stored fields of each of these documents that exists."""
        return {docid: document for docid in docids if (document := self.doc(docid))}

    def _open(self, origin: Path | Index) -> None:
        super()._open(origin)
        index = self._retriever.index
        self._model = TextModel(index)
        if not index.holds_text and index.contents.token_count > index.contents.doc_count:
            _log.warning(
                "%s looks like an impact index, and BM25 will take its weights for counts of words. "
                "For impact search, add --impact or use LuceneImpactSearcher.",
                origin,
            )

    def _weighing(self, query_generator: Any, fields: Fields) -> Weighing:
        query_side = query_side_bm25(query_generator, self._retriever.index.contents)
        return Weighing(self._similarity, self._model.boosts(fields), query_side)

    def _batch(self, queries: list[Any], query_generator: Any = None, fields: Fields = None) -> QueryBatch:
        return self._model.weigh(term_counts(self._analyzer, queries), self._weighing(query_generator, fields))

    def _vectors_and_feedback(self, queries: list[Any]) -> tuple[list[Vector], Feedback | None]:
        analyzer, feedback = self._analyzer, self._feedback
        vectors = originals = term_counts(analyzer, queries)
        if feedback is None:
            return vectors, None
        # Anserini's Rocchio keeps the analyzer that it was set up with.
        if isinstance(feedback.method, Rocchio) and feedback.analyzer is not analyzer:
            originals = term_counts(feedback.analyzer, queries)
        depth = _FIRST_PASS_WITH_RM3 if self.is_using_rm3() else None
        return vectors, replace(feedback, analyzer=None, whole_vectors=originals, depth=depth)


LuceneSearcher = GpuLuceneSearcher  # so that a script changes only the module that it imports from


def bm25_of(searcher: GpuLuceneSearcher) -> Bm25:
    """Its k1 and b, or the defaults if it scores in another way."""
    return similarity if isinstance(similarity := searcher._similarity, Bm25) else Bm25()  # noqa: SLF001


def _listed(queries: Iterable[Any]) -> list[Any]:
    check_is_many(queries)
    return list(queries)


def _refuse_python_feedback(use_python: bool) -> None:
    if use_python:
        raise InputError(
            "`use_python` is not supported: its results are not Anserini's. Leave it out, or use Pyserini."
        )
