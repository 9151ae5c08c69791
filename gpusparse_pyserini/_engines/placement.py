"""Choosing the engines for an index from the user's device options."""

import logging
from dataclasses import dataclass

from .._errors import InputError
from .._index.reader import Index
from .base import Engine
from .cpu import CpuEngine

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Placement:
    device: str | None = None
    gpu_memory: int | str | None = None
    shards: int | None = None
    ray_address: str | None = None


def open_engine(index: Index, placement: Placement) -> Engine:
    if placement.device is None:
        _log.warning("No GPU found, so the search runs on the CPU.")
    elif placement.device != "cpu":
        raise InputError(f"Unknown device {placement.device!r}. Give cpu.")
    return CpuEngine(index, range(index.num_docs))
