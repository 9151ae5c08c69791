"""What the benchmarks in this folder share."""

import argparse
import json
import platform
import statistics
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import torch

from gpusparse_pyserini._core.manifest import is_index
from gpusparse_pyserini._util.threads import core_count

sys.path.insert(0, str(Path(__file__).parents[1] / "eval"))
import synthetic  # noqa: E402

__all__ = ["synthetic"]

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # the CPU serves only to try a benchmark out


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--topics-dir", type=Path, required=True, help="holds Anserini's encoded topics files")
    parser.add_argument("--work-dir", type=Path, required=True, help="keeps the synthetic indexes")
    parser.add_argument("--docs", type=int, default=synthetic.MS_MARCO_DOCS, help="of the full-size collections")
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    return parser


def collection(args: argparse.Namespace, size: int, kind: str = "independent") -> Path:
    folder = args.work_dir / f"{kind}-{size}"
    if not is_index(folder):
        synthetic.write_collection(folder, args.topics_dir, size, kind)
    return folder


def seconds(work: Callable[[], object]) -> float:
    wait = torch.cuda.synchronize if DEVICE == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    _result = work()  # freed only after the clock is read
    wait()
    return time.perf_counter() - start


def timed(work: Callable[[], object], scale: float = 1, warm: bool = True) -> dict[str, float]:
    """Seconds times `scale`, over 3 to 51 runs: as many as fit in a quarter of a second."""
    if warm:
        work()
    times: list[float] = []
    while len(times) < 3 or (len(times) < 51 and sum(times) < 0.25):
        times.append(seconds(work))
    return summary([each * scale for each in times])


def summary(values: list[float]) -> dict[str, float]:
    named = {"median": statistics.median(values), "min": min(values), "max": max(values)}
    return {name: float(f"{value:.4g}") for name, value in named.items()} | {"runs": len(values)}


class Results:
    """Rows that are printed and saved as they come, so that an interrupted run keeps them."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, []
        self._machine = {
            "gpu": torch.cuda.get_device_name() if DEVICE == "cuda" else None,
            "cores": core_count(),
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "triton", "numba", "numpy")},
        }

    def add(self, **row: object) -> None:
        print(*(value["median"] if isinstance(value, dict) else value for value in row.values()), flush=True)
        self._rows.append(json.dumps(row))
        self._path.write_text(
            f'{{"machine": {json.dumps(self._machine)}, "rows": [\n' + ",\n".join(self._rows) + "\n]}\n"
        )
