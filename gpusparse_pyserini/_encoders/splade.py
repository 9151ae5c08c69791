"""SPLADE: each word of the vocabulary gets the largest weight that any token of the query gives it."""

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
