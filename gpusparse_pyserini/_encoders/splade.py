"""SPLADE: each word of the vocabulary gets the largest weight that any token of the text gives it."""

from typing import Any

import torch

from .._core.batch import Vector
from .base import quantized_vectors
from .models import ModelEncoder


class SpladeEncoder(ModelEncoder):
    def _encode_batch(self, token_ids: torch.Tensor, is_token: torch.Tensor) -> list[Vector]:
        weights = self._word_weights(token_ids, is_token).amax(dim=1)
        rows, words = weights.nonzero(as_tuple=True)
        found = weights[rows, words].float().cpu().numpy()
        return quantized_vectors(len(weights), rows.cpu().numpy(), words.cpu().numpy(), found, self._vocabulary)

    def document_weights(self, model: Any, inputs: list[Any]) -> torch.Tensor:
        token_ids, is_token = self._padded(inputs, model)
        padding = (~is_token).nonzero(as_tuple=True)
        logits = model(input_ids=token_ids, attention_mask=is_token.long()).logits
        logits[padding] = 0
        return logits.amax(dim=1).float().relu_().add_(1).log_()  # the largest comes first, so the logits are read once
