"""Running a model on batches: grouping texts by length, and getting the weights that each query would get alone."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch

from .._util.errors import GpuSparseError

# The least error that a batch is assumed to cause in a model's output, before any logarithm.
LEAST_MARGIN = 4e-5
_MARGIN_PER_ERROR = 2

_setting_precision = threading.Lock()


def batches_by_length(lengths: np.ndarray, most_tokens: int) -> list[np.ndarray]:
    """Group texts of about the same length, the longest first. A batch is the positions of its texts in `lengths`."""
    order, batches = np.argsort(-lengths, kind="stable"), []
    while len(order):
        size = max(1, most_tokens // max(1, lengths[order[0]]))
        batches.append(order[:size])
        order = order[size:]
    return batches


def run_batches(run: Callable[[np.ndarray], None], batches: list[np.ndarray], no_room_message: str) -> None:
    """Call `run` with each batch. If the GPU runs out of memory, halve that batch and all later ones, and go on."""
    waiting = deque(batches)
    while waiting:
        try:
            run(waiting[0])
            waiting.popleft()
        except torch.OutOfMemoryError as error:
            if len(waiting[0]) == 1:
                raise GpuSparseError(no_room_message) from error
            waiting = deque(half for rows in waiting for half in np.array_split(rows, 2) if len(half))


def outputs_alone(
    outputs: torch.Tensor, levels: Callable[[torch.Tensor], torch.Tensor], run_alone: Callable[[int], torch.Tensor]
) -> dict[int, torch.Tensor]:
    """Run again, one at a time, the queries whose rounded weights are in doubt. Return their [1, columns] outputs.

    A model's sums depend on the batch's shape and on the device, so a weight next to a rounding boundary can land on
    its other side. A query is in doubt if moving its outputs by a margin changes a rounded weight. The margin grows
    with the errors that are seen, so at least one query is always run alone.

    Args:
        outputs: The batch's, as [queries, columns].
        levels: Turns outputs into rounded weights. No weight may fall as an output rises.
        run_alone: Gives the outputs of one row's query.
    """

    def in_doubt(margin: float) -> list[int]:
        is_doubtful = (levels(outputs.double() - margin) != levels(outputs.double() + margin)).any(dim=1)
        return [row for row in is_doubtful.nonzero()[:, 0].tolist() if row not in alone]

    alone: dict[int, torch.Tensor] = {}
    margin = LEAST_MARGIN
    rows = in_doubt(margin) or [0]
    while rows:
        checked_margin = margin
        for row in rows:
            alone[row] = own = run_alone(row)
            error = (outputs[row, : own.shape[1]].cpu() - own[0].cpu()).abs().max().item()
            margin = max(margin, _MARGIN_PER_ERROR * error)
        rows = in_doubt(margin) if margin > checked_margin else []
    return alone


def scaled_levels(weights: torch.Tensor) -> torch.Tensor:
    """`quantized`, for a tensor."""
    return (weights / 5 * 256).round()


@contextmanager
def without_tf32() -> Iterator[None]:
    """Turn TF32 off, since its errors would put every query in doubt. The setting is process-wide, so restore it."""
    matmul = torch.backends.cuda.matmul
    with _setting_precision:
        if matmul.fp32_precision != "tf32":
            yield
            return
        matmul.fp32_precision = "ieee"
        try:
            yield
        finally:
            matmul.fp32_precision = "tf32"
