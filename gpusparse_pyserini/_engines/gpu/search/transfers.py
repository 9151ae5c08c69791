"""Copying a request to an attempt, and its answers back, through pinned memory, so that neither waits for the GPU."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from ..kernels.records import COUNT, REPORT
from ..runtime.device import Event
from ..runtime.pinned import Uploader, host_tensor
from .attempt import Attempt
from .request import Request


class Answers(NamedTuple):
    keys: np.ndarray  # int64 [queries, k]
    missed: np.ndarray  # float64 [queries]: a bound of the scores of the matches that were not considered, or -1
    counts: np.ndarray  # int32 [queries]: the candidates, including those that found no room


def _read_report(report: np.ndarray, queries: int) -> tuple[np.ndarray, np.ndarray]:
    """`missed` and `counts`, from a copy of an attempt's report."""
    own = report[: queries * REPORT.value // 2]
    return own.view(np.float64)[:: REPORT.value // 2], own.view(np.int32)[COUNT :: REPORT.value]


def upload(request: Request, attempt: Attempt, uploader: Uploader | None) -> None:
    """Enqueue the copy of a request to an attempt. Triton's interpreter has no uploader, and needs no copy."""
    if uploader:
        uploader.send(attempt.request, request.sent_length, request.write)
    else:
        request.write(attempt.request.numpy())


def answers_in(output: np.ndarray, attempt: Attempt, queries: int) -> Answers:
    """Views of a copy of an attempt's output, which may end after these queries' keys."""
    report_length, width = len(attempt.report), attempt.best.shape[1]
    keys = output[report_length : report_length + queries * width].reshape(queries, width)
    return Answers(keys, *_read_report(output[:report_length], queries))


def download_at_once(attempt: Attempt, queries: int) -> Callable[[], Answers]:
    """Enqueue one copy of the answers to a whole batch from a GPU, and return a function that waits for them."""
    output = attempt.output[: len(attempt.report) + queries * attempt.best.shape[1]]
    copy, copied = host_tensor(output.shape, torch.int64, pinned=True), Event(output.device)
    answers = answers_in(copy.copy_(output, non_blocking=True).numpy(), attempt, queries)
    copied.record()

    def wait() -> Answers:
        copied.wait()
        return answers

    return wait


class Download:
    """Collects the answers to a batch from one attempt after another. No attempt's memory is kept."""

    def __init__(self, queries: int, width: int, device: torch.device) -> None:
        self._is_cuda, self._done = device.type == "cuda", 0
        self._keys = host_tensor((queries, width), torch.int64, self._is_cuda)
        self._reports: list[tuple[np.ndarray, np.ndarray]] = []
        self._copied = Event(device)

    def add(self, attempt: Attempt, queries: int) -> None:
        """Enqueue the copy of the answers to the batch's next queries."""
        report = host_tensor(attempt.report.shape, torch.int64, self._is_cuda).copy_(attempt.report, non_blocking=True)
        self._reports.append(_read_report(report.numpy(), queries))
        self._keys[self._done : self._done + queries].copy_(attempt.best[:queries], non_blocking=True)
        self._done += queries
        self._copied.record()

    def wait(self) -> Answers:
        self._copied.wait()
        return Answers(self._keys.numpy(), *map(np.concatenate, zip(*self._reports, strict=True)))
