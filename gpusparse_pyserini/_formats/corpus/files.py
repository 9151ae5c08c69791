"""The files under a path, which may be a file, a folder or a tar archive, and the kind of each."""

import io
import json
import os
import re
import tarfile
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path, PurePosixPath

from ..._util.errors import InputError, brief_reason
from ..json_objects import starts_json
from ..text import PARQUET_START, open_any, unpacked

_ARROW_START = re.compile(rb"\xff\xff\xff\xff|ARROW1\0")
_TAR_START = re.compile(rb".{257}ustar(\x0000|  \0)", re.DOTALL)
TREC_START = re.compile(r"\s*<DOC[\s>]", re.IGNORECASE)
_HEAD_BYTES = 1 << 20


class Kind(Enum):
    ARROW = auto()
    JSON = auto()
    PARQUET = auto()
    TREC = auto()
    OTHER = auto()  # a table, prose, or no text at all


@dataclass(frozen=True)
class InputFile:
    name: str  # for messages
    relative: PurePosixPath  # below the path that the user gave; empty if that path is this file
    size: int
    stream: io.BufferedReader  # unpacked, and open until the next file is asked for
    path: Path | None  # None for a member of an archive

    @cached_property
    def head(self) -> str:
        """The first megabyte, decoded. This peeks at the stream, so use it before reading from the stream."""
        start = self.stream.peek(_HEAD_BYTES)
        return start.decode(json.detect_encoding(start), "replace")

    @cached_property
    def kind(self) -> Kind:
        if PARQUET_START.match(start := self.stream.peek(8)):
            return Kind.PARQUET
        if _ARROW_START.match(start):
            return Kind.ARROW
        if TREC_START.match(self.head):
            return Kind.TREC
        return Kind.JSON if starts_json(enumerate(_lines_outside_quotes(self.head))) else Kind.OTHER

    def has_key(self, key: str, value: str = "") -> bool:
        """Whether the file is JSON whose `head` has a key and a value that match these regular expressions."""
        return self.kind == Kind.JSON and bool(re.search(rf'"(?<!\\")({key})"\s*:\s*{value}', self.head))


def files_under(path: Path, is_wanted: Callable[[PurePosixPath], bool] = lambda _: True) -> Generator[InputFile]:
    """Open each file in turn, without the hidden ones: a folder's in order of name, an archive's in its own order."""
    for each in _paths(path):
        relative = PurePosixPath(each.relative_to(path))
        with open_any(each) as stream:
            if not _TAR_START.match(stream.peek(512)):
                if is_wanted(relative):
                    yield InputFile(str(each), relative, each.stat().st_size, stream, each)
            elif each.is_file():
                yield from _members(each, relative, stream, is_wanted)
            else:  # choosing its files takes a pass of its own
                raise InputError(f"{each} is a tar archive, which cannot be read from a pipe. Give its file.")


def _lines_outside_quotes(text: str) -> Iterator[str]:
    """The lines up to the first that leaves a quote open. Later ones could be a table's cell that holds JSON."""
    for line in re.finditer(r"\S.*", text):
        yield line[0]
        if line[0].count('"') % 2:
            return


def _paths(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir(), key=os.fsencode):
        if not entry.name.startswith("."):
            yield from _paths(entry)


def _members(
    path: Path, relative: PurePosixPath, stream: io.BufferedReader, is_wanted: Callable[[PurePosixPath], bool]
) -> Iterator[InputFile]:
    """Open each file of a tar archive in turn. Nothing is written to the disk, so a member's name cannot do harm."""
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16, tarinfo=_CheckedInfo) as archive:
            for member in archive:
                inner = PurePosixPath(member.name.lstrip("/"))
                is_hidden = any(part.startswith(".") for part in inner.parts)
                if member.isfile() and not is_hidden and is_wanted(relative / inner):
                    with unpacked(f"{path}/{inner}", archive.extractfile(member)) as content:
                        yield InputFile(f"{path}/{inner}", relative / inner, member.size, content, None)
    except tarfile.TarError as error:
        raise InputError(
            f"{path}: the tar archive is damaged or cut short ({brief_reason(error)}). Fetch it again."
        ) from error


class _CheckedInfo(tarfile.TarInfo):
    """`tarfile` takes a missing or damaged header for the archive's end, which would lose the files after it."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> "_CheckedInfo":
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from error
