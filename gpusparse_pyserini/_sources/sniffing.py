"""A look at the start of a file, to tell its format."""

import gzip
import zlib
from contextlib import ExitStack
from pathlib import Path

from .._errors import InputError
from .._textfile import open_binary

GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
_HEAD_BYTES = 1024


def read_head(path: Path) -> bytes:
    with ExitStack() as stack:
        try:
            return open_binary(path, stack).peek(_HEAD_BYTES)[:_HEAD_BYTES]
        except GZIP_ERRORS as error:
            raise damaged_gzip(path, error) from error


def damaged_gzip(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: the gzip data is damaged or cut short ({error}). Fetch it again.")
