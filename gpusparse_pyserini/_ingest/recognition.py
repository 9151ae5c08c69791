"""Telling whether a path is an index or part of one, and explaining why a path is no index."""

from contextlib import suppress
from pathlib import Path

from .._index.folder import MANIFEST_NAME, has_arrays, is_index, own_files
from .._index.manifest import damaged
from .._java.lucene_folder import is_lucene_index
from .._util.atomic import real_path
from .._util.errors import GpuSparseError, InputError


def refuse_part_of_an_index(output: Path) -> None:
    """Raise an error if writing a file would damage an index, ours or Lucene's."""
    path = real_path(output)
    with suppress(OSError):  # writing will report it
        if path.name.startswith(("_", "segments")) and is_lucene_index(path.parent):
            is_part = path.exists() or path.name.startswith("segments")
        else:
            is_part = is_index(path.parent) and path.name in (own_files(path.parent) or [path.name])
        if is_part:
            raise InputError(f"{output} is part of an index, and will not be replaced. Give the output another name.")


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
    if has_arrays(path):
        return damaged(path, f"{MANIFEST_NAME} is missing")
    for inner in sorted(path.glob("[!.]*")):
        with suppress(PermissionError):
            if is_index(inner) or is_lucene_index(inner):
                return InputError(f"{path} is not an index, but {inner} is. Give that folder.")
    return None
