"""The GPUs on which torch can run a model."""

from typing import Any

import torch

from .._util.devices import UnusableGpu, driver_version, named_gpus
from .._util.errors import brief_reason


def torch_gpus(device: Any) -> list[torch.device]:
    """The GPUs that `device` names. Raises UnusableGpu if the driver or torch cannot use them."""
    gpus = [torch.device("cuda", number) for number in named_gpus(device)]
    if gpus and not torch.cuda.is_available():
        raise _unseen_by_torch()
    try:
        for gpu in gpus:
            torch.zeros(1, device=gpu)  # a GPU may be listed, yet busy or unknown to torch
    except (RuntimeError, AssertionError) as error:
        raise UnusableGpu(f"torch cannot start CUDA: {brief_reason(error)}.") from error
    return gpus


def _unseen_by_torch() -> UnusableGpu:
    if torch.version.cuda is None:
        return UnusableGpu(f"torch {torch.__version__} is built without CUDA. Install a CUDA build of it.")
    major, minor = driver_version()
    if major >= int(torch.version.cuda.partition(".")[0]):
        return UnusableGpu(f"torch {torch.__version__} cannot start CUDA. Call `torch.cuda.init()` to see why.")
    return UnusableGpu(
        f"NVIDIA's driver is too old: it supports CUDA {major}.{minor}, and torch {torch.__version__} is built for "
        f"{torch.version.cuda}. Update the driver, or install a torch for CUDA {major}."
    )
