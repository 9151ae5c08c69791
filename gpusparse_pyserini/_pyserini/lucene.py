"""Pyserini's `LuceneSearcher`: its settings and quirks, over the pipeline."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import astuple
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._analysis.queries import recipe_for
from .._engines.placement import Placement
from .._java.bridge import java_class
from .._java.catalogue import fetch_index, print_indexes
from .._java.documents import Document
from .._query.boolean import Query
from .._query.results import SearchArrays
from .._query.similarity import Bm25, Qld
from .._search.feedback.methods import Rm3, Rocchio
from .._search.filters import DocFilter, Filters
from .._search.hits import Hit
from .._search.options import SearchOptions
from .._search.run import FilterOption, Run
from .._util import public
from .._util.arguments import checked_positive
from .._util.errors import InputError
from .generators import query_side_bm25
from .java_face import JavaTextSearcher
from .reader import LuceneIndexReader
from .searcher import FeedbackOption, Searcher, check_analyzer, refuse_python_feedback

_HITS_FOR_FEEDBACK_TERMS = 10

Fields = Mapping[str, float] | None


@public
class GpuLuceneSearcher(Searcher):
    """Pyserini's `LuceneSearcher`, with the same results: BM25 or query likelihood. Safe across threads.

    A query is text, a list of analysed terms, a dict of their weights, or one that `querybuilder` made.

    Args:
        index_dir: A Lucene index, which its first search converts into a cache, or a converted index of text.
        prebuilt_index_name: The name of the prebuilt index in `index_dir`, if it is one.
        index_reader: A `LuceneIndexReader` for the index, if you have one. No search uses it.
        device: "cpu", "cuda", "cuda:1", "cuda:0,cuda:1" or "all". By default, a GPU if there is one.
        gpu_memory: The most to use on each GPU, in bytes or as "8G". What does not fit is streamed.
        shards: How many ranges of documents to cut the index into. By default, as few as will do.
        ray_address: A Ray cluster to spread the shards over, or "local" to start one.
    """

    rm3 = rocchio = None  # in Pyserini, the feedback of `use_python=True`

    _kind = "text"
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
        placement = Placement(device, gpu_memory, shards, ray_address)
        super().__init__(index_dir, prebuilt_index_name, placement, SearchOptions())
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
        """A `LuceneIndexReader` on the same index."""
        return LuceneIndexReader(self._origin if self._awaits_conversion else self._pipeline.index)

    @cached_property
    def object(self) -> JavaTextSearcher:
        """An object with the methods of Pyserini's Java searcher, which searches on our engine."""
        return JavaTextSearcher(self, lambda: self._documents)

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
        options = self._text_options(query_generator, fields, k=k, filter=filter)
        [hits] = self._pipeline.search([q], options, self._hit_type)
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
        return self._batch_search(queries, qids, self._text_options(query_generator, fields, k=k, filter=filter))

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
        return self._pipeline.search(queries, self._text_options(query_generator, fields, k=k, filter=filter))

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
            topics: A dict from qid to query, such as `read_topics` returns. A qid that is a number becomes text.
            rm3: True, False, or a dict of the arguments of `set_rm3`.
            rocchio: The same for `set_rocchio`.
            k1: BM25's k1. Giving it makes the call score with BM25.
            b: BM25's b, with the same effect.
            qld: True scores by query likelihood, and False with BM25.
            mu: The smoothing of query likelihood. Giving it makes the call score that way.
            query_generator: As in `search`.
            fields: As in `search`.
            filter: One `DocFilter` for all topics, or a dict from qid to that topic's. An unknown qid is an error,
                unless every topic has an entry.
        """
        options = self._text_options(query_generator, fields, k=k, feedback=self._feedback_for(rm3, rocchio))
        wants_bm25, wants_qld = k1 is not None or b is not None or qld is False, mu is not None or bool(qld)
        if wants_bm25 and wants_qld:
            raise InputError("`k1`, `b` and qld=False are for BM25, and `mu` and qld=True are not. Give one kind.")
        if wants_qld and (mu is not None or not isinstance(options.similarity, Qld)):
            options = options.replace(similarity=Qld() if mu is None else Qld(mu))
        if wants_bm25:
            own = options.bm25
            options = options.replace(similarity=Bm25(own.k1 if k1 is None else k1, own.b if b is None else b))
        return self._retrieve(topics, filter, options)

    def score(
        self,
        queries: Sequence[Any],
        docids: Sequence[Sequence[str]],
        *,
        query_generator: Any = None,
        fields: Fields = None,
    ) -> list[np.ndarray]:
        """For each query, the float32 scores of its list of docids, with no feedback and before any rounding."""
        return self._pipeline.score(queries, docids, self._text_options(query_generator, fields))

    def explain(
        self, query: Any, docid: str, *, query_generator: Any = None, fields: Fields = None
    ) -> dict[str, float]:
        """Each matching term's share of the score, largest first. Outside `contents`, a term is `field:term`."""
        return self._pipeline.explain(query, docid, self._text_options(query_generator, fields))

    def get_feedback_terms(self, q: Any) -> dict[str, float] | None:
        """The terms of the query that feedback makes of this one, with their boosts. None without feedback."""
        return self._pipeline.expanded(q, self._call_options(k=_HITS_FOR_FEEDBACK_TERMS))

    def set_bm25(self, k1: float = 0.9, b: float = 0.4) -> None:
        """Score with BM25, as is the default."""
        self._options = self._options.replace(similarity=Bm25(k1, b))

    def set_qld(self, mu: float = 1000) -> None:
        """Score by query likelihood, with Dirichlet smoothing."""
        self._options = self._options.replace(similarity=Qld(mu))

    def get_similarity(self) -> Any:
        """Lucene's own object for the present scoring."""
        similarity = self._options.similarity
        name = "BM25Similarity" if isinstance(similarity, Bm25) else "LMDirichletSimilarity"
        return java_class(f"org.apache.lucene.search.similarities.{name}")(*map(float, astuple(similarity)))

    def set_analyzer(self, analyzer: Any) -> None:
        """Analyse text with this Lucene analyzer. A Lucene index does not record the one that it was built with."""
        check_analyzer(analyzer)
        self._options = self._options.replace(analyzer=analyzer)

    def set_language(self, language: str) -> None:
        """Analyse text with Anserini's analyzer for a language, such as "zh"."""
        self._options = self._options.replace(analyzer=recipe_for(language))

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
        refuse_python_feedback(use_python)
        self._set_feedback(Rm3(fb_terms, fb_docs, original_query_weight, debug, filter_terms))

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
        refuse_python_feedback(use_python)
        sizes = top_fb_terms, top_fb_docs, bottom_fb_terms, bottom_fb_docs
        self._set_feedback(Rocchio(*sizes, alpha, beta, gamma, debug, use_negative))

    def batch_doc(self, docids: Sequence[str], threads: int = 1) -> dict[str, Document]:
        """The stored fields of each of these documents that exists."""
        return {docid: document for docid in docids if (document := self.doc(docid))}

    def _text_options(self, query_generator: Any, fields: Fields, **changes: Any) -> SearchOptions:
        query_side = query_side_bm25(query_generator, self._pipeline.index.contents)
        return self._call_options(query_side=query_side, fields=fields, **changes)


class LuceneSimilarities:
    """Ways of scoring, for `LuceneIndexReader.compute_query_document_score`."""

    @staticmethod
    def bm25(k1: float = 0.9, b: float = 0.4) -> Bm25:
        """BM25."""
        return Bm25(k1, b)

    @staticmethod
    def qld(mu: float = 1000) -> Qld:
        """Query likelihood, with Dirichlet smoothing."""
        return Qld(mu)


# Pyserini's names, so that a script changes only the package that it imports from.
LuceneSearcher = SimpleSearcher = GpuLuceneSearcher
JQuery, JScoredDoc = Query, Hit
