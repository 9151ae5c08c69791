"""Choosing this machine's engines from the user's device options. torch is imported only for a GPU."""

import logging
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._core.index import Index
from .._util.arguments import Positive, checked
from .._util.devices import DEVICE_NAMES, NoGpu, UnusableGpu, named_gpus
from .._util.errors import GpuSparseError, InputError
from .._util.ranges import split_range
from .._util.threads import side_by_side
from .base import Engine
from .cpu import CpuEngine
from .gpu.memory import gpu_bytes_needed
from .groups import SplitDocuments, SplitQueries

if TYPE_CHECKING:
    import torch
_log = logging.getLogger(__name__)
_SIZE = re.compile(r"(\d+\.?\d*) *([KMGT]?)(?:i?B)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Placement:
    """The searcher's keywords of the same names."""

    device: str | None = None
    gpu_memory: int | str | None = None
    shards: int | None = None
    ray_address: str | None = None

    def __post_init__(self) -> None:
        if self.device is not None and not DEVICE_NAMES.fullmatch(self.device_names):
            raise InputError(f"Unknown device {self.device!r}. Give cpu, cuda, cuda:1, cuda:0,cuda:1 or all.")
        if self.shards is not None:
            checked("shards", self.shards, Positive)
        if self.gpu_memory is not None:
            parse_size(self.gpu_memory)

    @property
    def budget(self) -> int | None:
        return None if self.gpu_memory is None else parse_size(self.gpu_memory)

    @property
    def device_names(self) -> str:
        return str(self.device).replace(" ", "")  # a torch.device will do too


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as 8G or 512MiB. Units are powers of 1024."""
    match = _SIZE.fullmatch(str(size).strip())
    count = int(float(match[1]) * 1024 ** " KMGT".index(match[2].upper() or " ")) if match else 0
    if not count:
        raise InputError(f"{size!r} is not an amount of GPU memory. Give one such as 8G or 512M.")
    return count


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
