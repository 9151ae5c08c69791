"""Pyserini's `SlimSearcher`: an impact search for candidates, then a reranking."""

import os
from pathlib import Path
from typing import Any, Self

from .._java.catalogue import fetch_corpus, fetch_index
from .._search.hits import PairHit
from .._search.slim import SlimReranker
from .._util import public
from .impact import GpuImpactSearcher


@public
class SlimSearcher(GpuImpactSearcher):
    """Pyserini's `SlimSearcher`: an impact search for candidates, which all CPU cores then rerank.

    `encoded_corpus` is the folder of sparse_range.pkl and sparse_vec.npz. The other arguments and the methods are those
    of `GpuImpactSearcher`. `score` gives the reranking's scores, and `explain` those of the first stage.
    """

    _hit_type = PairHit

    def __init__(self, encoded_corpus: str | os.PathLike[str], *args: Any, **kwargs: Any) -> None:
        reranker = SlimReranker(Path(encoded_corpus))
        super().__init__(*args, **kwargs)
        self._options = self._options.replace(reranker=reranker)

    @classmethod
    def from_prebuilt_index(  # type: ignore[override]
        cls, encoded_corpus: str, prebuilt_index_name: str, query_encoder: Any, min_idf: float = 0, **options: Any
    ) -> Self:
        """Let Pyserini download the index and the corpus, once. `options` go to the constructor."""
        corpus, index = fetch_corpus(encoded_corpus), fetch_index(prebuilt_index_name)
        return cls(corpus, index, query_encoder, min_idf, prebuilt_index_name=prebuilt_index_name, **options)

    def _encoder(self) -> Any:
        return self.query_encoder  # Pyserini's SlimSearcher does not call its own `encode`
