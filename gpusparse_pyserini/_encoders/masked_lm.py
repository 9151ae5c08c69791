"""SPLADE and SLIM, whose weights come from the logits of a masked-language model."""

from typing import Any

import numpy as np
import torch

from .._query.batch import Vector
from .._util.errors import InputError, import_optional
from .base import TokenVectors, quantized, quantized_vectors
from .batches import scaled_levels
from .models import ModelEncoder

_WORDS_PER_TOKEN = 20
_UPPER_BOUND_SHARE = 0.99


class _MaskedLmEncoder(ModelEncoder):
    def _logits(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """The [queries, tokens, vocabulary] logits."""
        return model(input_ids=token_ids, attention_mask=is_token.long()).logits[..., : len(self._vocabulary)]


class SpladeEncoder(_MaskedLmEncoder):
    """SPLADE: each word of the vocabulary gets the largest weight that any token of the text gives it."""

    def _outputs(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """Each word's largest logit."""
        return self._logits(model, token_ids, is_token).masked_fill_(~is_token[..., None], -torch.inf).amax(dim=1)

    def _levels(self, token_ids: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
        """A word with no weight gets -1, because a word whose weight rounds to 0 still matches documents."""
        return scaled_levels(outputs.relu().log1p()).masked_fill_(outputs <= 0, -1)

    def _vectors(self, outputs: torch.Tensor, token_ids: torch.Tensor, is_token: torch.Tensor) -> list[Vector]:
        weights = outputs.relu().add_(1).log_()
        rows, words = weights.nonzero(as_tuple=True)
        found = weights[rows, words].float().cpu().numpy()
        return quantized_vectors(len(weights), rows.cpu().numpy(), words.cpu().numpy(), found, self._vocabulary)

    def document_weights(self, model: Any, inputs: list[Any]) -> torch.Tensor:
        token_ids, is_token = self._padded(inputs, model)
        padding = (~is_token).nonzero(as_tuple=True)
        logits = model(input_ids=token_ids, attention_mask=is_token.long()).logits
        logits[padding] = 0
        return logits.amax(dim=1).float().relu_().add_(1).log_()  # the maximum goes first, to read the logits only once


class SlimEncoder(_MaskedLmEncoder):
    """SLIM: a sparse vector for each token of the query, and their sum for the first stage of the search."""

    has_levels = False  # SLIM reranks with the unrounded weights

    def encode(
        self,
        text: Any,
        max_length: int | None = None,
        topk: int = _WORDS_PER_TOKEN,
        return_sparse: bool = False,
        **ignored: Any,
    ) -> Any:
        """One query's term weights, and with `return_sparse` also its [tokens, vocabulary] matrix."""
        if topk != _WORDS_PER_TOKEN:
            raise InputError(f"SLIM keeps {_WORDS_PER_TOKEN} words for each token here. Leave out topk.")
        vector = super().encode(text, max_length)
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
