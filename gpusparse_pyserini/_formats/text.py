"""Opening a user's file, which may be compressed and in any Unicode encoding, and reading its lines."""

import io
import json
import os
import re
from array import array
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from xopen import xopen
from zlib_ng import gzip_ng

from .._util.errors import InputError

MAX_LINE_CHARACTERS = 64 << 20
_BUFFER_BYTES = 1 << 20
_GZIP_START = b"\x1f\x8b"
_HEAD_LINES, _HEAD_CHARACTERS = 100, 1 << 22
_LINE = re.compile(r".*\n|.+")
PARQUET_START = re.compile(rb"PAR1(?![\t-\r -~])")
_UNSUPPORTED = {
    PARQUET_START: "a Parquet file, which is read only as a corpus of texts",
    re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"): "a spreadsheet's own file or a zip archive",
}

Name = Path | str  # of a file, for messages
Lines = Iterator[tuple[int, str]]  # each line's number and text
Head = list[tuple[int, str]]  # the first of some Lines


class TextLimits(NamedTuple):
    """The most in one line, in the lines of one record, or in a stretch of blank lines."""

    characters: int = MAX_LINE_CHARACTERS
    lines: int = 1 << 22
    json_characters: int = 1 << 18  # that gather before an unfinished JSON object is parsed again

    def __str__(self) -> str:
        return f"{self.characters:,} characters or {self.lines:,} lines"


TEXT_LIMITS = TextLimits()


@dataclass
class Progress:
    """The share of a file's bytes that have been read, buffered ones included. For a pipe, the share is always 1."""

    share: float = 1


@contextmanager
def open_binary(path: Path, progress: Progress | None = None) -> Iterator[io.BufferedReader]:
    """Open a file of text or CIFF as `open_any` does, and refuse Parquet, spreadsheets and zip archives."""
    with open_any(path, progress) as file:
        refuse_unsupported(path, file)
        yield file


@contextmanager
def open_any(path: Path, progress: Progress | None = None) -> Iterator[io.BufferedReader]:
    """Open a file, and unpack it if its content is gzip, bz2, xz or zstd. A failed read raises an InputError."""
    with ExitStack() as stack:
        with _reading(path):
            # From a descriptor, since xopen would trust a name's ending over the content.
            packed = stack.enter_context(path.open("rb"))
            nameless = stack.enter_context(os.fdopen(packed.fileno(), "rb", closefd=False))
        yield stack.enter_context(unpacked(path, nameless, progress if packed.seekable() else None))


@contextmanager
def unpacked(name: Name, packed: Any, progress: Progress | None = None) -> Iterator[io.BufferedReader]:
    """Unpack an open file if it is compressed. The result's `peek` gives the first megabyte."""
    with ExitStack() as stack:
        with _reading(name):
            # Only topics have a `progress`. Encoded ones repeat, which zlib-ng unpacks in a third of the time.
            is_gzipped_topics = progress and packed.peek(2).startswith(_GZIP_START)
            file = stack.enter_context(gzip_ng.open(packed) if is_gzipped_topics else xopen(packed, "rb", threads=0))
        yield io.BufferedReader(_CheckedReader(name, file, packed, progress), _BUFFER_BYTES)


def refuse_unsupported(name: Name, file: io.BufferedReader) -> None:
    for start, kind in _UNSUPPORTED.items():
        if start.match(file.peek(8)):
            raise InputError(f"{name} is {kind}. Save its content as text: JSONL, TSV or CSV.")


def input_path(name: str) -> Path:
    """The path that a user names for input. A dash is standard input, unless a file has that name."""
    return Path("/dev/stdin" if name == "-" and not Path(name).exists() else name)


def read_head(path: Path) -> bytes:
    """The first kilobyte of a file's unpacked content."""
    with open_any(path) as file:
        return file.read(1024)


def read_lines(path: Path, progress: Progress | None = None) -> Lines:
    """Yield (line number, line without its newline) for each line that is not blank."""
    with open_binary(path, progress) as file:
        yield from lines_of(path, file)


def lines_of(
    name: Name, file: io.BufferedReader, newline: str | None = None, limits: TextLimits = TEXT_LIMITS
) -> Lines:
    """`read_lines` for a file that is open.

    If `newline` is given, only that ends a line, and every line is yielded as it was saved: blank or not, with its end.
    """
    return _checked_lines(name, _saved_lines(_as_text(file, newline), limits), 0, newline, limits)


class LineBlocks:
    """A file's lines, many at a time, for a reader that checks them itself. They may be blank, or have bad bytes.

    Call `rest` after the last block, or as soon as a block needs the checks of `lines_of`.
    """

    def __init__(self, name: Name, file: io.BufferedReader) -> None:
        self._name, self._text = name, _as_text(file, None)
        self._block, self._lines_before = "", 0

    def read(self, characters: int) -> Iterator[tuple[int, list[str]]]:
        """Yield the number of each block's first line, and its lines."""
        while self._text.encoding.startswith("utf-8"):  # reading any other can fail, which must name a line
            self._block = self._text.read(characters)
            self._block += self._text.readline(MAX_LINE_CHARACTERS + 1)
            if not 0 < len(self._block) <= MAX_LINE_CHARACTERS:
                return
            lines = self._block.removesuffix("\n").split("\n")
            yield self._lines_before + 1, lines
            self._lines_before += len(lines)

    def rest(self) -> Lines:
        """`lines_of`, from the start of the latest block."""
        saved = chain(map(re.Match.group, _LINE.finditer(self._block)), _saved_lines(self._text, TEXT_LIMITS))
        return _checked_lines(self._name, saved, self._lines_before, None, TEXT_LIMITS)


def _as_text(file: io.BufferedReader, newline: str | None) -> io.TextIOWrapper:
    # Escaping bad bytes, rather than failing on the block that holds them, lets us name the line.
    text = io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), "surrogateescape", newline)
    text._CHUNK_SIZE = _BUFFER_BYTES  # type: ignore[attr-defined]  # noqa: SLF001 - 8 KB slows long lines by half
    return text


def _saved_lines(text: io.TextIOWrapper, limits: TextLimits) -> Iterator[str]:
    return iter(partial(text.readline, limits.characters + 1), "")


def _checked_lines(name: Name, lines: Iterator[str], before: int, newline: str | None, limits: TextLimits) -> Lines:
    number, last_filled, blanks, longest = before, before, 0, limits.characters
    try:
        for number, saved in enumerate(lines, before + 1):
            line = saved.removesuffix("\n")
            if len(line) > longest:
                raise _past_limit(name, number, f"longer than the limit of {longest:,} characters")
            if not line.isascii():
                line = line.removeprefix("\ufeff")  # joined files have several byte order marks
                line.encode()  # fails on the bytes that were escaped
            if line and not line.isspace():
                last_filled, blanks = number, 0
                yield number, saved if newline else line
            elif (blanks := blanks + len(line)) > longest or number - last_filled > limits.lines:
                raise _past_limit(name, last_filled + 1, f"the blank lines from here go past {limits}")
            elif newline:
                yield number, saved
    except UnicodeError as error:
        is_exact = isinstance(error, UnicodeEncodeError)  # decoding runs ahead of the lines
        place = f"line {number}" if is_exact else f"near line {number + 1}"
        raise InputError(f"{name}, {place}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8.") from error


def peek(lines: Lines) -> tuple[Head, Lines]:
    """The first lines, from which to tell a file's format, and an iterator over all lines from the first."""
    head, characters = [], 0
    for number, line in lines:
        head.append((number, line))
        characters += len(line)
        if len(head) == _HEAD_LINES or characters > _HEAD_CHARACTERS:
            break
    return head, chain(head, lines)


class Block:
    """The lines of one record, such as a JSON object or a <DOC>. The limits on size apply to them together."""

    def __init__(self, name: Name, limits: TextLimits = TEXT_LIMITS) -> None:
        self.line_numbers, self.characters = array("q"), 0
        self._name, self._limits, self._lines = name, limits, list[str]()

    def has_room_for(self, line: str) -> bool:
        return self.characters + len(line) <= self._limits.characters and len(self._lines) < self._limits.lines

    def add(self, number: int, line: str) -> None:
        if not self.has_room_for(line):
            problem = f"what starts here is not closed within {self._limits}"
            raise _past_limit(self._name, self.line_numbers[0], problem)
        self.line_numbers.append(number)
        self._lines.append(line)
        self.characters += len(line)

    def text(self, between: str = "\n") -> str:
        return between.join(self._lines)


class _CheckedReader(io.RawIOBase):
    """Turns a failed read into an InputError that names the file, and keeps `progress` up to date."""

    def __init__(self, name: Name, file: Any, packed: BinaryIO, progress: Progress | None) -> None:
        self._name, self._file, self._packed = name, file, packed
        self._size, self._progress = os.fstat(packed.fileno()).st_size if progress else 0, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with _reading(self._name):
            count = self._file.readinto(buffer)
        if self._progress and self._size:
            self._progress.share = os.lseek(self._packed.fileno(), 0, os.SEEK_CUR) / self._size
        return count


@contextmanager
def _reading(path: Name) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor has its own type of error
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        raise InputError(f"{path}: the compressed data is damaged or cut short ({error}). Fetch it again.") from error


def _past_limit(path: Name, number: int, problem: str) -> InputError:
    return InputError(
        f"{path}, line {number}: {problem}. Check that this is the right file, with one record on each line."
    )
