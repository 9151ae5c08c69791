"""Lines of text, however people saved them: gzipped or not, UTF-8 or UTF-16, any newline."""

import codecs
import gzip
import io
import zlib
from array import array
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path

from .._util.errors import InputError

MAX_LINE_CHARACTERS = 64 << 20
MAX_RECORD_LINES = 1 << 22  # in one Record, or blank in a row
GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
_BUFFER_BYTES = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield (line number, line without its newline) for each line that is not blank."""
    with ExitStack() as stack:
        number, last_filled, blanks = 1, 0, 0
        try:
            text = _decoded(open_binary(path, stack))
            for number in count(1):
                line = text.readline(MAX_LINE_CHARACTERS + 1)
                if not line:
                    return
                line = line.removesuffix("\n")
                if len(line) > MAX_LINE_CHARACTERS:
                    raise _past_limit(path, number, f"longer than the limit of {MAX_LINE_CHARACTERS:,} characters")
                if not line.isascii():
                    line = line.removeprefix("\ufeff")  # joined files have several marks
                    line.encode()  # fails on the bytes that were escaped
                if line and not line.isspace():
                    last_filled, blanks = number, 0
                    yield number, line
                elif (blanks := blanks + len(line)) > MAX_LINE_CHARACTERS or number - last_filled > MAX_RECORD_LINES:
                    raise _past_limit(path, last_filled + 1, f"the blank lines from here go past {_record_limits()}")
        except GZIP_ERRORS as error:
            raise damaged_gzip(f"{path}, line {number}", error) from error
        except UnicodeError as error:
            near = "" if isinstance(error, UnicodeEncodeError) else "near "  # decoding runs ahead of the lines
            raise InputError(
                f"{path}, {near}line {number}: this is not UTF-8 or UTF-16 text. Save the file as UTF-8."
            ) from error


class Record:
    """Lines that are parsed as one text, and so are limited together."""

    def __init__(self, path: Path) -> None:
        self.line_numbers = array("q")
        self._lines: list[str] = []
        self._path, self._characters = path, 0

    def add(self, number: int, line: str) -> None:
        self.line_numbers.append(number)
        self._lines.append(line)
        self._characters += len(line)
        if self._characters > MAX_LINE_CHARACTERS or len(self._lines) > MAX_RECORD_LINES:
            problem = f"what starts here is not closed within {_record_limits()}"
            raise _past_limit(self._path, self.line_numbers[0], problem)

    def text(self) -> str:
        return "\n".join(self._lines)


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


def damaged_gzip(place: Path | str, error: Exception) -> InputError:
    return InputError(f"{place}: the gzip data is damaged or cut short ({error}). Fetch it again.")


def _record_limits() -> str:
    return f"{MAX_LINE_CHARACTERS:,} characters or {MAX_RECORD_LINES:,} lines"


def _past_limit(path: Path, number: int, problem: str) -> InputError:
    return InputError(
        f"{path}, line {number}: {problem}. Check that this is the right file, with one record on each line."
    )
