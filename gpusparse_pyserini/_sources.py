"""Turning whatever a path holds into an index."""

import os
from pathlib import Path

from ._errors import InputError
from ._index.manifest import is_index
from ._lucene.export import convert_lucene, is_lucene_index


def convert_index(source: str | os.PathLike[str], output: str | os.PathLike[str]) -> None:
    """Convert the Lucene impact index in `source` into the folder `output`.

    The source is only read. `output` may be new, empty, or a converted index to replace.
    """
    source, output = Path(source), Path(output)
    if is_index(source):
        raise InputError(f"{source} is converted already. Search it as it is.")
    if not is_lucene_index(source):
        raise not_an_index(source)
    if output.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{output} is inside the source, which is never written to. Choose another folder.")
    convert_lucene(source, output)


def not_an_index(path: Path) -> InputError:
    if not path.exists():
        return InputError(f"{path} does not exist. Give the folder of a Lucene index or a converted one.")
    return InputError(
        f"{path} is not an index. Give the folder that holds Lucene's segments_N file, or a converted one."
    )
