"""Loading Hugging Face models, and running them on padded batches."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from .._core.batch import Vector
from .._util.devices import named_gpus
from .._util.errors import GpuSparseError, InputError, brief_reason
from .base import DocumentEncoder, EncoderOptions, Prepare, vocabulary_of
from .tokenizing import tokenizing_in_a_child

# A token takes a float for each word of the vocabulary: 4,096 of BERT's take 500 MB.
_BATCH_TOKENS = {"cuda": 4096, "cpu": 512}
_DOCUMENT_LENGTH = 256  # as in `pyserini.encode`


class ModelEncoder(DocumentEncoder):
    """Runs a transformer on batches of queries of about the same length.

    As in Pyserini's encoders, `model`, `tokenizer` and `device` are public.
    """

    default_max_length = 256

    def __init__(self, name: str, options: EncoderOptions) -> None:
        device = torch_device(options)
        self._made_from = anchored(name), options
        self.device = str(device)
        with loading(name):
            self.tokenizer, model = self._load(name)
            self.model = model.to(device).eval()
        self._vocabulary = vocabulary_of(self.tokenizer)
        positions = getattr(model.config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        self._positions = positions = min(positions, self.tokenizer.model_max_length)
        self._max_length = checked_length(options.max_length, positions) or min(self.default_max_length, positions)
        self.document_length = options.max_length or min(_DOCUMENT_LENGTH, positions)
        self._batch_tokens = 0 if options.exact else _BATCH_TOKENS[device.type]
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def __reduce__(self) -> tuple:
        return type(self), self._made_from

    @contextmanager
    def preparing_documents(self) -> Iterator[Prepare]:
        backend: Any = getattr(self.tokenizer, "backend_tokenizer", None)
        if not hasattr(backend, "encode_batch_fast"):
            yield lambda texts: _with_lengths(self._token_ids(texts, self.document_length))
            return
        backend.no_padding()
        backend.enable_truncation(self.document_length, direction=self.tokenizer.truncation_side)
        with tokenizing_in_a_child(backend) as token_ids:
            yield lambda texts: _with_lengths(token_ids(texts))

    def _load(self, name: str) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        model = AutoModelForMaskedLM.from_pretrained(name)
        return AutoTokenizer.from_pretrained(name), model

    def _encode_batch(self, token_ids: torch.Tensor, is_token: torch.Tensor) -> Sequence[Vector]:
        raise NotImplementedError

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        vectors: dict[int, Vector] = {}
        with self._lock, running_model():
            token_ids = self._token_ids(texts, checked_length(max_length, self._positions) or self._max_length)
            waiting = sorted(range(len(texts)), key=lambda row: len(token_ids[row]))
            batch_tokens = self._batch_tokens
            while waiting:
                rows = waiting[-max(1, batch_tokens // len(token_ids[waiting[-1]])) :]
                try:
                    encoded = self._encode_batch(*self._padded([token_ids[row] for row in rows], self.model))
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

    def _token_ids(self, texts: list[str], max_length: int) -> list[list[int]]:
        without = {"return_attention_mask": False, "return_token_type_ids": False}
        return self.tokenizer(texts, max_length=max_length, truncation=True, **without)["input_ids"]

    def _padded(self, token_ids: list[Any], model: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The [texts, longest] token ids, and where they are not padding, on the model's device."""
        lengths = np.array(list(map(len, token_ids)))
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self.tokenizer.pad_token_id or 0, np.int64)
        padded[is_token] = np.concatenate(token_ids)
        device = next(model.parameters()).device  # a script may have moved the model
        return torch.from_numpy(padded).to(device), torch.from_numpy(is_token).to(device)

    def _word_weights(self, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """A masked-language model's log(1 + relu(logit)), as [queries, tokens, vocabulary]. Padding gets 0."""
        logits = self.model(input_ids=token_ids, attention_mask=is_token.long()).logits
        return logits.relu_().add_(1).log_().mul_(is_token[..., None])[..., : len(self._vocabulary)]


def _with_lengths(token_ids: Sequence[Any]) -> tuple[Sequence[Any], np.ndarray]:
    return token_ids, np.fromiter(map(len, token_ids), np.int64)


def load_tokenizer(name: str) -> Any:
    with loading(name):
        return AutoTokenizer.from_pretrained(name)


def torch_device(options: EncoderOptions) -> torch.device:
    """The first GPU that the searcher's `device` names, or else the CPU. The engine reports one that is unusable."""
    with suppress(GpuSparseError):
        if not options.exact and (gpus := named_gpus(options.device)):
            return gpus[0]
    return torch.device("cpu")


def anchored(name: str) -> str:
    """A model's name, or its folder in a form that holds in any working folder."""
    return str(Path(name).absolute()) if Path(name).is_dir() else name


@contextmanager
def running_model() -> Iterator[None]:
    """Run a model at its own precision, even inside the program's `torch.autocast`."""
    with torch.inference_mode(), torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        yield


def checked_length(max_length: int | None, positions: int) -> int | None:
    if max_length is not None and not 3 <= max_length <= positions:
        raise InputError(f"The length limit is {max_length}. This model takes from 3 to {positions} tokens.")
    return max_length


@contextmanager
def loading(name: str) -> Iterator[None]:
    # Otherwise transformers asks the hub, from a thread, to convert checkpoints such as SPLADE's.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    try:
        with torch.device("cpu"), torch.inference_mode(False):  # whatever the program has set
            yield
    except (GpuSparseError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # the hub, transformers, safetensors and torch each have their own
        raise InputError(
            f"Cannot load {name}: {brief_reason(error)}. Give a model on the Hugging Face hub, or its folder."
        ) from error
