"""Loading Hugging Face models, and running them on padded batches."""

import copy
import os
import pickle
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
from .._util.arrays import ceil_div, starts_of
from .._util.child import in_new_python
from .._util.errors import GpuSparseError, InputError, brief_reason
from .._util.machine import core_count
from .base import DocumentEncoder, EncoderOptions, Prepare, Prepared, vocabulary_of
from .batches import batches_by_length, outputs_alone, run_batches, without_tf32
from .devices import torch_gpus
from .tokenizing import tokenize

# The logits have a float for each token and each word of the vocabulary: 500 MB for 4,096 tokens with BERT.
_BATCH_TOKENS = {"cuda": 4096, "cpu": 512}
_DOCUMENT_LENGTH = 256  # as in `pyserini.encode`
_NO_ROOM = "The GPU has no room to encode a query. Leave some with gpu_memory or --gpu-memory."


class ModelEncoder(DocumentEncoder):
    """Runs a transformer on batches of queries of about the same length.

    As in Pyserini's encoders, `model`, `tokenizer` and `device` are public. For exact weights, that model is on the CPU
    as Pyserini's is, and batches run on a copy of it on the GPU.
    """

    default_max_length = 256
    has_levels = True  # whether `_levels` is defined; if not, exact encoding runs one query at a time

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
        # Tokenising in this process would hold the GIL while the GPU waits for its next kernel.
        # The child gets half of the cores, which leaves the rest to the threads that feed the GPUs.
        with in_new_python({"RAYON_NUM_THREADS": str(ceil_div(core_count(), 2))}) as call_in_child:
            pickled = pickle.dumps(backend)

            def prepare(texts: list[str]) -> Prepared:
                flat, lengths, cut_count = map(np.asarray, call_in_child(partial(tokenize, pickled, texts)))
                starts = starts_of(lengths).tolist()
                return Prepared(list(map(flat.__getitem__, map(slice, starts, starts[1:]))), lengths, int(cut_count))

            yield prepare

    def _prepare_here(self, texts: list[str]) -> Prepared:
        token_ids = self._token_ids(texts, self.document_length + 1)  # one more token shows which are too long
        too_long = [row for row, each in enumerate(token_ids) if len(each) > self.document_length]
        for row in too_long:
            [token_ids[row]] = self._token_ids([texts[row]], self.document_length)
        return Prepared(token_ids, np.fromiter(map(len, token_ids), np.int64), len(too_long))

    def _load(self, name: str) -> tuple[Any, Any]:
        """The tokenizer and the model."""
        model = AutoModelForMaskedLM.from_pretrained(name)
        return AutoTokenizer.from_pretrained(name), model

    def _outputs(self, model: Any, token_ids: torch.Tensor, is_token: torch.Tensor) -> torch.Tensor:
        """The model's outputs that `_vectors` turns into weights, with a row for each query."""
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

        def encode(batch: np.ndarray) -> None:
            rows = batch.tolist()
            vectors.update(zip(rows, self._encode_batch([token_ids[row] for row in rows]), strict=True))

        with self._lock, running_model():
            token_ids = self._token_ids(texts, checked_length(max_length, self._positions) or self._max_length)
            lengths = np.fromiter(map(len, token_ids), np.int64)
            run_batches(encode, batches_by_length(lengths, self._batch_tokens), _NO_ROOM)
        return [vectors[row] for row in range(len(texts))]

    def _token_ids(self, texts: list[str], max_length: int) -> list[list[int]]:
        without = {"return_attention_mask": False, "return_token_type_ids": False}
        return self.tokenizer(texts, max_length=max_length, truncation=True, **without)["input_ids"]

    def _padded(self, token_ids: list[Any], model: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """The padded [texts, longest] token ids and a mask of the real tokens, on the model's device."""
        lengths = np.array(list(map(len, token_ids)))
        is_token = np.arange(lengths.max()) < lengths[:, None]
        padded = np.full(is_token.shape, self.tokenizer.pad_token_id or 0, np.int64)
        padded[is_token] = np.concatenate(token_ids)
        device = next(model.parameters()).device  # a script may have moved the model
        return torch.from_numpy(padded).to(device), torch.from_numpy(is_token).to(device)


def load_tokenizer(name: str) -> Any:
    with loading(name):
        return AutoTokenizer.from_pretrained(name)


def torch_device(options: EncoderOptions) -> torch.device:
    """The first GPU that the searcher's `device` names, or else the CPU. The engine reports one that is unusable."""
    with suppress(GpuSparseError):
        if gpus := torch_gpus(options.device):
            return gpus[0]
    return torch.device("cpu")


def anchored(name: str) -> str:
    """A model's name, made absolute if it is a folder, so that a pickled encoder loads from any working folder."""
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
        with torch.device("cpu"), torch.inference_mode(False):  # overrides the user's default device and mode
            yield
    except (GpuSparseError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # the hub, transformers, safetensors and torch each raise their own kinds
        raise InputError(
            f"Cannot load {name}: {brief_reason(error)}. Give a model on the Hugging Face hub, or its folder."
        ) from error
