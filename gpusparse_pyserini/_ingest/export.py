"""Writing an index in the formats that other engines read."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .._formats.ciff.writer import write_ciff
from .._formats.npz import write_npz
from .._formats.output import STANDARD_OUTPUT, open_output
from .._formats.vectors.writer import write_vectors
from .._index.index import Index
from .._index.sizes import STEP_SIZES, StepSizes
from .._util import public
from .._util.atomic import real_path
from .._util.errors import InputError
from .cache import load_index
from .recognition import refuse_part_of_an_index

_log = logging.getLogger(__name__)


@public
def export_index(
    index_dir: str | os.PathLike[str],
    *,
    vectors: str | os.PathLike[str] | None = None,
    ciff: str | os.PathLike[str] | None = None,
    npz: str | os.PathLike[str] | None = None,
) -> None:
    """Write an index's documents and weights. A file is compressed if its name ends in .gz, .bz2, .xz or .zst.

    The name - is standard output.

    Args:
        index_dir: A converted index, or a Lucene one.
        vectors: The file for a JsonVectorCollection, which Anserini indexes.
        ciff: The file for the Common Index File Format, which PISA and others read.
        npz: The file for a matrix of documents by terms, which `scipy.sparse.load_npz` reads. `numpy.load` gives its
            `docids` and `terms`.
    """
    export(Path(index_dir), vectors, ciff, npz)


def export(folder: Path, vectors: Any = None, ciff: Any = None, npz: Any = None, sizes: StepSizes = STEP_SIZES) -> None:
    wanted = {write_vectors: vectors, write_ciff: ciff, write_npz: npz}
    paths = {writer: STANDARD_OUTPUT if name == "-" else Path(name) for writer, name in wanted.items() if name}
    if not paths or len(set(map(real_path, paths.values()))) < len(paths):
        raise InputError("Give a file for the vectors, for CIFF or for the matrix, or a different one for each.")
    for path in paths.values():
        if real_path(path).is_relative_to(real_path(folder)):
            raise InputError(f"{path} is inside the index. Choose another place.")
        refuse_part_of_an_index(path)
    index = load_index(folder)
    _report_losses(index, folder)
    with ExitStack() as files:
        outputs = {writer: files.enter_context(open_output(path, [folder])) for writer, path in paths.items()}
        for writer, write in outputs.items():
            writer(index, write, sizes)
    _log.info(f"Wrote {index.num_live_docs:,} documents to {' and '.join(map(str, paths.values()))}.")


def _report_losses(index: Index, folder: Path) -> None:
    if others := list(index.fields)[1:]:
        _log.warning(f"An export has one field, so of {folder} it keeps `contents`, and not {', '.join(others)}.")
    if index.has_own_statistics and len(index.deleted):
        _log.warning(
            f"The statistics of {folder} count {len(index.deleted):,} deleted documents, as Lucene's do. "
            "The export's do not, so what depends on idf will differ."
        )
