"""SLIM: a sparse vector for each token of the query, and their sum for the first stage of the search."""

from typing import Any

import numpy as np
import torch

from .._query.batch import Vector
from .._util.errors import InputError, import_optional
from .base import TokenVectors, quantized
from .models import ModelEncoder

_WORDS_PER_TOKEN = 20
_UPPER_BOUND_SHARE = 0.99


class SlimEncoder(ModelEncoder):
    has_levels = False  # its reranking uses the weights before they are rounded

    def encode(
        self,
        query: Any = None,
        max_length: Any = None,
        *,
        topk: int = _WORDS_PER_TOKEN,
        return_sparse: bool = False,
        **others: Any,
    ) -> Any:
        """With `return_sparse`, it also returns the query's [tokens, vocabulary] matrix."""
        if topk != _WORDS_PER_TOKEN:
            raise InputError(f"SLIM keeps {_WORDS_PER_TOKEN} words for each token here. Leave out topk.")
        if isinstance(max_length, bool):  # in the first release, `return_sparse` came second
            max_length, return_sparse = None, max_length
        vector = super().encode(query, max_length, **others)
        return (vector, vector.by_token) if return_sparse else vector

    def _outputs(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """Each token's weight for each word. Padding gets 0."""
        return self._logits(model, token_ids, is_token).relu_().add_(1).log_().mul_(is_token[..., None])

    def _vectors(self, outputs: torch.Tensor, token_ids: torch.Tensor, is_token: torch.Tensor) -> list[Vector]:
        csr_matrix = import_optional("scipy.sparse", "SLIM").csr_matrix
        weights = outputs[:, 1:].float()  # without [CLS]
        best = weights.topk(_WORDS_PER_TOKEN, dim=2)
        places = ((weights >= best.values[..., -1:]) & (weights > 0)).nonzero(as_tuple=True)
        queries, tokens, words = (place.cpu().numpy() for place in places)
        count, width, word_count = weights.shape
        by_token = csr_matrix(
            (weights[places].cpu().numpy(), (queries * width + tokens, words)), shape=(count * width, word_count)
        )
        best_words, best_weights = best.indices.cpu().numpy(), best.values.cpu().numpy()
        return [
            TokenVectors(self._fused(best_words[row], best_weights[row]), by_token[row * width : row * width + length])
            for row, length in enumerate((is_token.sum(dim=1) - 1).tolist())
        ]

    def _fused(self, words: np.ndarray, weights: np.ndarray) -> Vector:
        words, weights = words[weights > 0], weights[weights > 0].astype(np.float64)
        distinct, places = np.unique(words, return_inverse=True)
        fused = _UPPER_BOUND_SHARE * np.bincount(places, weights)
        # Pyserini takes the last word for the lower bound, where the paper takes each token's best.
        fused[places[-1:]] += (1 - _UPPER_BOUND_SHARE) * weights[-1:]
        return dict(zip(self._vocabulary[distinct].tolist(), quantized(fused).tolist(), strict=True))
