"""The info command."""

import argparse
from pathlib import Path

from .._building.cache import load_index
from .._core.index import Index
from .._engines.gpu.memory import gpu_bytes_needed


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="python -m gpusparse_pyserini.info",
        description="Check an index, and print its counts, its source and the GPU memory that it needs.",
    )
    parser.add_argument("index", type=Path, metavar="INDEX", help="a converted index, or a Lucene one to convert once")
    facts = _describe(load_index(parser.parse_args(argv).index))
    width = max(map(len, facts))
    for name, value in facts.items():
        print(f"{name:{width}}  {value}")


def _describe(index: Index) -> dict[str, str]:
    return {
        "Index": str(index.path),
        "Source": index.source.kind + (f", {index.source.path}" if index.source.path else ""),
        "Documents": f"{index.num_live_docs:,}",
        "Deleted documents": f"{len(index.deleted):,}",
        "Terms": f"{len(index.terms):,}",
        "Postings": f"{len(index.docs):,}",
        "Largest weight": f"{index.weights.max(initial=0):,}",
        "Size on disk": _size(sum(file.stat().st_size for file in index.path.iterdir())),
        "GPU memory needed": _size(gpu_bytes_needed(index)),
    }


def _size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:.1f} {unit} ({count:,} bytes)"
    return f"{count:,} bytes"
