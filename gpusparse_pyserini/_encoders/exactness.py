"""Getting from a batch the weights that each query would get alone.

A model's sums depend on the batch's shape and on the device, so a weight next to a rounding boundary can land on its
other side. The queries that have such a weight are encoded again, one at a time.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

# In a model's output, before any logarithm. docs/performance.md has the errors that were measured.
LEAST_MARGIN = 4e-5
_MARGIN_PER_ERROR = 2

_setting_precision = threading.Lock()


def outputs_alone(
    outputs: torch.Tensor, levels: Callable[[torch.Tensor], torch.Tensor], run_alone: Callable[[int], torch.Tensor]
) -> dict[int, torch.Tensor]:
    """By row, the [1, columns] outputs of `run_alone` for the queries whose rounded weights the batch leaves in doubt.

    `levels` rounds a batch's [queries, columns] outputs, and no level may fall as an output rises. The margin grows
    with the errors that are seen, so at least one query is always run alone.
    """

    def in_doubt(margin: float) -> list[int]:
        is_doubtful = (levels(outputs.double() - margin) != levels(outputs.double() + margin)).any(dim=1)
        return [row for row in is_doubtful.nonzero()[:, 0].tolist() if row not in alone]

    alone: dict[int, torch.Tensor] = {}
    margin = LEAST_MARGIN
    rows = in_doubt(margin) or [0]
    while rows:
        for row in rows:
            alone[row] = own = run_alone(row)
            error = (outputs[row, : own.shape[1]].cpu() - own[0].cpu()).abs().max().item()
            margin = max(margin, _MARGIN_PER_ERROR * error)
        rows = in_doubt(margin)
    return alone


def scaled_levels(weights: torch.Tensor) -> torch.Tensor:
    """What `quantized` makes of weights."""
    return (weights / 5 * 256).round()


@contextmanager
def without_tf32() -> Iterator[None]:
    """TF32 would put every query in doubt. torch's setting is for the whole process, so it is put back afterwards."""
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
