"""The manifest of an index, and the checksums in it. docs/index-format.md describes both."""

import json
import os
import shlex
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from .._util.errors import GpuSparseError, InputError
from .._util.threads import parallel_map
from .folder import MANIFEST_NAME, current

FORMAT = "gpusparse-pyserini"
VERSION = 3
_CHECKSUM_BLOCK_BYTES = 1 << 25


class Source(msgspec.Struct, frozen=True):
    """What an index was made from."""

    kind: str
    path: str | None = None
    fingerprint: str | None = None
    origin: str | None = None  # for an updated index: its `kind` before the first update


class Model(msgspec.Struct, frozen=True):
    """The model that encoded an index's documents, and how it was run."""

    name: str | None  # as `query_encoder` takes it, or None if it was given as an object
    fingerprint: str  # of its parameters
    max_length: int | None  # None for the default
    fp16: bool
    scale: float | None = None  # None for Pyserini's

    def check_is_same(self, fingerprint: str, index: object) -> None:
        """Raise an error unless a model with this fingerprint is the one that encoded `index`."""
        if fingerprint != self.fingerprint:
            raise InputError(
                f"This model does not have the parameters that encoded the documents of {index}: it is another, or "
                f"was saved again since. Give {self.name or 'that model'} as it was, or convert the collection again. "
                "To use this one anyway, add --allow-other-model, or in Python allow_other_model=True."
            )

    @property
    def advice(self) -> str:
        if self.name is None:
            return "Its documents were encoded by a SparseEncoder object. Give that model as the query encoder."
        flag = shlex.join(["--encoder", self.name])
        return f"Its documents were encoded by {self.name}: add {flag}, or in Python query_encoder={self.name!r}."


class Analysis(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """How texts were turned into terms. The stemmer and the stop words apply to English."""

    language: str | None = None  # None if the analysis is not known
    stemmer: Literal["porter", "krovetz"] | None = "porter"
    stopwords: tuple[str, ...] | None = None  # in place of Lucene's. An empty tuple keeps every word

    @property
    def analysis(self) -> "Analysis | None":
        """These fields without those of a subclass, or None if the analysis is not known."""
        known = Analysis(language=self.language, stemmer=self.stemmer, stopwords=self.stopwords)
        return known if self.language else None

    @property
    def description(self) -> str:
        """The language, and the choices that are not its default."""
        parts = [str(self.language)]
        if self.stemmer != "porter":
            parts.append(f"with the stemmer {self.stemmer}" if self.stemmer else "with no stemmer")
        if self.stopwords is not None:
            parts.append(
                f"with its own stop words ({len(self.stopwords):,})" if self.stopwords else "with no stop words"
            )
        return ", ".join(parts)


class Method(Analysis, frozen=True, omit_defaults=True):
    """How an index's weights were made, as far as that is known. An update weighs new documents in the same way."""

    scale: float | None = None
    model: Model | None = None

    @classmethod
    def of(cls, analysis: Analysis | None, scale: float | None = None, model: Model | None = None) -> "Method":
        return cls(scale, model, **msgspec.structs.asdict(analysis or Analysis()))


class ArrayEntry(msgspec.Struct, frozen=True):
    dtype: Literal["u1", "<u2", "<i4", "<i8"]
    length: int
    checksum: str

    @property
    def nbytes(self) -> int:
        return self.length * np.dtype(self.dtype).itemsize


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    format: str
    version: int
    source: Source
    arrays: dict[str, ArrayEntry]
    fields: list[str] = []  # from version 2 on
    method: Method | None = None  # from version 3 on


class _Header(msgspec.Struct):
    """The part of a manifest that every version has."""

    format: str
    version: int


def write_manifest(folder: Path, manifest: Manifest) -> None:
    fields = msgspec.to_builtins(manifest)
    encoded = msgspec.json.encode(fields | {"checksum": _checksum_of_fields(fields)})
    (folder / MANIFEST_NAME).write_bytes(msgspec.json.format(encoded) + b"\n")


def read_manifest(folder: Path) -> Manifest:
    encoded = current(folder / MANIFEST_NAME).read_bytes()
    try:
        header = msgspec.json.decode(encoded, type=_Header)
        if header.format != FORMAT or header.version < 1:
            raise damaged(folder, f"{MANIFEST_NAME} names an unknown format")
        if header.version > VERSION:
            raise InputError(
                f"{folder} has index format {header.version}, and this release reads up to {VERSION}. "
                "Upgrade gpusparse_pyserini, or convert the source again."
            )
        manifest, fields = msgspec.json.decode(encoded, type=Manifest), msgspec.json.decode(encoded)
        if "checksum" in fields and fields.pop("checksum") != _checksum_of_fields(fields):
            raise damaged(folder, f"{MANIFEST_NAME} does not match its checksum")
        return manifest
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise damaged(folder, f"{MANIFEST_NAME} is not valid ({error})") from error


def _checksum_of_fields(fields: dict) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def damaged(folder: Path, problem: str) -> GpuSparseError:
    return GpuSparseError(f"The index in {folder} is damaged: {problem}. Delete it and convert it again.")


def map_array(path: Path, dtype: str) -> np.ndarray:
    """A file's values, mapped and read-only. Unlike NumPy's mapping, Arrow's keeps no descriptor open."""
    with pa.memory_map(os.fsencode(path.absolute())) as file:
        return np.frombuffer(file.read_buffer(), np.uint8).view(dtype)


def checksum(array: np.ndarray, block_bytes: int = _CHECKSUM_BLOCK_BYTES) -> str:
    """The checksum of docs/index-format.md: a hash of the hashes of blocks, so that all cores can share the work."""
    data = array.view(np.uint8)
    blocks = [data[at : at + block_bytes].data for at in range(0, len(data), block_bytes)]
    return xxhash.xxh3_64_hexdigest(b"".join(parallel_map(xxhash.xxh3_64_digest, blocks)))
