"""SPLADE: each word of the vocabulary gets the largest weight that any token of the text gives it."""

from typing import Any

import torch

from .._query.batch import Vector
from .base import quantized_vectors
from .exactness import scaled_levels
from .models import ModelEncoder


class SpladeEncoder(ModelEncoder):
    def _outputs(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """Each word's largest logit."""
        return self._logits(model, token_ids, is_token).masked_fill_(~is_token[..., None], -torch.inf).amax(dim=1)

    def _levels(self, token_ids: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
        """An absent word has -1, since one whose weight rounds to 0 still matches documents."""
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
        return logits.amax(dim=1).float().relu_().add_(1).log_()  # the largest comes first, so the logits are read once
