"""Loading Hugging Face models, and running them on padded batches."""

import copy
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForMaskedLM, AutoTokenizer

from .._query.batch import Vector
from .._util.devices import named_gpus
from .._util.errors import GpuSparseError, InputError, brief_reason
from .base import DocumentEncoder, EncoderOptions, Prepare, Prepared, vocabulary_of
from .exactness import outputs_alone, without_tf32
from .tokenizing import tokenizing_in_a_child

# A token takes a float for each word of the vocabulary: 4,096 of BERT's take 500 MB.
_BATCH_TOKENS = {"cuda": 4096, "cpu": 512}
_DOCUMENT_LENGTH = 256  # as in `pyserini.encode`


class ModelEncoder(DocumentEncoder):
    """Runs a transformer on batches of queries of about the same length.

    As in Pyserini's encoders, `model`, `tokenizer` and `device` are public. For exact weights, that model is on the CPU
    as Pyserini's is, and batches run on a copy of it on the GPU.
    """

    default_max_length = 256
    has_levels = True  # without them, exact weights take one query at a time

    def __init__(self, name: str, options: EncoderOptions) -> None:
        is_batched = self.has_levels or not options.exact
        device = torch_device(options) if is_batched else torch.device("cpu")
        self._made_from, self._is_exact = (anchored(name), options), options.exact
        self.device = "cpu" if options.exact else str(device)
        with loading(name):
            self.tokenizer, model = self._load(name)
            self.model = model.to(self.device).eval()
            self._gpu_copy = None if self.device == str(device) else copy.deepcopy(model).to(device)
        self._vocabulary = vocabulary_of(self.tokenizer)
        positions = getattr(model.config, "max_position_embeddings", None) or self.tokenizer.model_max_length
        self._positions = positions = min(positions, self.tokenizer.model_max_length)
        self._max_length = checked_length(options.max_length, positions) or min(self.default_max_length, positions)
        self.document_length = options.max_length or min(_DOCUMENT_LENGTH, positions)
        self._batch_tokens = _BATCH_TOKENS[device.type] if is_batched else 0
        self._lock = threading.Lock()  # a fast tokenizer serves one thread at a time

    def __reduce__(self) -> tuple:
        return type(self), self._made_from

    @contextmanager
    def preparing_documents(self) -> Iterator[Prepare]:
        backend: Any = getattr(self.tokenizer, "backend_tokenizer", None)
        if not hasattr(backend, "encode_batch_fast"):
            yield self._prepare_here
            return
        backend.no_padding()
        backend.enable_truncation(self.document_length, direction=self.tokenizer.truncation_side)
        with tokenizing_in_a_child(backend) as prepare:
            yield prepare

    def _prepare_here(self, texts: list[str]) -> Prepared:
        token_ids, longer = (self._token_ids(texts, self.document_length + more) for more in (0, 1))
        cut_count = sum(len(each) > self.document_length for each in longer)
        return Prepared(token_ids, np.fromiter(map(len, token_ids), np.int64), cut_count)

    def _load(self, name: str) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        model = AutoModelForMaskedLM.from_pretrained(name)
        return AutoTokenizer.from_pretrained(name), model

    def _outputs(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """What the weights are made of, with a row for each query."""
        raise NotImplementedError

    def _vectors(self, outputs: torch.Tensor, token_ids: torch.Tensor, is_token: torch.Tensor) -> list[Vector]:
        raise NotImplementedError

    def _levels(self, token_ids: torch.Tensor, outputs: torch.Tensor) -> torch.Tensor:
        """The rounded weights of `_vectors` as a tensor, for `outputs_alone`."""
        raise NotImplementedError

    def _encode_batch(self, token_ids: list[list[int]]) -> list[Vector]:
        if not self._is_exact or len(token_ids) == 1:
            inputs = self._padded(token_ids, self.model)
            return self._vectors(self._outputs(self.model, *inputs), *inputs)

        def inputs_of(row: int) -> tuple[torch.Tensor, torch.Tensor]:
            return self._padded([token_ids[row]], self.model)

        model = self.model if self._gpu_copy is None else self._gpu_copy
        inputs = self._padded(token_ids, model)
        with without_tf32():
            outputs = self._outputs(model, *inputs)
        vectors, levels = self._vectors(outputs, *inputs), partial(self._levels, inputs[0])
        for row, own in outputs_alone(outputs, levels, lambda row: self._outputs(self.model, *inputs_of(row))).items():
            [vectors[row]] = self._vectors(own, *inputs_of(row))
        return vectors

    def _encode_texts(self, texts: list[str], max_length: int | None) -> list[Vector]:
        vectors: dict[int, Vector] = {}
        with self._lock, running_model():
            token_ids = self._token_ids(texts, checked_length(max_length, self._positions) or self._max_length)
            waiting = sorted(range(len(texts)), key=lambda row: len(token_ids[row]))
            batch_tokens = self._batch_tokens
            while waiting:
                rows = waiting[-max(1, batch_tokens // len(token_ids[waiting[-1]])) :]
                try:
                    encoded = self._encode_batch([token_ids[row] for row in rows])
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

    def _logits(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """A masked-language model's, as [queries, tokens, vocabulary]."""
        return model(input_ids=token_ids, attention_mask=is_token.long()).logits[..., : len(self._vocabulary)]


def load_tokenizer(name: str) -> Any:
    with loading(name):
        return AutoTokenizer.from_pretrained(name)


def torch_device(options: EncoderOptions) -> torch.device:
    """The first GPU that the searcher's `device` names, or else the CPU. The engine reports one that is unusable."""
    with suppress(GpuSparseError):
        if gpus := named_gpus(options.device):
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
