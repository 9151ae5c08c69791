"""Loading Hugging Face models, and running them on padded batches."""

import os
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from .._core.batch import Vector
from .._util.errors import GpuSparseError, InputError, brief_reason
from .base import BatchEncoder, EncoderOptions, vocabulary_of

# A token takes a float for each word of the vocabulary: 4,096 of BERT's take 500 MB.
_BATCH_TOKENS = {"cuda": 4096, "cpu": 512}


class ModelEncoder(BatchEncoder):
    """Runs a transformer, in its own precision, on batches of queries of about the same length."""

    default_max_length = 256

    def __init__(self, name: str, options: EncoderOptions) -> None:
        device = torch_device(options)
        self.device = str(device)
        with loading(name):
            self.tokenizer, model = self._load(name)
        self.model = model.to(device).eval()
        self._vocabulary = vocabulary_of(self.tokenizer)
        positions = getattr(model.config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        positions = min(positions, self.tokenizer.model_max_length)
        self._max_length = checked_length(options.max_length, positions) or min(self.default_max_length, positions)
        self._batch_tokens = 0 if options.exact else _BATCH_TOKENS[device.type]
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def _load(self, name: str) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        model = AutoModelForMaskedLM.from_pretrained(name)
        return AutoTokenizer.from_pretrained(name), model

    def _encode_batch(self, token_ids: torch.Tensor, is_token: torch.Tensor) -> Sequence[Vector]:
        raise NotImplementedError

    def _encode_texts(self, texts: list[str]) -> list[Vector]:
        vectors: dict[int, Vector] = {}
        with self._lock, torch.inference_mode():
            token_ids = self.tokenizer(
                texts,
                max_length=self._max_length,
                truncation=True,
                return_attention_mask=False,
                return_token_type_ids=False,
            )["input_ids"]
            waiting = sorted(range(len(texts)), key=lambda row: len(token_ids[row]))
            batch_tokens = self._batch_tokens
            while waiting:
                rows = waiting[-max(1, batch_tokens // len(token_ids[waiting[-1]])) :]
                try:
                    encoded = self._encode_batch(*self._padded([token_ids[row] for row in rows]))
                except torch.OutOfMemoryError as error:  # the index may fill most of the GPU
                    if len(rows) == 1:
                        raise GpuSparseError(
                            "The GPU has no room to encode a query. Leave some with gpu_memory or --gpu-memory."
                        ) from error
                    batch_tokens //= 2
                    continue
                vectors.update(zip(rows, encoded, strict=True))
                del waiting[-len(rows) :]
        return [vectors[row] for row in range(len(texts))]

    def _padded(self, token_ids: list[list[int]]) -> tuple[torch.Tensor, torch.Tensor]:
        lengths = np.array(list(map(len, token_ids)))
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self.tokenizer.pad_token_id or 0, np.int64)
        padded[is_token] = np.concatenate(token_ids)
        return torch.from_numpy(padded).to(self.device), torch.from_numpy(is_token).to(self.device)

    def _word_weights(self, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """log(1 + relu(logit)) of a masked-language model, by query, token and word. Padding gets 0."""
        logits = self.model(input_ids=token_ids, attention_mask=is_token.long()).logits
        return logits.relu_().add_(1).log_().mul_(is_token[..., None])[..., : len(self._vocabulary)]


def load_tokenizer(name: str) -> Any:
    with loading(name):
        return AutoTokenizer.from_pretrained(name)


def torch_device(options: EncoderOptions) -> torch.device:
    """The first GPU that the searcher's `device` names, else the CPU. The engine reports a wrong name."""
    name = "cuda" if options.device in (None, "all") else str(options.device).partition(",")[0].strip()
    gpu = re.fullmatch(r"cuda(?::(\d+))?", name, re.ASCII)
    if gpu and not options.exact and int(gpu[1] or 0) < torch.cuda.device_count():
        return torch.device("cuda", int(gpu[1] or torch.cuda.current_device()))
    return torch.device("cpu")


def checked_length(max_length: int | None, positions: int) -> int | None:
    if max_length is not None and not 3 <= max_length <= positions:
        raise InputError(f"The query length limit is {max_length}. This model takes from 3 to {positions} tokens.")
    return max_length


@contextmanager
def loading(name: str) -> Iterator[None]:
    # Otherwise transformers asks the hub, from a thread, to convert checkpoints such as SPLADE's.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        yield
    except (GpuSparseError, MemoryError):
        raise
    except Exception as error:  # the hub, transformers, safetensors and torch each have their own
        raise InputError(
            f"Cannot load {name}: {brief_reason(error)}. Give a model on the Hugging Face hub, or its folder."
        ) from error
