"""Lines of text, however people saved them: gzipped or not, UTF-8 or UTF-16, any newline."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from ._errors import InputError

MAX_LINE_CHARACTERS = 64 << 20
_BUFFER_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (line number, line without its newline) for each line that is not blank."""
    with ExitStack() as stack:
        number = 1
        try:
            text = _decoded(open_binary(path, stack))
            for number in count(1):
                line = text.readline(MAX_LINE_CHARACTERS + 1)
                if not line:
                    return
                line = line.removesuffix("\n").removeprefix("\ufeff")  # joined files have several marks
                _check_line(line, f"{path}, line {number}")
                if line and not line.isspace():
                    yield number, line
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise InputError(
                f"{path}, line {number}: the gzip data is damaged or cut short ({error}). Fetch it again."
            ) from error
        except UnicodeError as error:
            raise _not_unicode(f"{path}, near line {number}") from error


def open_binary(path: Path, stack: ExitStack) -> io.BufferedReader:
    """Open a file until `stack` closes, unpacking it if its content is gzip."""
    try:
        file: io.BufferedReader = stack.enter_context(io.BufferedReader(io.FileIO(path), _BUFFER_BYTES))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if not file.peek(2).startswith(_GZIP_MAGIC):
        return file
    return stack.enter_context(io.BufferedReader(gzip.GzipFile(fileobj=file), _BUFFER_BYTES))


def _decoded(file: io.BufferedReader) -> io.TextIOWrapper:
    head = file.peek(4)[:4]
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in head[:2]:
        encoding = "utf-16-be" if head[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8"
    # Escaping bad bytes, rather than failing on the block that holds them, lets us name the line.
    text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
    text._CHUNK_SIZE = _BUFFER_BYTES  # type: ignore[attr-defined]
    return text


def _check_line(line: str, place: str) -> None:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(
            f"{place}: longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
            "Check that this is the right file, with one record on each line."
        )
    if not line.isascii():
        try:
            line.encode()
        except UnicodeEncodeError as error:
            raise _not_unicode(place) from error


def _not_unicode(place: str) -> InputError:
    return InputError(f"{place}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8.")
