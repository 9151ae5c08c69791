"""uniCOIL: BERT gives each token a weight. A repeated token gets their sum in a query, the largest in a document."""

from typing import Any

import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertModel, BertTokenizer
from transformers.utils import cached_file

from .._query.batch import Vector
from .._util.errors import InputError
from .base import quantized
from .batches import scaled_levels
from .models import ModelEncoder


class _UniCoil(torch.nn.Module):
    """BERT with one weight for each token on top. The attributes are named as in the published checkpoints."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        self.bert = BertModel(config, add_pooling_layer=False)
        self.tok_proj = torch.nn.Linear(config.hidden_size, 1)

    def forward(self, token_ids: torch.Tensor) -> torch.Tensor:
        states = self.bert(input_ids=token_ids, attention_mask=token_ids != self.config.pad_token_id)
        return self.tok_proj(states.last_hidden_state).relu()[..., 0]


class UniCoilEncoder(ModelEncoder):
    default_max_length = 128

    def _load(self, name: str) -> tuple[Any, Any]:
        weights = {key.removeprefix("coil_encoder."): value for key, value in _checkpoint(name).items()}
        model = _UniCoil(BertConfig.from_pretrained(name, attn_implementation="eager")).float()  # as in Pyserini
        if missing := model.load_state_dict(weights, strict=False).missing_keys:
            raise InputError(f"{name} is not a uniCOIL model: it lacks {missing[-1]}. Check the name.")
        return BertTokenizer.from_pretrained(name), model

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        return super()._encode_texts(texts, None)  # Pyserini's uniCOIL ignores a call's own limit

    def _outputs(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        return model(token_ids)

    def _levels(self, token_ids: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
        """A token's weight is the sum over its repeats. Tokens from the first [PAD] on do not count."""
        counts = (token_ids != self.tokenizer.pad_token_id).cumprod(dim=1)
        is_repeat = token_ids[:, :, None] == token_ids[:, None, :]
        return scaled_levels((is_repeat * (outputs.relu() * counts)[:, None, :]).sum(dim=2))

    def _vectors(self, outputs: torch.Tensor, token_ids: torch.Tensor, is_token: torch.Tensor) -> list[Vector]:
        tokens = self._vocabulary[token_ids.cpu().numpy()].tolist()
        return list(map(_summed, tokens, outputs.tolist()))

    def document_weights(self, model: Any, inputs: list[Any]) -> torch.Tensor:
        token_ids, _ = self._padded(inputs, model)
        is_before_padding = (token_ids != self.tokenizer.pad_token_id).cumprod(dim=1)
        weights = model(token_ids).float() * is_before_padding * (token_ids != self.tokenizer.cls_token_id)
        return weights.new_zeros(len(inputs), len(self._vocabulary)).scatter_reduce_(1, token_ids, weights, "amax")


def _checkpoint(name: str) -> dict[str, torch.Tensor]:
    if path := cached_file(name, "model.safetensors", _raise_exceptions_for_missing_entries=False):
        return load_file(path)
    return torch.load(cached_file(name, "pytorch_model.bin"), map_location="cpu", weights_only=True)


def _summed(tokens: list[str], weights: list[float]) -> Vector:
    totals: dict[str, float] = {}
    for token, weight in zip(tokens, weights, strict=True):
        if token == "[PAD]":
            break
        if token != "[CLS]":
            totals[token] = totals.get(token, 0.0) + weight
    return dict(zip(totals, quantized(list(totals.values())).tolist(), strict=True))
