"""Writing under a temporary name, so that a final name never holds partial output, even after a power cut.

The work lies in a private, hidden folder, `.NAME.OWNER.RANDOM.partial`. OWNER is a hash of the whole name and of this
machine, and a lock file in the folder is held for as long as the writer lives. A lock may not be seen from another
machine, so only folders with our own OWNER are ever cleared away.
"""

import errno
import fcntl
import glob
import hashlib
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from .access import copy_access, keep_as_private
from .cleanup import cleaning_up
from .errors import GpuSparseError, InputError

_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SECONDS_TO_LOCK = 60
_WORTH_SYNCING_BYTES = 1 << 18
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNSUPPORTED = (errno.EINVAL, errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)  # by a file system


@contextmanager
def replacing_file(path: Path, sources: Iterable[Path] = ()) -> Iterator[Path]:
    """Give the name of a new, empty file, which takes the place of `path` if the block ends without an error.

    It is as private as the file that it replaces, and as its `sources`.
    """
    if path.exists() and not os.access(path, os.W_OK):  # renaming over it would succeed
        raise InputError(f"{path} is read-only. Give the output another name.")
    with _workspace(path) as workspace:
        new, target = workspace / "new", real_path(path)
        with write_errors(path):
            new.touch()
        yield new
        with write_errors(path):
            if target.exists():
                copy_access(target, new)
            keep_as_private([new], sources, target)
            sync(new)
            new.replace(target)
            sync(target.parent)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Give a new, empty folder on the disk of `path`, which is removed afterwards unless it was renamed."""
    with _workspace(path) as workspace:
        with write_errors(path):
            (workspace / "new").mkdir()
        try:
            yield workspace / "new"
        except OSError as error:
            is_ours = str(error.filename).startswith(str(workspace)) if error.filename else error.errno in _NO_ROOM
            with write_errors(path) if is_ours else nullcontext():
                raise


@contextmanager
def locking(folder: Path) -> Iterator[None]:
    """Wait for any other such block for this folder, in any process, if its file system has locks.

    The lock is on a file in the folder, since one on the folder itself would not reach other machines. Unlike
    `FileLock`, this leaves no file behind.
    """
    path = folder / ".gpusparse.lock"
    with ExitStack() as stack:
        with write_errors(folder):
            while not _lock(path, stack):
                stack.close()
        try:
            yield
        finally:
            with suppress(OSError):  # a file that is left behind does no harm
                path.unlink()


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's names, are on the disk."""
    with suppress(PermissionError), ExitStack() as stack, _if_supported():  # a folder may be only writable
        descriptor = os.open(path, os.O_RDONLY)
        stack.callback(os.close, descriptor)
        os.fsync(descriptor)


def start_syncing(file: BinaryIO, last_bytes: int) -> None:
    """Have Linux start writing a file's last bytes to the disk, so that `sync` has less to wait for."""
    if sys.platform == "linux" and last_bytes >= _WORTH_SYNCING_BYTES:
        os.posix_fadvise(file.fileno(), file.tell() - last_bytes, last_bytes, os.POSIX_FADV_DONTNEED)


def hidden_paths(path: Path, ending: str) -> list[Path]:
    """The places for `.NAME.ENDING`, of which the first is for new work: in `path` if it is a folder, and beside it.

    A folder may be a mount point, or more private than its parent.
    """
    target = real_path(path)
    rest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12] if target.name[50:] else ""
    return [folder / f".{target.name[:50]}{rest}.{ending}" for folder in _work_places(target)]


@contextmanager
def write_errors(path: Path | str) -> Iterator[None]:
    """Report a failed write under the name that the user gave, and not the temporary one."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        remedy = "a place with enough free space" if error.errno in _NO_ROOM else "a place that you can write to"
        raise GpuSparseError(f"Cannot write {path}: {error.strerror}. Choose {remedy}.") from error


def real_path(path: Path) -> Path:
    """Like `path.resolve()`, but a loop of links raises no RuntimeError."""
    return Path(os.path.realpath(path))


def _lock(path: Path, stack: ExitStack) -> bool:
    """Returns False if the file's last holder removed it meanwhile."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    stack.callback(os.close, descriptor)
    with suppress(OSError):
        os.fchmod(descriptor, path.parent.stat().st_mode & 0o666)  # for all who may write to the folder
    with _if_supported():
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # closing is not enough if a fork has the descriptor
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


@contextmanager
def _if_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def _work_places(target: Path) -> list[Path]:
    return [target, target.parent] if target.is_dir() else [target.parent]


@contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """A hidden folder for `path`, which is locked during the block and removed afterwards."""
    target = real_path(path)
    machine = _BOOT_ID.read_bytes() if _BOOT_ID.exists() else socket.gethostname().encode()
    prefix = f".{target.name[:50]}.{hashlib.sha256(machine + os.fsencode(target.name)).hexdigest()[:12]}."
    with write_errors(path):
        for missing in reversed(list(takewhile(lambda folder: not os.path.lexists(folder), target.parents))):
            missing.mkdir(exist_ok=True)
            sync(missing.parent)
        for place in (places := _work_places(target)):
            for earlier in place.glob(f"{glob.escape(prefix)}*.partial"):
                _remove_if_abandoned(earlier)
        workspace = Path(tempfile.mkdtemp(".partial", prefix, places[0]))
    with cleaning_up(lambda: _remove(workspace)), ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # some file systems have no locks
            stack.enter_context(FileLock(workspace / "lock", mode=0o600))
        yield workspace


def _remove_if_abandoned(workspace: Path) -> None:
    with suppress(OSError, NotImplementedError, Timeout):
        # A writer locks its folder before it starts the work, so a young folder with no work may be alive.
        has_work = any((workspace / name).exists() for name in ("new", "dropped"))
        if has_work or time.time() - workspace.stat().st_mtime > _SECONDS_TO_LOCK:
            with FileLock(workspace / "lock", timeout=0):
                _remove(workspace)


def _remove(workspace: Path) -> None:
    with suppress(OSError):  # on a signal, another thread could else give half-removed work its final name
        (workspace / "new").rename(workspace / "dropped")
    shutil.rmtree(workspace, ignore_errors=True)
