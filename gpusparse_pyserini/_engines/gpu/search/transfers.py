"""Copying the answers of attempts back to the host, without waiting for the GPU."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..kernels.formats import COUNT, REPORT
from ..runtime.staging import Staging
from .attempt import Attempt


class Answers(NamedTuple):
    keys: np.ndarray  # int64 [queries, k]
    missed: np.ndarray  # float64 [queries]: a bound of the scores of the matches that were not considered, or -1
    counts: np.ndarray  # int32 [queries]: the candidates, including those that found no room


def answers_in(output: np.ndarray, attempt: Attempt, queries: int) -> Answers:
    """Views of a copy of an attempt's output, which may end after these queries' keys."""
    report_length, width = len(attempt.report), attempt.best.shape[1]
    return _answers(output[report_length : report_length + queries * width].reshape(queries, width), output)


def download_at_once(staging: Staging, attempt: Attempt, queries: int) -> Callable[[], Answers]:
    """Enqueue one copy of the answers to a whole batch, and return a function that waits for them."""
    copy = staging.for_results(np.int64, len(attempt.report) + queries * attempt.best.shape[1])
    staging.gpu.copy(copy, attempt.output[: len(copy)])
    return _once_copied(staging, answers_in(copy.numpy(), attempt, queries))


class Download:
    """Collects the answers to a batch from one attempt after another."""

    def __init__(self, staging: Staging, queries: int, width: int) -> None:
        self._staging, self._done = staging, 0
        self._keys = staging.for_results(np.int64, queries, width)
        self._report = staging.for_results(np.int32, queries, REPORT)

    def add(self, attempt: Attempt) -> None:
        """Enqueue the copy of the answers to the batch's next queries."""
        self._staging.gpu.copy(self._report[self._done :], attempt.report)
        self._staging.gpu.copy(self._keys[self._done :], attempt.best)
        self._done += len(attempt.best)

    def finish(self) -> Callable[[], Answers]:
        return _once_copied(self._staging, _answers(self._keys.numpy(), self._report.view(np.int64).numpy()))


def _answers(keys: np.ndarray, report: np.ndarray) -> Answers:
    own = report[: len(keys) * REPORT // 2]
    return Answers(keys, own.view(np.float64)[:: REPORT // 2], own.view(np.int32)[COUNT::REPORT])


def _once_copied(staging: Staging, answers: Answers) -> Callable[[], Answers]:
    wait_for_copy = staging.gpu.mark()

    def wait() -> Answers:
        wait_for_copy()
        return answers

    return wait
