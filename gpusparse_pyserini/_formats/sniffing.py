"""A look at the start of a file, to tell its format."""

from contextlib import ExitStack
from pathlib import Path

from .text import GZIP_ERRORS, damaged_gzip, open_binary

_HEAD_BYTES = 1024


def read_head(path: Path) -> bytes:
    with ExitStack() as stack:
        try:
            return open_binary(path, stack).peek(_HEAD_BYTES)[:_HEAD_BYTES]
        except GZIP_ERRORS as error:
            raise damaged_gzip(path, error) from error
