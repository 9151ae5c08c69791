"""Pyserini's `LuceneImpactSearcher`: its settings and quirks, over the pipeline."""

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from .._encoders.base import EncoderOptions, has_our_method
from .._encoders.choice import load_encoder
from .._engines.placement import Placement
from .._index.index import Index, idf
from .._index.strings import StringTable
from .._ingest.options import Options
from .._java.catalogue import fetch_index, print_indexes
from .._query.batch import Vector
from .._query.results import SearchArrays
from .._search.feedback.methods import Rm3, Rocchio
from .._search.filters import DocFilter, Filters
from .._search.hits import Hit
from .._search.impact_model import check_encoder, tokens_of
from .._search.options import SearchOptions
from .._search.run import FilterOption, Run
from .._util import public
from .._util.arguments import Number, checked, checked_positive
from .._util.errors import InputError
from .._util.matrices import column_tokens, is_matrix
from .java_face import JavaImpactSearcher
from .searcher import FeedbackOption, Searcher, check_analyzer


@public
class GpuImpactSearcher(Searcher):
    """Pyserini's `LuceneImpactSearcher`, with the same results, on the GPU. Safe across threads.

    Args:
        index_dir: A converted index, or a Lucene impact index, which its first search converts into a cache.
        query_encoder: None for pre-encoded text or dicts of weights; the name or folder of a SPLADE, uniCOIL or
            SLIM model; a JSONL table; a `SparseEncoder`; or an object whose `encode(query)` returns a dict of weights.
        min_idf: Query terms count only if their idf is above this. By default, Pyserini's 0 for an index from Lucene,
            CIFF or JSON vector files, and for any other -1, which keeps every term.
        encoder_type: "pytorch", or "onnx" if `query_encoder` names one of Anserini's encoders.
        prebuilt_index_name: The name of the prebuilt index in `index_dir`, if it is one.
        device: "cpu", "cuda", "cuda:1", "cuda:0,cuda:1" or "all". By default, a GPU if there is one.
        gpu_memory: The most to use on each GPU, in bytes or as "8G". What does not fit is streamed.
        shards: How many ranges of documents to cut the index into. By default, as few as will do.
        ray_address: A Ray cluster to spread the shards over, or "local" to start one.
        fractional_weights: True scores all query weights as floats, and False truncates them. By default they are
            truncated only where Pyserini would: if they come from a table or an encoder of your own, and the index
            from Lucene, CIFF or JSON vector files.
        max_query_length: How many tokens of a query a model reads. By default, as many as in Pyserini.
        exact_encoding: Give each query the weights that Pyserini would. False is faster, and a rounded weight can
            then differ by one.
        allow_other_model: Search with a model whose parameters are not those that encoded the index's documents.
        vocabulary: For queries that are a SciPy or torch matrix: each column's token, or a mapping from token to
            column. By default, that of the matrix or model that the index was made from, or of `query_encoder`.

    Attributes:
        query_encoder: The loaded encoder. You may assign another.
        min_idf: The argument, or the index's default. You may assign another.
    """

    _kind = "impact"
    _made_on_use = ("idf", "object")

    def __init__(
        self,
        index_dir: str | os.PathLike[str],
        query_encoder: Any = None,
        min_idf: float | None = None,
        encoder_type: str = "pytorch",
        prebuilt_index_name: str | None = None,
        *,
        device: str | None = None,
        gpu_memory: int | str | None = None,
        shards: int | None = None,
        ray_address: str | None = None,
        fractional_weights: bool | None = None,
        max_query_length: int | None = None,
        exact_encoding: bool = True,
        allow_other_model: bool = False,
        vocabulary: Iterable[str] | Mapping[str, int] | None = None,
    ) -> None:
        if min_idf is not None:
            checked("min_idf", min_idf, Number)
        placement = Placement(device, gpu_memory, shards, ray_address)
        # The model goes to the GPU first, so that the engine sees how much memory is left.
        self.query_encoder = _loaded(query_encoder, encoder_type, device, max_query_length, exact_encoding)
        self.encoder_type = encoder_type
        self._allows_other_model = allow_other_model
        tokens = None if vocabulary is None else StringTable.of(column_tokens(vocabulary))
        options = SearchOptions(fractional_weights=fractional_weights, vocabulary=tokens)
        super().__init__(index_dir, prebuilt_index_name, placement, options)
        if min_idf is None:
            min_idf = 0 if self._awaits_conversion else self._pipeline.index.default_min_idf
        self.min_idf = min_idf

    @classmethod
    def from_vectors(
        cls,
        vectors: Any,
        *,
        scale: float | None = None,
        vocabulary: Iterable[str] | Mapping[str, int] | None = None,
        docids: Iterable[str] | None = None,
        store: bool = False,
        **options: Any,
    ) -> Self:
        """A searcher whose index is only in memory. The keywords are `convert_index`'s, and then the constructor's.

        Args:
            vectors: A SciPy matrix or a torch tensor with a row for each document, or an iterable of documents.
                Rows are named by `docids`, and columns by `vocabulary` or by the tokenizer of `query_encoder`. Without
                those, they are named by their numbers.
        """
        from .._ingest.memory import index_in_memory  # with every reader of documents, which no search needs

        if options.get("ray_address") is not None:
            raise InputError("A cluster reads its index from a folder. Write one with `convert_index`.")
        own = vocabulary if is_matrix(vectors) else None
        if is_matrix(vectors) and vocabulary is None and options.get("query_encoder") is not None:
            options["query_encoder"] = encoder = _loaded(**options)
            own = tokens_of(encoder)
        index = index_in_memory(vectors, Options(scale, own, docids, store=store))
        return cls(index_dir=index, vocabulary=vocabulary if own is None else None, **options)  # type: ignore[arg-type]

    @classmethod
    def from_prebuilt_index(
        cls,
        prebuilt_index_name: str,
        query_encoder: Any = None,
        min_idf: float = 0,
        encoder_type: str = "pytorch",
        **options: Any,
    ) -> Self:
        """Let Pyserini download the index, and convert it; each happens once. `options` go to the constructor."""
        index_dir = fetch_index(prebuilt_index_name)
        return cls(index_dir, query_encoder, min_idf, encoder_type, prebuilt_index_name, **options)

    @staticmethod
    def list_prebuilt_indexes() -> None:
        """Print the name and description of each of Pyserini's prebuilt impact indexes."""
        print_indexes("impact")

    @cached_property
    def idf(self) -> dict[str, float]:
        """The idf of each of the index's terms."""
        index = self._pipeline.index
        terms = index.counted_terms()
        return dict(
            zip(
                index.terms.take(terms).tolist(), idf(index.num_live_docs, index.doc_freqs[terms]).tolist(), strict=True
            )
        )

    @cached_property
    def object(self) -> JavaImpactSearcher:
        """An object with the methods of Pyserini's Java searcher, which searches on our engine with no Java."""
        return JavaImpactSearcher(self, self._search_as_anserini, lambda: self._documents)

    def encode(self, query: Any) -> Vector:
        """One query's term weights, from `query_encoder`. A subclass may override this."""
        return self.query_encoder.encode(query)

    def search(
        self, q: Any, k: int = 10, fields: Mapping[str, float] | None = None, *, filter: DocFilter | None = None
    ) -> list[Hit]:
        """The best k hits for one query."""
        _refuse_fields(fields)
        if is_matrix(q) and q.ndim == 2 and q.shape[0] != 1:
            raise InputError(f"The matrix has {q.shape[0]:,} rows. Give one, or call `batch_search`.")
        return self._pipeline.search([q], self._call_options(k=k, filter=filter), self._hit_type)[0]

    def batch_search(
        self,
        queries: Sequence[Any],
        qids: Sequence[Any],
        k: int = 10,
        threads: int = 1,
        fields: Mapping[str, float] | None = None,
        *,
        filter: Filters = None,
    ) -> dict[Any, list[Hit]]:
        """The best k hits under each query's id, in input order. All cores work, whatever `threads` says."""
        _refuse_fields(fields)
        checked_positive("threads", threads)
        return self._batch_search(queries, qids, self._call_options(k=k, filter=filter))

    def search_arrays(self, queries: Sequence[Any], k: int = 10, *, filter: Filters = None) -> SearchArrays:
        """The hits of `batch_search` as arrays, with no Python object for each hit."""
        return self._pipeline.search(queries, self._call_options(k=k, filter=filter))

    def retrieve(
        self,
        topics: Mapping[str, Any],
        k: int = 1000,
        *,
        rm3: FeedbackOption = None,
        rocchio: FeedbackOption = None,
        min_idf: float | None = None,
        filter: FilterOption = None,
    ) -> Run:
        """The best k hits of each topic. A keyword holds for this call only, and None is the searcher's own setting.

        Args:
            topics: A dict from qid to query, such as `read_topics` returns. A qid that is a number becomes text.
            rm3: True, False, or a dict of the arguments of `set_rm3`.
            rocchio: The same for `set_rocchio`.
            min_idf: Query terms count only if their idf is above this.
            filter: One `DocFilter` for all topics, or a dict from qid to that topic's. An unknown qid is an error,
                unless every topic has an entry.
        """
        options = self._call_options(k=k, feedback=self._feedback_for(rm3, rocchio))
        if min_idf is not None:
            options = options.replace(min_idf=checked("min_idf", min_idf, Number))
        return self._retrieve(topics, filter, options)

    def score(self, queries: Sequence[Any], docids: Sequence[Sequence[str]]) -> list[np.ndarray]:
        """For each query, the float32 scores of its list of docids, with no feedback and before ties are told apart."""
        return self._pipeline.score(queries, docids, self._call_options())

    def explain(self, query: Any, docid: str) -> dict[str, float]:
        """Each matching term's share of the document's score, largest first."""
        return self._pipeline.explain(query, docid, self._call_options())

    def set_rm3(
        self,
        fb_terms: int = 10,
        fb_docs: int = 10,
        original_query_weight: float = 0.5,
        debug: bool = False,
        filter_terms: bool = True,
    ) -> None:
        """Expand each query with RM3. `filter_terms` allows only terms of a-z and 0-9; `debug` prints queries."""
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
    ) -> None:
        """Expand each query to alpha * itself + beta * its first hits - gamma * its last, if `use_negative`."""
        sizes = top_fb_terms, top_fb_docs, bottom_fb_terms, bottom_fb_docs
        self._set_feedback(Rocchio(*sizes, alpha, beta, gamma, debug, use_negative))

    def set_analyzer(self, analyzer: Any) -> None:
        """As in Pyserini, a Lucene analyzer acts only on ONNX queries, and on the query that feedback expands."""
        check_analyzer(analyzer)
        feedback = self._options.feedback
        if feedback and isinstance(feedback.method, Rm3):
            feedback = feedback._replace(analyzer=analyzer)
        self._options = self._options.replace(analyzer=analyzer, feedback=feedback)

    def set_language(self, language: str) -> None:
        """Raises an error, since impact search does not analyse its queries."""
        raise InputError("set_language is not supported: impact search does not analyse its queries.")

    def _call_options(self, **changes: Any) -> SearchOptions:
        # Scripts assign to these attributes, so each call reads them again.
        is_onnx = self.encoder_type == "onnx"
        return self._options.replace(encoder=self._encoder(), min_idf=self.min_idf, follows_anserini=is_onnx, **changes)

    def _encoder(self) -> Any:
        return self.query_encoder if has_our_method(self, "encode") else SimpleNamespace(encode=self.encode)

    def _check_index(self, index: Index) -> None:
        if not self._allows_other_model:
            check_encoder(self.query_encoder, index)

    def _search_as_anserini(self, vectors: list[Vector], k: int) -> list[list[Hit]]:
        options = self._options.replace(k=k, follows_anserini=True, analyzer=None, reranker=None)
        return self._pipeline.search(vectors, options, self._hit_type)


LuceneImpactSearcher = GpuImpactSearcher  # so that a script changes only the module that it imports from


def _loaded(
    query_encoder: Any,
    encoder_type: str = "pytorch",
    device: str | None = None,
    max_query_length: int | None = None,
    exact_encoding: bool = True,
    **others: Any,
) -> Any:
    """The encoder for these keywords of a searcher."""
    if max_query_length is not None:
        max_query_length = checked_positive("max_query_length", max_query_length)
    return load_encoder(query_encoder, encoder_type, EncoderOptions(device, max_query_length, exact_encoding))


def _refuse_fields(fields: Mapping[str, float] | None) -> None:
    if fields:
        raise InputError("`fields` is not supported: an impact index has one field. Leave it out.")
