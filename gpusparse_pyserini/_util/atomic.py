"""Writing under a temporary name, so that a final name never holds partial output."""

import ctypes
import errno
import fcntl
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import GpuSparseError, InputError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's
_SECONDS_TO_LOCK = 60


@contextmanager
def writing_file(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` if the block ends without an error."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the output a file name.")
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        with _naming(path), path.open("wb") as file:
            yield file
        return
    if path.exists() and not os.access(path, os.W_OK):  # renaming over it would succeed
        raise InputError(f"{path} is read-only. Give the output another name.")
    with _workspace(path) as workspace:
        with (workspace / "new").open("wb") as file:
            with suppress(OSError):
                shutil.copymode(path, workspace / "new")
            yield file
        (workspace / "new").replace(real_path(path))


@contextmanager
def writing_folder(path: Path) -> Iterator[Path]:
    """Make a folder that takes the place of `path` if the block ends without an error."""
    target = real_path(path)
    with _workspace(path) as workspace:
        (workspace / "new").mkdir()
        yield workspace / "new"
        _swap_in(workspace / "new", target)


def real_path(path: Path) -> Path:
    """`path.resolve()`, but for its RuntimeError on a loop of links."""
    return Path(os.path.realpath(path))


def _swap_in(new: Path, target: Path) -> None:
    try:
        new.rename(target)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        if not _exchange(new, target):
            target.rename(new.with_name("old"))
            new.rename(target)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step, where the system can, so that a kill cannot leave the name empty."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and not rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)


@contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, locked while its writer lives and removed afterwards."""
    target = real_path(path)
    workspace = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    with _naming(path):
        with suppress(FileExistsError):  # if that is a file, the next step says so more clearly
            target.parent.mkdir(parents=True)
        _remove_abandoned(target)
        workspace.mkdir()
        with _locked(workspace):
            try:
                yield workspace
            finally:
                shutil.rmtree(workspace, ignore_errors=True)


def _remove_abandoned(target: Path) -> None:
    for workspace in target.parent.glob(f".{glob.escape(target.name[:50])}.????????.partial"):
        # A new and empty one may belong to a writer that is about to lock it.
        with suppress(OSError), _locked(workspace, wait=False) as held:
            if held and (any(workspace.iterdir()) or time.time() - workspace.stat().st_mtime > _SECONDS_TO_LOCK):
                shutil.rmtree(workspace)


@contextmanager
def _locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Try for the folder's lock, which dies with its process. Some network file systems have none."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        held = False
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
            held = True
        yield held
    finally:
        os.close(descriptor)


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Report a failed write under the name that the user gave, not the temporary one."""
    try:
        yield
    except OSError as error:
        about_another_file = error.filename is not None and not _is_near(Path(error.filename), path)
        if about_another_file or error.errno is None or isinstance(error, BrokenPipeError):
            raise
        raise GpuSparseError(
            f"Cannot write {path}: {error.strerror}. Choose a writable place with enough free space."
        ) from error


def _is_near(failed: Path, path: Path) -> bool:
    return real_path(path).is_relative_to(real_path(failed)) or ".partial" in str(failed)
