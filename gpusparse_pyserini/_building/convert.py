"""Turning whatever the user has into an index: a Lucene index, JSON vectors, CIFF or a sparse matrix."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from .._anserini.export import copy_lucene
from .._anserini.lucene_folder import is_lucene_index, lucene_source
from .._core.index import index_files
from .._core.index_writer import writing_index
from .._core.manifest import MANIFEST_NAME, Source, array_path, damaged, is_index
from .._core.vocabulary import Vocabulary
from .._formats.ciff import copy_ciff, is_ciff
from .._formats.text import input_path
from .._formats.vectors import read_vectors, vector_files
from .._util.atomic import real_path
from .._util.errors import GpuSparseError, InputError
from .._util.naming import public
from .documents import index_documents
from .matrix import convert_matrix


@public
def convert_index(
    source: str | os.PathLike[str] | Any,
    output: str | os.PathLike[str],
    *,
    scale: float | None = None,
    vocabulary: Iterable[str] | Mapping[str, int] | None = None,
    docids: Iterable[str] | None = None,
) -> None:
    """Write an index that `GpuImpactSearcher` can open, and from Lucene one that `GpuLuceneSearcher` can too.

    Args:
        source: The path of a Lucene index, a JsonVectorCollection file or folder, or a CIFF file, which
            are told apart by content and only read. Or a SciPy or torch sparse matrix, with a row for each document.
        output: A folder that is new, empty, or a converted index to replace.
        scale: For vectors or a matrix with fractional weights: store round(weight * scale).
        vocabulary: For a matrix: each column's token, or a mapping from token to column.
        docids: For a matrix: each row's id.
    """
    if not isinstance(source, str | os.PathLike):
        convert_matrix(source, Path(output), vocabulary, docids, scale)
    elif vocabulary is None and docids is None:
        _convert_path(input_path(source) if isinstance(source, str) else Path(source), Path(output), scale)
    else:
        raise InputError(f"{source} has its own vocabulary and docids. Give those only with a matrix.")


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
    return _near_miss(path) or InputError(
        f"{path} is not an index. Give the folder that holds Lucene's segments_N file, or a converted one. "
        "JSON vectors and CIFF files must first go through `python -m gpusparse_pyserini.convert`."
    )


def _near_miss(path: Path) -> GpuSparseError | None:
    """The error for an index that was copied in part, or for the folder above an index. Otherwise None."""
    if array_path(path, "term_starts").is_file():
        return damaged(path, f"{MANIFEST_NAME} is missing")
    for inner in sorted(path.glob("[!.]*")):
        with suppress(PermissionError):
            if is_index(inner) or is_lucene_index(inner):
                return InputError(f"{path} is not an index, but {inner} is. Give that folder.")
    return None


def _convert_path(source: Path, output: Path, scale: float | None) -> None:
    remedy = "Give the folder that holds Lucene's segments_N file, a file or folder of JSON vectors, or a CIFF file."
    if not source.exists():
        raise InputError(f"{source} does not exist. {remedy}")
    if is_index(source):
        raise InputError(f"{source} is converted already. Search it as it is.")
    if real_path(output).is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the source, which is never written to. Choose another folder.")

    if is_lucene_index(source) or is_ciff(source):
        if scale is not None:
            raise InputError(f"{source} has integer weights already. Leave out the scale.")
        origin = lucene_source(source) if source.is_dir() else Source("ciff", str(source.resolve()))
        with writing_index(output, origin) as writer:
            (copy_lucene if source.is_dir() else copy_ciff)(source, writer)
    elif error := _near_miss(source):
        raise error
    elif files := vector_files(source):
        vocabulary = Vocabulary()
        index_documents(
            read_vectors(files, vocabulary), vocabulary, scale, output, Source("vectors", str(source.resolve()))
        )
    else:
        raise InputError(f"{source} is not an index, and holds no JSON. {remedy}")
