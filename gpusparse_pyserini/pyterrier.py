"""Impact search as a PyTerrier transformer. It needs the `pyterrier` extra, and no Java."""

import copy
import os

import numpy as np

from ._core.arrays import SearchArrays, join_arrays
from ._searchers.impact import EncodedQueries, GpuImpactSearcher
from ._util.arguments import checked_positive
from ._util.errors import InputError
from ._util.ranges import bounded_ranges

try:
    import pandas as pd
    import pyterrier as pt
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'The PyTerrier transformer needs PyTerrier. Run `pip install pyterrier`, or `pip install ".[pyterrier]"` '
        "in a clone of gpusparse_pyserini.",
        name=error.name,
    ) from error

__all__ = ["GpuImpactRetriever"]

_QUERIES_PER_STEP = 1024


class GpuImpactRetriever(pt.Transformer):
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
        self.num_results = checked_positive("num_results", num_results)
        self.verbose = verbose
        if isinstance(searcher, str | os.PathLike):
            searcher = GpuImpactSearcher(searcher, fractional_weights=True)
        if not isinstance(searcher, GpuImpactSearcher):
            raise InputError(f"Give a GpuImpactSearcher or the path of an index, not {type(searcher).__name__}.")
        self.searcher = searcher

    def transform(self, inp: pd.DataFrame) -> pd.DataFrame:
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

    def fuse_rank_cutoff(self, k: int) -> "GpuImpactRetriever | None":
        """The retriever for a compiled `retriever % k`, which searches only to depth k. None if hits could change."""
        # Feedback's terms depend on k.
        if not 0 < k <= self.num_results or self.searcher.is_using_rm3() or self.searcher.is_using_rocchio():
            return None
        return GpuImpactRetriever(self.searcher, num_results=k, verbose=self.verbose)

    def __repr__(self) -> str:
        return f"GpuImpactRetriever({os.fspath(self.searcher.index_dir)!r}, num_results={self.num_results})"

    def _search(self, queries: list, is_encoded: bool) -> SearchArrays:
        as_step = EncodedQueries if is_encoded else list
        searcher, steps = copy.copy(self.searcher), []  # every step has the settings of this moment
        with pt.tqdm(desc="Searching", total=len(queries), unit="query", disable=not self.verbose) as progress:
            for start, stop in bounded_ranges(len(queries), _QUERIES_PER_STEP):
                steps.append(searcher.search_arrays(as_step(queries[start:stop]), self.num_results))
                progress.update(stop - start)
        return join_arrays(steps)
