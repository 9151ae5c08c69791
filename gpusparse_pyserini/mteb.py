"""Our engine as the `index_backend` of MTEB's `SearchEncoderWrapper`. MTEB comes with the `mteb` extra."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ._pyserini.impact import GpuImpactSearcher
from ._util.arguments import Scale, checked, checked_positive
from ._util.errors import InputError, import_optional
from ._util.matrices import Csr, as_csr, checked_matrix, is_matrix, stacked

__all__ = ["GpuSearchBackend"]

_LARGEST_WEIGHT = 1 << 16

Found = tuple[list[list[float]], list[list[int]]]  # each query's scores, and the places of their documents


class GpuSearchBackend:
    """Ranks a sparse model's embeddings by their dot product, in an index that stays in memory.

    Args:
        scale: A document's weight is stored as round(weight * scale). By default, the largest gets 16 bits.
        options: The device keywords of `GpuImpactSearcher`, such as `device` and `gpu_memory`.
    """

    def __init__(self, *, scale: float | None = None, **options: Any) -> None:
        self._scale = None if scale is None else checked("The scale", scale, Scale)
        self._options = options
        self._parts, self._docids = list[Csr](), list[str]()

    def add_documents(self, embeddings: Any, idxs: Iterable[str]) -> None:
        """Add a row for each id, from a NumPy array, a SciPy matrix or a torch tensor, which may be sparse."""
        rows, docids = _rows(embeddings, "document"), list(idxs)
        if rows.height != len(docids):
            raise InputError(f"There are {rows.height:,} embeddings and {len(docids):,} ids. Give one for each.")
        self._parts.append(rows)
        self._docids += docids

    def search(
        self,
        embeddings: Any,
        top_k: int,
        similarity_fn: Callable[[Any, Any], Any] | None = None,
        top_ranked: Mapping[str, Sequence[str]] | None = None,
        query_idx_to_id: Mapping[int, str] | None = None,
    ) -> Found:
        """Each query's best scores and their documents' places: among all added, or else in its `top_ranked` list."""
        if not self._docids:
            raise InputError("There are no documents to search. Call `add_documents` first.")
        queries, top_k = _as_scipy(_rows(embeddings, "query")), checked_positive("top_k", top_k)
        if similarity_fn is not None:
            _check_is_dot_product(similarity_fn, queries.shape[1])
        self._parts = [stacked(self._parts)]
        documents = _as_scipy(self._parts[0])
        if top_ranked is None:
            return self._search_all(queries, documents, top_k)
        if query_idx_to_id is None:
            raise InputError("`top_ranked` names its queries by id. Give `query_idx_to_id` too.")
        candidates = [top_ranked.get(query_idx_to_id[row], []) for row in range(queries.shape[0])]
        return self._rerank(queries, documents, candidates, top_k)

    def clear(self) -> None:
        """Forget all documents."""
        self._parts, self._docids = [], []

    def _search_all(self, queries: Any, documents: Any, k: int) -> Found:
        # A power of two, so that whole weights stay exact.
        scale = self._scale or 2.0 ** math.floor(math.log2(_LARGEST_WEIGHT / (float(documents.max()) or 1)))
        with GpuImpactSearcher.from_vectors(documents, scale=scale, min_idf=-1, **self._options) as searcher:
            hits = searcher.search_arrays(queries, k)
        scores, places = hits.scores.astype(np.float64) / scale, hits.docids.astype(np.int64)
        ranges = [slice(start, stop) for start, stop in pairwise(hits.offsets.tolist())]
        return [scores[each].tolist() for each in ranges], [places[each].tolist() for each in ranges]

    def _rerank(self, queries: Any, documents: Any, candidates: list[Sequence[str]], k: int) -> Found:
        """A query has few candidates, so multiplying their rows takes less time than building an index."""
        rows = {docid: row for row, docid in enumerate(self._docids)}
        found: Found = [], []
        for number, docids in enumerate(candidates):
            if unknown := [docid for docid in docids if docid not in rows]:
                raise InputError(f"`top_ranked` has the document {unknown[0]!r}, which was not added. Add it.")
            scores = documents[[rows[docid] for docid in docids]] @ queries[[number]].toarray()[0].astype(np.float64)
            best = np.argsort(-scores, kind="stable")[:k]
            found[0].append(scores[best].tolist())
            found[1].append(best.tolist())
        return found


def _rows(embeddings: Any, kind: str) -> Csr:
    if not is_matrix(embeddings):
        embeddings = import_optional("torch", "The MTEB backend").as_tensor(np.asarray(embeddings))
    rows = as_csr(checked_matrix(embeddings, kind))
    if not (np.isfinite(rows.values) & (rows.values >= 0)).all():
        raise InputError(
            f"A {kind}'s embedding has a weight that is negative or not finite. This backend is for sparse models, "
            "such as SPLADE. For a dense one, leave `index_backend` out."
        )
    return rows._replace(values=rows.values.astype(np.float32)) if rows.values.dtype == np.float16 else rows


def _as_scipy(rows: Csr) -> Any:
    sparse = import_optional("scipy.sparse", "The MTEB backend")
    return sparse.csr_array((rows.values, rows.columns, rows.starts), (rows.height, rows.width))


def _check_is_dot_product(similarity: Callable[[Any, Any], Any], width: int) -> None:
    query, document = import_optional("torch", "The MTEB backend").zeros(2, 1, width)
    query[0, 0], document[0, 0] = 2, 3
    if float(similarity(query, document).sum()) != 6:
        raise InputError(
            "This backend ranks by dot product, and the model's similarity is another. "
            "Set its `similarity_fn_name` to 'dot', or leave `index_backend` out."
        )
