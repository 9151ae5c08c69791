"""A retriever for BEIR's `EvaluateRetrieval`. BEIR comes with the `beir` extra."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from typing import Any

from ._pyserini.adapting import index_documents, open_searcher
from ._pyserini.impact import GpuImpactSearcher
from ._pyserini.lucene import GpuLuceneSearcher
from ._pyserini.searcher import Searcher
from ._search.filters import DocFilter
from ._util.arguments import checked_positive
from ._util.errors import InputError

__all__ = ["GpuSearch"]

Corpus = Mapping[str, Mapping[str, str]]  # each document's title and text, by docid


class GpuSearch:
    """Searches BEIR's corpus with BM25, with a sparse model, or in an index of it that you have.

    Args:
        searcher: A searcher, or the path of an index. By default, each search indexes its corpus in a temporary folder.
        encoder: A model as `convert_index` takes it, for the queries and for such a corpus. Without one, it gets BM25.
        device: As a searcher takes it.
        options: Keywords of `retrieve`, such as `k1`, `b` or `rm3`.
    """

    def __init__(
        self,
        searcher: GpuImpactSearcher | GpuLuceneSearcher | str | os.PathLike[str] | None = None,
        *,
        encoder: Any = None,
        device: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(searcher, Searcher | str | os.PathLike | None):
            raise InputError(
                f"Give a searcher or an index's path, not {type(searcher).__name__}. A model is `encoder=`."
            )
        if isinstance(searcher, Searcher) and (encoder is not None or device is not None):
            raise InputError("A searcher has its own encoder and device. Leave them out, or give the index's path.")
        self._searcher, self._encoder, self._device, self._options = searcher, encoder, device, options

    def search(
        self, corpus: Corpus, queries: Mapping[str, Any], top_k: int, score_function: str | None = None, **options: Any
    ) -> dict[str, dict[str, float]]:
        """Each query's best documents of the corpus. As in BEIR's own retrievers, a query is never its own hit.

        `score_function` is for dense models, and is ignored.
        """
        top_k, options = checked_positive("top_k", top_k), self._options | options
        with self._opened(corpus) as searcher:
            if 0 < len(corpus) < searcher.num_docs:  # as `EvaluateRetrieval.rerank` gives it
                options.setdefault("filter", DocFilter(allow=corpus))
            run = searcher.retrieve(queries, top_k + 1, **options).shaped(remove_query=True)
        return {qid: dict(islice(scores.items(), top_k)) for qid, scores in run.to_dict().items()}

    @contextmanager
    def _opened(self, corpus: Corpus) -> Iterator[Any]:
        if isinstance(self._searcher, Searcher):
            yield self._searcher
            return
        if self._searcher is None:
            searcher = index_documents(corpus, None, self._encoder, self._device, store=False)
        else:
            searcher = open_searcher(self._searcher, self._encoder, self._device)
        with searcher:
            yield searcher
