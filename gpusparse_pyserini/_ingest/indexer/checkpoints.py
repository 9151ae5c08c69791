"""Encoded batches, kept on disk until the index is whole, so that no kill loses them.

`.NAME.encoding/KEY/` has a file for each batch of one chunk of a corpus. KEY is a hash of the chunk's texts and of the
model's settings, so work is found again only where it would give the same weights.
"""

import shutil
import uuid
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import xxhash

from ..._util.atomic import hidden_paths, write_errors
from ..._util.matrices import Csr

_ENDING = "encoding"


class Encoded(NamedTuple):
    rows: np.ndarray  # places in the chunk
    weights: Csr  # a row for each


class Checkpoint:
    """That of one chunk."""

    def __init__(self, output: Path, settings: str, texts: list[str]) -> None:
        key = xxhash.xxh3_128_hexdigest(msgspec.msgpack.encode([settings, texts]))
        self._output, self._folders = output, [folder / key for folder in hidden_paths(output, _ENDING)]

    def save(self, batch: Encoded) -> None:
        path = self._folders[0] / uuid.uuid4().hex
        # Another conversion to the same name removes the folder when it ends.
        with write_errors(self._output), suppress(FileNotFoundError):
            path.parent.parent.mkdir(0o700, exist_ok=True)  # the weights tell much of the texts
            path.parent.mkdir(0o700, exist_ok=True)
            with path.open("wb") as file:
                np.savez(file, batch.rows, *batch.weights)
            path.rename(path.with_suffix(".npz"))

    def saved(self) -> Iterator[Encoded]:
        """The batches that pass their checksums."""
        for path in sorted(path for folder in self._folders for path in folder.glob("*.npz")):
            with suppress(OSError, EOFError, ValueError, zipfile.BadZipFile), np.load(path) as arrays:
                rows, starts, columns, values, width = arrays.values()
                yield Encoded(rows, Csr(starts, columns, values, int(width)))


def remove_checkpoints(output: Path) -> None:
    for folder in hidden_paths(output, _ENDING):
        shutil.rmtree(folder, ignore_errors=True)
