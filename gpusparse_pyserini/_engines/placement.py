"""The options that say where an index is searched."""

import re
from dataclasses import dataclass

from .._util.arguments import Positive, checked
from .._util.devices import DEVICE_NAMES
from .._util.errors import InputError

_SIZE = re.compile(r"(\d+\.?\d*) *([KMGT]?)(?:i?B)?", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Placement:
    """The searcher's `device`, `gpu_memory`, `shards` and `ray_address`, checked."""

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
    def is_left_to_us(self) -> bool:
        """Whether none of the options asks for a GPU, a CPU or a cluster."""
        return self.device is None and self.gpu_memory is None and self.ray_address is None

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
