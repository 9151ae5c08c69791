"""Opening the place that a user names for output: a file, a compressed file, a pipe or standard output."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, BinaryIO

from xopen import xopen

from .._util.atomic import real_path, replacing_file, start_syncing, write_errors
from .._util.errors import InputError

STANDARD_OUTPUT = Path("/dev/stdout")

_COMPRESSED_ENDINGS = (".gz", ".bz2", ".xz", ".zst")
_DESCRIPTORS = re.compile(r"/proc/(\d+)(/task/\d+)?/fd|/dev/fd")
_MAX_LINKS = 40

Write = Callable[[Any], object]  # takes bytes


@contextmanager
def open_output(path: Path, sources: Iterable[Path] = ()) -> Iterator[Write]:
    """Give a function that writes to `path`, compressed if its name ends in .gz, .bz2, .xz or .zst.

    A file is replaced only if the block ends without an error, and is as private as its `sources`. A stream is written
    to directly, and never truncated.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the output a file name.")
    with nullcontext(path) if is_stream(path) else replacing_file(path, sources) as destination, ExitStack() as files:
        with write_errors(path):
            file = plain = files.enter_context(_open_for_appending(destination))
            if path.suffix in _COMPRESSED_ENDINGS:
                file = files.enter_context(xopen(file, "wb", threads=0, format=path.suffix[1:]))

        def write(data: Any) -> None:
            with write_errors(path):
                file.write(data)
                if file is plain and destination != path:
                    start_syncing(file, len(data))

        try:
            yield write
        except BaseException:
            with suppress(OSError):  # a failed flush would hide the first error
                files.close()
            raise
        with write_errors(path):
            files.close()


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, even one that the shell has redirected to a file."""
    return _descriptor_link(path) is not None or (path.exists() and not path.is_file())


def _open_for_appending(path: Path) -> BinaryIO:
    link = _descriptor_link(path)
    if link and link.name.isdecimal() and link.parts[2] in ("fd", str(os.getpid())):
        return os.fdopen(os.dup(int(link.name)), "wb")  # opening it anew would lose the offset that the shell shares
    return path.open("ab")


def _descriptor_link(path: Path) -> Path | None:
    """The name such as /proc/7/fd/1 that `path` leads through, if there is one."""
    for _ in range(_MAX_LINKS):
        path = real_path(path.parent) / path.name
        if _DESCRIPTORS.fullmatch(str(path.parent)):
            return path
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None
