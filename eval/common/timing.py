"""How every benchmark here measures time and memory."""

import re
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TypeVar

import psutil

Result = TypeVar("Result")

_SAMPLE_SECONDS = 0.02


def clocked(work: Callable[[], Result]) -> tuple[float, Result]:
    """The wall-clock seconds that `work` takes, with all that it leaves a GPU to do, and what it returns."""
    _wait_for_gpu()
    start = time.perf_counter()
    result = work()
    _wait_for_gpu()
    return time.perf_counter() - start, result


def seconds(work: Callable[[], object]) -> float:
    """`clocked` without the result, which is freed after the clock is read."""
    return clocked(work)[0]


def repeated(work: Callable[[], object], least: int = 3, most: int = 51, budget: float = 0.25) -> list[float]:
    """The seconds of each of `least` to `most` runs: as many as fit in `budget` seconds."""
    times: list[float] = []
    while len(times) < least or (len(times) < most and sum(times) < budget):
        times.append(seconds(work))
    return times


def timed(work: Callable[[], object], scale: float = 1, warm: bool = True) -> dict[str, float]:
    """The `summary` of the `repeated` seconds times `scale`, after one untimed run if `warm`."""
    if warm:
        work()
    return summary([each * scale for each in repeated(work)])


def summary(values: Sequence[float]) -> dict[str, float]:
    """The median, the range and the count."""
    named = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: float(f"{value:.4g}") for name, value in named.items()} | {"runs": len(values)}


def cpu_seconds() -> float:
    """The processor time so far of this process and of its children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def peak_memory(processes: Callable[[], Iterable[psutil.Process]], is_done: Callable[[], bool]) -> int:
    """The largest sum of the processes' resident bytes that are not mapped files, sampled until `is_done()`."""
    peak = 0
    while not is_done():
        with suppress(OSError, psutil.NoSuchProcess):
            status = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in processes())
            peak = max(peak, 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status))))
        time.sleep(_SAMPLE_SECONDS)
    return peak


class Cost(NamedTuple):
    wall_seconds: float
    processor_seconds: float
    peak_bytes: int


def run_python(*arguments: object) -> tuple[Cost, str]:
    return run_program(sys.executable, *arguments)


def run_program(*command: object) -> tuple[Cost, str]:
    """What a new process costs from start to exit, and all that it prints. Exits if it fails."""
    cpu_start = cpu_seconds()
    with tempfile.TemporaryFile("w+") as messages:

        def run() -> tuple[int, int]:
            child = psutil.Popen(list(map(str, command)), stdout=messages, stderr=messages)
            return peak_memory(lambda: [child, *child.children()], lambda: child.poll() is not None), child.wait()

        wall, (peak, status) = clocked(run)
        messages.seek(0)
        output = messages.read()
    if status:
        sys.exit(output)
    return Cost(wall, cpu_seconds() - cpu_start, peak), output


def _wait_for_gpu() -> None:
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
