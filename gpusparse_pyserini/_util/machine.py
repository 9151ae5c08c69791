"""The cores and memory that this process may use, within the limits of its container or batch job."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from pathlib import Path

import numpy as np

from .arrays import ceil_div
from .errors import GpuSparseError

_ROOT = "/"  # of the file system that has /proc and /sys


def cache_folder() -> Path:
    """Where converted Lucene indexes and compiled kernels are kept."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GPUSPARSE_CACHE") or caches / "gpusparse_pyserini")


def core_count(root: str = _ROOT) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *_core_quotas(root)])


def memory_bytes(root: str = _ROOT) -> int:
    limits = [_numbers(group, "memory.max", "memory.limit_in_bytes") for group in _groups(root, "memory")]
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *chain.from_iterable(limits)])


@cache
def _core_quotas(root: str) -> list[int]:
    """Each group's share of processor time, in whole cores. A group with no quota has `max` or -1 in its place."""
    limits = [_numbers(group, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us") for group in _groups(root, "cpu")]
    return [ceil_div(*quota_and_period) for quota_and_period in limits if len(quota_and_period) == 2]


def _groups(root: str, controller: str) -> Iterator[Path]:
    """The folders of this process's control groups, of version 1 or 2, and of all groups above them."""
    with suppress(OSError):
        for line in Path(root, "proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(name.lstrip("/"))
                yield from (Path(root, "sys/fs/cgroup", controllers, each) for each in [group, *group.parents])


def _numbers(group: Path, *names: str) -> list[int]:
    """The positive numbers in those of a group's files that exist."""
    words: list[str] = []
    for name in names:
        with suppress(OSError):
            words += (group / name).read_text().split()
    return [int(word) for word in words if word.isdigit() and int(word)]


def large_bytes(count: int, purpose: str) -> np.ndarray:
    """A uint8 [count] array in memory, or in a mapped temporary file if it would take more than half of memory.

    `purpose` starts the error for a full disk, as in "Streaming the index".
    """
    if count <= memory_bytes() // 2:
        return np.empty(count, np.uint8)
    with tempfile.TemporaryFile() as file:
        try:
            os.posix_fallocate(file.fileno(), 0, count)  # a full disk would otherwise show as SIGBUS
        except OSError as error:
            raise GpuSparseError(
                f"{purpose} needs {count:,} bytes in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with that much space."
            ) from error
        return np.memmap(file, np.uint8, "r+")
