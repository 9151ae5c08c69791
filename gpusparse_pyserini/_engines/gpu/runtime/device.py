"""A device's streams, events and memory. The device `cpu` stands for Triton's interpreter, which needs no waiting."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
import triton


class Event:
    """A position in the current stream that the host can wait for."""

    def __init__(self, device: torch.device) -> None:
        self._event = torch.cuda.Event() if device.type == "cuda" else None

    def record(self) -> None:
        if self._event is not None:
            self._event.record()

    def wait(self) -> None:
        if self._event is not None:
            self._event.synchronize()


def on_device(device: torch.device) -> AbstractContextManager:
    return torch.cuda.device(device.index) if device.type == "cuda" else nullcontext()


def outside_inference_mode() -> AbstractContextManager:
    """A tensor that is made in inference mode cannot be written to by our other threads, or by a later call."""
    return torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext()


def current_stream(device_index: int) -> int:
    """The handle of torch's current stream."""
    return triton.runtime.driver.active.get_current_stream(device_index)


@contextmanager
def side_stream(device: torch.device) -> Iterator[None]:
    """Enqueue the block's work on a stream of its own, so that it overlaps the kernels, and then wait for it."""
    if device.type == "cuda":
        with torch.cuda.stream(stream := torch.cuda.Stream(device)):
            yield
        stream.synchronize()
    else:
        yield


def synchronize(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def free_bytes(device: torch.device) -> int:
    """The bytes that the driver has free, plus those that torch holds without using."""
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def release_unused_memory(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.empty_cache()


def ptx_capability(device: torch.device) -> int:
    """The device's compute capability, as 90 for 9.0, or 0 for Triton's interpreter."""
    major, minor = torch.cuda.get_device_capability(device) if device.type == "cuda" else (0, 0)
    return 10 * major + minor
