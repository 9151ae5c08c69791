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
from .._util.devices import usable_gpus
from .._util.errors import GpuSparseError
from .._util.matrices import Csr
from .._util.threads import streamed_map
from .base import DocumentEncoder, quantized
from .models import running_model

_log = logging.getLogger(__name__)

BATCH_TOKENS = {"cuda": 1 << 16, "cpu": 1 << 11}
_WORKERS_PER_GPU = 3  # one's batch runs while the others' are sent or fetched
_ALIGNED_WIDTH = 64

Keep = Callable[[np.ndarray, Csr], None]  # takes the places of some texts, and their rounded weights


class _Station(NamedTuple):
    """What one worker at a time uses."""

    model: Any
    stream: torch.cuda.Stream | None


class Workers:
    """Threads that run copies of an encoder's model. The encoder's own is left as it is."""

    def __init__(self, encoder: DocumentEncoder, device: str | None, fp16: bool, scale: float | None = None) -> None:
        self._encoder, self.tokens, self._scale = encoder, encoder.tokens, scale
        self.fingerprint, self.cut_count = encoder.fingerprint(), 0
        prompts = getattr(encoder.model, "prompts", None)
        # All that a text's weights depend on.
        settings = [self.fingerprint, fp16, scale, encoder.document_length, self.tokens, encoder.model, prompts]
        self.settings = repr(settings)
        devices = usable_gpus(device, "encoding") or [torch.device("cpu")]
        self._stations = queue.SimpleQueue[_Station]()
        for each in devices:
            for station in _stations(encoder.model, each, fp16):
                self._stations.put(station)
        self._batch_tokens = min(_batch_tokens(each, len(self.tokens) * (2 if fp16 else 4)) for each in devices)
        self._threads = ThreadPoolExecutor(self._stations.qsize(), "gpusparse-encoder")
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
        batches = batches_by_length(lengths, self._batch_tokens)
        for _ in streamed_map(partial(self._encode_batch, inputs, keep), batches, self._threads, len(batches)):
            pass

    def close(self) -> None:
        """Wait only for the batches that have begun, and release the GPUs' memory."""
        self._is_closed = True
        self._threads.shutdown(cancel_futures=True)
        with self._tokenizing:
            self._opened.close()
        self._stations = queue.SimpleQueue()
        torch.cuda.empty_cache()

    def _encode_batch(self, inputs: Sequence[Any], keep: Keep, rows: np.ndarray) -> None:
        if self._is_closed:
            raise CancelledError
        station = self._stations.get()
        try:
            with running_model(), torch.cuda.stream(station.stream) if station.stream else nullcontext():
                batch = [inputs[row] for row in rows.tolist()]
                entries = _entries(self._encoder.document_weights(station.model, batch)[:, : len(self.tokens)])
        except torch.OutOfMemoryError as error:
            if len(rows) == 1:
                raise GpuSparseError("The GPU has no room to encode a document. Free some, or add --fp16.") from error
            entries = None
        finally:
            self._stations.put(station)
        if entries is not None:
            keep(rows, _rounded(*entries, self._scale))
        else:
            for half in np.array_split(rows, 2):
                self._encode_batch(inputs, keep, half)


def _batch_tokens(device: torch.device, bytes_per_token: int) -> int:
    """A token takes a value for each column, and all workers' batches may take half of a GPU's free memory."""
    if device.type == "cpu":
        return BATCH_TOKENS["cpu"]
    room = torch.cuda.mem_get_info(device)[0] // (2 * _WORKERS_PER_GPU * bytes_per_token)
    return min(BATCH_TOKENS["cuda"], next_power_of_two(room + 1) // 2)


def batches_by_length(lengths: np.ndarray, most_tokens: int) -> list[np.ndarray]:
    """The places of each batch's texts, the longest first."""
    order, batches = np.argsort(-lengths, kind="stable"), []
    while len(order):
        size = max(1, most_tokens // max(1, lengths[order[0]]))
        batches.append(order[:size])
        order = order[size:]
    return batches


def _entries(weights: torch.Tensor) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The flat places and the values of a matrix's entries that are not 0, on the host, and its shape."""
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


def _stations(original: torch.nn.Module, device: torch.device, fp16: bool) -> list[_Station]:
    try:
        model = copy.deepcopy(original).to(device, torch.float16 if fp16 else torch.float32).eval()
        if device.type == "cpu":
            return [_Station(model, None)]
        align_wide_layers(model)
    except torch.OutOfMemoryError as error:
        raise GpuSparseError(f"{device} has no room for the model. Free some, or add --fp16.") from error
    torch.cuda.synchronize(device)  # the workers' streams do not wait for this one
    tensors = {id(tensor): tensor for tensor in chain(model.parameters(), model.buffers())}
    # Each copy shares the tensors, and has its own of all else, such as a SparseEncoder's tokenizer.
    return [_Station(copy.deepcopy(model, dict(tensors)), torch.cuda.Stream(device)) for _ in range(_WORKERS_PER_GPU)]


def align_wide_layers(model: torch.nn.Module) -> None:
    """The fast matrix kernels need aligned rows, and BERT's output layer has 30,522 columns."""
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and layer.out_features > layer.in_features and layer.out_features % 8:
            layer.forward = _padded_forward(layer)  # type: ignore[method-assign,assignment]


def _padded_forward(layer: torch.nn.Linear) -> Callable[[torch.Tensor], torch.Tensor]:
    width = layer.out_features
    extra = round_up(width, _ALIGNED_WIDTH) - width
    weight = torch.nn.functional.pad(layer.weight.detach(), (0, 0, 0, extra))
    bias = None if layer.bias is None else torch.nn.functional.pad(layer.bias.detach(), (0, extra))
    return lambda inputs: torch.nn.functional.linear(inputs, weight, bias)[..., :width]
