"""Encoding documents on one or more devices, in batches of about the same length."""

import copy
import logging
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from .._util.arrays import next_power_of_two, round_up, starts_of
from .._util.devices import unless_unusable
from .._util.errors import GpuSparseError
from .._util.matrices import Csr
from .._util.threads import streamed_map
from .base import DocumentEncoder, quantized
from .batches import batches_by_length, run_batches
from .devices import torch_gpus
from .models import running_model

_log = logging.getLogger(__name__)

_BATCH_TOKENS = {"cuda": 1 << 16, "cpu": 1 << 11}
_WORKERS_PER_GPU = 3  # one worker's batch runs while the others copy theirs to or from the GPU
_ALIGNED_WIDTH = 64
_NO_ROOM = "The GPU has no room to encode a document. Free some, or add --fp16."

Keep = Callable[[np.ndarray, Csr], None]  # takes the positions of a batch's texts, and their rounded weights


class _Replica(NamedTuple):
    """A copy of the model and its CUDA stream, for one worker at a time."""

    model: Any
    stream: torch.cuda.Stream | None


class Workers:
    """Threads that run copies of an encoder's model. The original model is not moved or changed."""

    def __init__(
        self,
        encoder: DocumentEncoder,
        device: str | None,
        fp16: bool,
        scale: float | None = None,
        batch_tokens: int | None = None,
    ) -> None:
        self._encoder, self.tokens, self._scale = encoder, encoder.tokens, scale
        self.fingerprint, self.cut_count = encoder.fingerprint(), 0
        prompts = getattr(encoder.model, "prompts", None)
        # Everything that a text's weights depend on. A checkpoint is reused only if this is unchanged.
        settings = [self.fingerprint, fp16, scale, encoder.document_length, self.tokens, encoder.model, prompts]
        self.settings = repr(settings)
        devices = [torch.device("cpu")]
        with unless_unusable(device, "encoding"):
            devices = torch_gpus(device) or devices
        self._replicas = queue.SimpleQueue[_Replica]()
        for each in devices:
            for replica in _replicas(encoder.model, each, fp16):
                self._replicas.put(replica)
        logit_bytes = len(self.tokens) * (2 if fp16 else 4)
        self._batch_tokens = batch_tokens or min(_batch_tokens(each, logit_bytes) for each in devices)
        self._threads = ThreadPoolExecutor(self._replicas.qsize(), "gpusparse-encoder")
        self._tokenizing, self._opened = threading.Lock(), ExitStack()
        self._prepare = self._opened.enter_context(encoder.preparing_documents())
        self._is_closed = False
        _log.info("Encoding on %s.", ", ".join(map(str, devices)))

    def encode(self, texts: list[str], keep: Keep) -> None:
        """Give each batch to `keep`, on a worker's thread, and wait for all. Threads may call this at the same time."""
        if not texts:
            return
        with self._tokenizing:
            inputs, lengths, cut_count = self._prepare(texts)
            self.cut_count += cut_count
        batches = [[rows] for rows in batches_by_length(lengths, self._batch_tokens)]
        run = partial(run_batches, partial(self._encode_batch, inputs, keep), no_room_message=_NO_ROOM)
        for _ in streamed_map(run, batches, self._threads, len(batches)):
            pass

    def close(self) -> None:
        """Wait only for the batches that have begun, and release the GPUs' memory."""
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)
        with self._tokenizing:
            self._opened.close()
        self._replicas = queue.SimpleQueue()
        torch.cuda.empty_cache()

    def _encode_batch(self, inputs: Sequence[Any], keep: Keep, rows: np.ndarray) -> None:
        if self._is_closed:
            raise CancelledError
        replica = self._replicas.get()
        try:
            with running_model(), torch.cuda.stream(replica.stream) if replica.stream else nullcontext():
                batch = [inputs[row] for row in rows.tolist()]
                entries = _entries(self._encoder.document_weights(replica.model, batch)[:, : len(self.tokens)])
        finally:
            self._replicas.put(replica)
        keep(rows, _rounded(*entries, self._scale))


def _batch_tokens(device: torch.device, bytes_per_token: int) -> int:
    """The most tokens in a batch, such that all workers' logits fit in half of a GPU's free memory."""
    if device.type == "cpu":
        return _BATCH_TOKENS["cpu"]
    room = torch.cuda.mem_get_info(device)[0] // (2 * _WORKERS_PER_GPU * bytes_per_token)
    return min(_BATCH_TOKENS["cuda"], next_power_of_two(room + 1) // 2)


def _entries(weights: torch.Tensor) -> tuple[np.ndarray, np.ndarray, int, int]:
    """A matrix's nonzero entries on the host, as flat indexes and values, and then its height and width."""
    flat = weights.flatten()
    places = flat.nonzero()[:, 0]
    return places.cpu().numpy(), flat[places].float().cpu().numpy(), len(weights), weights.shape[1]


def _rounded(places: np.ndarray, values: np.ndarray, height: int, width: int, scale: float | None) -> Csr:
    if not ((values >= 0) & (values < np.inf)).all():
        raise GpuSparseError("The model gave a weight that is negative or not finite. Check it, or leave out --fp16.")
    weights = quantized(values, scale)
    rows, columns = np.divmod(places[weights > 0], width)
    narrow = [each.astype(np.min_scalar_type(each.max(initial=0))) for each in (columns, weights[weights > 0])]
    return Csr(starts_of(np.bincount(rows, minlength=height)), narrow[0], narrow[1], width)


def _replicas(original: torch.nn.Module, device: torch.device, fp16: bool) -> list[_Replica]:
    try:
        model = copy.deepcopy(original).to(device, torch.float16 if fp16 else torch.float32).eval()
        if device.type == "cpu":
            return [_Replica(model, None)]
        align_wide_layers(model)
    except torch.OutOfMemoryError as error:
        raise GpuSparseError(f"{device} has no room for the model. Free some, or add --fp16.") from error
    torch.cuda.synchronize(device)  # the workers' streams do not wait for this one
    tensors = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    # The replicas share the tensors. Everything else is copied, such as a SparseEncoder's tokenizer.
    return [_Replica(copy.deepcopy(model, dict(tensors)), torch.cuda.Stream(device)) for _ in range(_WORKERS_PER_GPU)]


def align_wide_layers(model: torch.nn.Module) -> None:
    """Pad layers such as BERT's last, which has 30,522 columns. The fast matrix kernels need aligned rows."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and layer.out_features > layer.in_features and layer.out_features % 8:
            layer.forward = _padded_forward(layer)  # type: ignore[method-assign,assignment]


def _padded_forward(layer: torch.nn.Linear) -> Callable[[torch.Tensor], torch.Tensor]:
    width = layer.out_features
    extra = round_up(width, _ALIGNED_WIDTH) - width
    weight = torch.nn.functional.pad(layer.weight.detach(), (0, 0, 0, extra))
    bias = None if layer.bias is None else torch.nn.functional.pad(layer.bias.detach(), (0, extra))
    return lambda inputs: torch.nn.functional.linear(inputs, weight, bias)[..., :width]
