"""What the benchmarks share: their flags, collections, engine, comparison and results file."""

import argparse
import compileall
import json
import platform
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

import numpy as np
import torch

import gpusparse_pyserini
from eval.synthetic.vectors import MS_MARCO_DOCS
from gpusparse_pyserini import SearchArrays
from gpusparse_pyserini._engines.placement import Placement
from gpusparse_pyserini._index.folder import is_index
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._query.batch import QueryBatch, Vector
from gpusparse_pyserini._search.impact_model import ImpactModel
from gpusparse_pyserini._search.opening import map_index
from gpusparse_pyserini._search.options import SearchOptions
from gpusparse_pyserini._search.pipeline import Pipeline
from gpusparse_pyserini._util.machine import core_count

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"  # on the CPU, a GPU benchmark only shows that it runs


def arguments(description: str | None) -> argparse.ArgumentParser:
    parser = arguments_without_topics(description)
    parser.add_argument("--topics-dir", type=Path, required=True, help="holds Anserini's encoded topics files")
    return parser


def arguments_without_topics(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--work-dir", type=Path, required=True, help="keeps the synthetic indexes")
    parser.add_argument("--docs", type=int, default=MS_MARCO_DOCS, help="of the full-size collections")
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    return parser


def compile_package() -> None:
    """Write the package's bytecode, as pip does. Under PYTHONDONTWRITEBYTECODE each command would compile it anew."""
    compileall.compile_dir(gpusparse_pyserini.__path__[0], quiet=2)


def collection(args: argparse.Namespace, size: int, kind: str = "independent") -> Path:
    return collections(args, [(kind, size)])[0]


def collections(args: argparse.Namespace, wanted: Sequence[tuple[str, int]]) -> list[Path]:
    """The folder of each (kind, size). Missing ones are written side by side, since each leaves many cores idle."""
    folders = [args.work_dir / f"{kind}-{size}" for kind, size in wanted]
    command = [sys.executable, "-m", "eval.synthetic.vectors", "--topics-dir", args.topics_dir]
    writers = [
        subprocess.Popen([*command, "--kind", kind, "--docs", str(size), "--output", folder])
        for folder, (kind, size) in zip(folders, wanted, strict=True)
        if not is_index(folder)
    ]
    statuses = [writer.wait() for writer in writers]
    if any(statuses):
        raise SystemExit("A synthetic collection could not be written.")
    return folders


@contextmanager
def opened(folder: Path) -> Iterator[Pipeline]:
    """A pipeline with the engine that a searcher gets by default."""
    with closing(map_index(folder).open(Placement())) as pipeline:
        yield pipeline


def batch_of(queries: Sequence[Vector], index: Index) -> QueryBatch:
    return ImpactModel(index).weigh(queries, SearchOptions(min_idf=0))


def agree(ours: SearchArrays, theirs: SearchArrays) -> bool:
    names = ("offsets", "lucene_docids", "scores")
    return all(np.array_equal(getattr(ours, name), getattr(theirs, name)) for name in names)


class Results:
    """Rows that are printed and saved as they come, so that an interrupted run keeps them."""

    def __init__(self, path: Path) -> None:
        self._path, self._rows = path, []
        self._machine = {
            "gpu": torch.cuda.get_device_name() if DEVICE == "cuda" else None,
            "cores": core_count(),
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "triton", "numpy")},
        }

    def add(self, **row: object) -> None:
        print(*(value["median"] if isinstance(value, dict) else value for value in row.values()), flush=True)
        self.save(**row)

    def save(self, **row: object) -> None:
        """`add`, without printing."""
        self._rows.append(json.dumps(row))
        self._path.write_text(
            f'{{"machine": {json.dumps(self._machine)}, "rows": [\n' + ",\n".join(self._rows) + "\n]}\n"
        )
