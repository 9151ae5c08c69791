"""The manifest of an index, and the checksums in it. docs/index-format.md describes both."""

import json
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from .._util.errors import GpuSparseError, InputError
from .._util.threads import parallel_map
from .fields import CONTENTS
from .folder import MANIFEST_NAME, current

FORMAT = "gpusparse-pyserini"
VERSION = 4
_CHECKSUM_BLOCK_BYTES = 1 << 25

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
Decoded = TypeVar("Decoded")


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


class Traits(msgspec.Struct, frozen=True):
    """What kind of index it is. That outlasts the documents that showed it."""

    fields: tuple[str, ...] = (CONTENTS,)  # the others are sorted
    has_lengths: bool = False  # whether it has the norms that BM25 and query likelihood need
    holds_text: bool = False  # whether the weights are known to count words
    has_store: bool = False

    def __or__(self, other: "Traits") -> "Traits":
        """Those of an index with the documents of both."""
        fields = (CONTENTS, *sorted({*self.fields, *other.fields} - {CONTENTS}))
        flags = zip(msgspec.structs.astuple(self)[1:], msgspec.structs.astuple(other)[1:], strict=True)
        return Traits(fields, *map(any, flags))


class FieldEntry(msgspec.Struct, frozen=True):
    name: str
    term_count: Count
    doc_count: Count  # the documents that have a term in this field
    token_count: Count


class ArrayEntry(msgspec.Struct, frozen=True, array_like=True):
    """Where an array lies in a segment's file."""

    dtype: Literal["u1", "<u2", "<u4", "<i4", "<i8"]
    length: Count  # in values
    offset: Count
    size: Count  # in bytes, as it is stored


class SegmentEntry(msgspec.Struct, frozen=True):
    checksum: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{16}\Z")]  # of its file, which is named after it
    size: Count  # of its file, in bytes
    doc_count: Count
    posting_count: Count
    largest_weight: Count
    has_own_statistics: bool  # whether they are its source's, and do not follow from its postings
    fields: tuple[FieldEntry, ...]
    arrays: dict[str, ArrayEntry]  # empty for a segment that has no file


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    source: Source
    method: Method
    traits: Traits
    segments: tuple[SegmentEntry, ...]


class Commit(NamedTuple):
    """A manifest as it is on disk."""

    name: str  # the same for equal manifests, and else different
    version: int
    encoded: bytes

    def decoded(self, kind: type[Decoded], folder: Path) -> Decoded:
        with _decoding(folder):
            return msgspec.json.decode(self.encoded, type=kind)


class _Header(msgspec.Struct):
    """The part of a manifest that every version has."""

    format: str
    version: int


def write_manifest(folder: Path, manifest: Manifest) -> None:
    fields = msgspec.to_builtins(manifest)
    encoded = msgspec.json.encode(fields | {"checksum": _checksum_of_fields(fields)})
    (folder / MANIFEST_NAME).write_bytes(msgspec.json.format(encoded, indent=0) + b"\n")


def read_commit(folder: Path) -> Commit:
    encoded = current(folder / MANIFEST_NAME).read_bytes()
    with _decoding(folder):
        header = msgspec.json.decode(encoded, type=_Header)
        if header.format != FORMAT or header.version < 1:
            raise damaged(folder, f"{MANIFEST_NAME} names an unknown format")
        if header.version > VERSION:
            raise InputError(
                f"{folder} has index format {header.version}, and this release reads up to {VERSION}. "
                "Upgrade gpusparse_pyserini, or convert the source again."
            )
        fields = msgspec.json.decode(encoded)
        recorded, name = fields.pop("checksum", None), _checksum_of_fields(fields)
        if recorded != name and (recorded is not None or header.version == VERSION):  # release 0.1.0 wrote none
            raise damaged(folder, f"{MANIFEST_NAME} does not match its checksum")
        return Commit(name, header.version, encoded)


@contextmanager
def _decoding(folder: Path) -> Iterator[None]:
    try:
        yield
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise damaged(folder, f"{MANIFEST_NAME} is not valid ({error})") from error


def _checksum_of_fields(fields: dict) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def damaged(folder: Path | None, problem: str = "its arrays do not fit together") -> GpuSparseError:
    return GpuSparseError(
        f"The index in {folder or 'memory'} is damaged: {problem}. Restore a copy, or delete it and convert it again."
    )


def map_file(path: Path, size: int) -> np.ndarray:
    """The bytes of one of an index's files, which must have this size."""
    if not (found := current(path)).is_file():
        raise damaged(path.parent, f"{path.name} is missing")
    if len(data := map_bytes(found)) != size:
        raise damaged(path.parent, f"{path.name} has {len(data):,} bytes instead of {size:,}")
    return data


def check_file(path: Path, data: np.ndarray, expected: str) -> None:
    if checksum(data) != expected:
        raise damaged(path.parent, f"{path.name} does not match its checksum")


def map_bytes(path: Path) -> np.ndarray:
    """A file's bytes, mapped and read-only. Unlike NumPy's mapping, Arrow's keeps no descriptor open."""
    with pa.memory_map(os.fsencode(path.absolute())) as file:
        return np.frombuffer(file.read_buffer(), np.uint8)


def checksum(array: np.ndarray, block_bytes: int = _CHECKSUM_BLOCK_BYTES) -> str:
    """The checksum of docs/index-format.md: a hash of the hashes of blocks, so that all cores can share the work."""
    data = array.view(np.uint8)
    blocks = [data[at : at + block_bytes].data for at in range(0, len(data), block_bytes)]
    return xxhash.xxh3_64_hexdigest(b"".join(parallel_map(xxhash.xxh3_64_digest, blocks)))
