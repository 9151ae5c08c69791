"""The searchers as PyTerrier transformers. They need the `pyterrier` extra."""

import copy
import os
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ._pyserini.impact import GpuImpactSearcher
from ._pyserini.lucene import GpuLuceneSearcher
from ._pyserini.searcher import pipeline_and_options
from ._query.results import SearchArrays, join_arrays
from ._util.arguments import checked_positive
from ._util.errors import InputError, needing_extra

with needing_extra("pyterrier", "pyterrier"):
    import pandas as pd
    import pyterrier as pt

__all__ = ["GpuImpactRetriever", "GpuLuceneRetriever"]


class _Retriever(pt.Transformer):
    fields: Mapping[str, float] | None = None

    def __init__(self, searcher: Any, num_results: int, verbose: bool) -> None:
        self.searcher, self.num_results, self.verbose = searcher, num_results, verbose

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
        """A row for each hit, with its query's columns and `docno`, `score` and `rank`."""
        with pt.validate.any(inp) as validation:
            validation.query_frame(extra_columns=["query_toks"], mode="query_toks")
            validation.query_frame(extra_columns=["query"], mode="query")
        hits = self._search(inp[validation.mode].tolist(), is_encoded=validation.mode == "query_toks")
        rows = np.repeat(np.arange(len(inp)), np.diff(hits.offsets))
        return (
            inp.astype({"qid": str})
            .take(rows)
            .reset_index(drop=True)
            .assign(
                docno=pd.Series(hits.docids.astype(object), dtype=str),
                score=hits.scores.astype(np.float64),
                rank=np.arange(len(rows)) - hits.offsets[rows],
            )
        )

    def fuse_rank_cutoff(self, k: int) -> Self | None:
        """The retriever for a compiled `retriever % k`, which searches only to depth k. None if hits could change."""
        # Feedback's terms depend on k.
        if not 0 < k <= self.num_results or self.searcher.is_using_rm3() or self.searcher.is_using_rocchio():
            return None
        shallower = copy.copy(self)
        shallower.num_results = k
        return shallower

    def __repr__(self) -> str:
        source = self.searcher if self.searcher.index_dir is None else os.fspath(self.searcher.index_dir)
        return f"{type(self).__name__}({source!r}, num_results={self.num_results})"

    def _search(self, queries: list, is_encoded: bool) -> SearchArrays:
        pipeline, options = pipeline_and_options(self.searcher, k=self.num_results, fields=self.fields)
        steps = []
        with pt.tqdm(desc="Searching", total=len(queries), unit="query", disable=not self.verbose) as progress:
            for hits in pipeline.search_in_steps(queries, options.replace(encoder=None) if is_encoded else options):
                steps.append(hits)
                progress.update(len(hits))
        return join_arrays(steps)


class GpuImpactRetriever(_Retriever):
    """Turns a frame of `qid` and `query_toks`, or else `query`, into one with `docno`, `score` and `rank` too.

    Args:
        searcher: A searcher, whose encoder reads `query`. Or the path of an index, which is opened with
            `fractional_weights=True`, since PyTerrier's query weights are floats.
        num_results: The most hits for each query.
        verbose: Show a progress bar.
    """

    def __init__(
        self, searcher: GpuImpactSearcher | str | os.PathLike[str], *, num_results: int = 1000, verbose: bool = False
    ) -> None:
        num_results = checked_positive("num_results", num_results)
        super().__init__(_opened(searcher, GpuImpactSearcher, fractional_weights=True), num_results, verbose)


class GpuLuceneRetriever(_Retriever):
    """Like `GpuImpactRetriever`, for BM25 or query likelihood.

    Lucene analyses `query`, and `query_toks` holds analysed terms.

    Args:
        searcher: A searcher, or the path of an index for BM25 with Pyserini's defaults.
        num_results: The most hits for each query.
        verbose: Show a progress bar.
        fields: The fields to search, each with its boost. By default, `contents`.
    """

    def __init__(
        self,
        searcher: GpuLuceneSearcher | str | os.PathLike[str],
        *,
        num_results: int = 1000,
        verbose: bool = False,
        fields: Mapping[str, float] | None = None,
    ) -> None:
        num_results = checked_positive("num_results", num_results)
        super().__init__(_opened(searcher, GpuLuceneSearcher), num_results, verbose)
        self.fields = fields


def _opened(searcher: Any, kind: type, **options: Any) -> Any:
    if isinstance(searcher, str | os.PathLike):
        return kind(searcher, **options)
    if not isinstance(searcher, kind):
        raise InputError(f"Give a {kind.__name__} or the path of an index, not {type(searcher).__name__}.")
    return searcher
