"""Telling whether a path is an index or part of one, and explaining why it is not."""

import os
from contextlib import suppress
from pathlib import Path

from .._anserini.lucene_folder import is_lucene_index
from .._core.index import index_files
from .._core.manifest import MANIFEST_NAME, array_path, damaged, is_index
from .._util.errors import GpuSparseError, InputError


def is_part_of_an_index(path: Path) -> bool:
    if not os.path.isfile(path):  # noqa: PTH113 - which raises no error, whatever is wrong with the path
        return False
    if is_index(path.parent):
        return path in index_files(path.parent)
    return path.name.startswith(("_", "segments_")) and is_lucene_index(path.parent)


def not_an_index(path: Path) -> GpuSparseError:
    """The error that best explains why `path` cannot be searched."""
    if not path.exists():
        return InputError(f"{path} does not exist. Give the folder of a Lucene index or a converted one.")
    return near_miss(path) or InputError(
        f"{path} is not an index. Give the folder that holds Lucene's segments_N file, or a converted one. "
        "Texts, JSON vectors and CIFF files must first go through `python -m gpusparse_pyserini.convert`."
    )


def near_miss(path: Path) -> GpuSparseError | None:
    """The error for an index that was copied in part, or for the folder above an index. Otherwise None."""
    if array_path(path, "term_starts").is_file():
        return damaged(path, f"{MANIFEST_NAME} is missing")
    for inner in sorted(path.glob("[!.]*")):
        with suppress(PermissionError):
            if is_index(inner) or is_lucene_index(inner):
                return InputError(f"{path} is not an index, but {inner} is. Give that folder.")
    return None
