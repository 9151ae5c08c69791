"""Choosing this machine's engines from the user's device options. torch is imported only for a GPU."""

import logging
from typing import TYPE_CHECKING

from .._core.index import Index
from .._util.devices import NoGpu, UnusableGpu, named_gpus
from .._util.errors import GpuSparseError
from .._util.ranges import split_range
from .._util.threads import side_by_side
from .base import Engine
from .cpu import CpuEngine
from .gpu.memory import gpu_bytes_needed
from .groups import SplitDocuments, SplitQueries
from .placement import Placement

if TYPE_CHECKING:
    import torch
_log = logging.getLogger(__name__)


def open_local_engine(index: Index, docs: range, placement: Placement) -> Engine:
    if gpus := _usable_gpus(placement):
        return open_gpu_engine(index, docs, gpus, placement)
    engines = [CpuEngine(index, part) for part in split_range(docs, placement.shards or 1)]
    return engines[0] if len(engines) == 1 else SplitDocuments(engines)


def open_gpu_engine(index: Index, docs: range, gpus: list["torch.device"], placement: Placement) -> Engine:
    """Copy the index to each GPU if it fits there, and otherwise give each its share of the shards."""
    from .gpu.engine import GpuEngine, share_memory

    budget = placement.budget
    if len(gpus) == 1:
        return GpuEngine(index, docs, gpus[0], budget, placement.shards or 1)
    if placement.shards is None and gpu_bytes_needed(index) <= min(share_memory(gpu, budget)[0] for gpu in gpus):
        return SplitQueries(side_by_side(lambda gpu: GpuEngine(index, docs, gpu, budget), gpus))
    shards = split_range(docs, placement.shards or len(gpus))
    shares = [shards[share.start : share.stop] for share in split_range(range(len(shards)), len(gpus))]

    def open_share(number: int) -> Engine:
        share = shares[number]
        return GpuEngine(index, range(share[0].start, share[-1].stop), gpus[number], budget, len(share))

    return SplitDocuments(side_by_side(open_share, range(len(shares))))


def _usable_gpus(placement: Placement) -> list["torch.device"]:
    """The GPUs to search on. If they cannot be used, that is an error only where the user asked for them."""
    try:
        if gpus := named_gpus(placement.device):
            from .gpu.toolchain import start_triton

            start_triton()
    except UnusableGpu as error:
        if placement.device is not None:
            raise GpuSparseError(
                f"The device {placement.device_names} was asked for, but {error} Or use the device cpu."
            ) from error
        _log.warning(
            "No GPU found, so the search runs on the CPU."
            if isinstance(error, NoGpu)
            else f"The search runs on the CPU, since {error}"
        )
        return []
    return gpus
