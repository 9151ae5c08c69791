"""Writing under a temporary name, so that a final name never holds partial output.

The work lies in a hidden folder beside its final name: `.NAME.OWNER.RANDOM.partial`. OWNER is a hash of the whole
name and of this machine, and a lock file in the folder is held for as long as the writer lives. A lock may not be
seen from another machine, so only folders with our own OWNER are ever cleared away.
"""

import ctypes
import errno
import glob
import hashlib
import os
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from .cleanup import cleaning_up
from .errors import GpuSparseError, InputError

Result = TypeVar("Result")

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
_SECONDS_TO_LOCK = 60
_SECONDS_TO_SWAP = 2
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def replacing_file(path: Path) -> Iterator[Path]:
    """Give the name of a new, empty file, which takes the place of `path` if the block ends without an error."""
    if path.exists() and not os.access(path, os.W_OK):  # renaming over it would succeed
        raise InputError(f"{path} is read-only. Give the output another name.")
    with _workspace(path) as workspace:
        with write_errors(path):
            (workspace / "new").touch()
        with suppress(OSError):
            shutil.copymode(path, workspace / "new")
        yield workspace / "new"
        with write_errors(path):
            (workspace / "new").replace(real_path(path))


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Give a new, empty folder, which takes the place of `path` if the block ends without an error."""
    target = real_path(path)
    with scratch_folder(path) as folder:
        yield folder
        with write_errors(path):
            _swap_in(folder, target)


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """Give a new, empty folder on the disk of `path`, which is removed afterwards."""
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
def locking(path: Path) -> Iterator[None]:
    """Wait for any other such block for `path`, in any process. A lock on a folder would not reach other machines."""
    with ExitStack() as stack:
        with write_errors(path):
            stack.enter_context(FileLock(beside(path, "lock")))
        yield


def beside(path: Path, ending: str) -> Path:
    """The hidden name `.NAME.ENDING` next to what `path` leads to."""
    target = real_path(path)
    rest = hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12] if target.name[50:] else ""
    return target.with_name(f".{target.name[:50]}{rest}.{ending}")


def read_folder(path: Path, read: Callable[[], Result]) -> Result:
    """Call `read` until it has run from start to end, or to an error, with one and the same folder at `path`."""
    while True:
        with _watching(path) as was_replaced:
            try:
                result = read()
            except (GpuSparseError, OSError):
                if not was_replaced():
                    raise
            else:
                if not was_replaced():
                    return result


@contextmanager
def write_errors(path: Path | str) -> Iterator[None]:
    """Report a failed write under the name that the user gave, and not the temporary one."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise GpuSparseError(
            f"Cannot write {path}: {error.strerror}. Choose a writable place with enough free space."
        ) from error


def real_path(path: Path) -> Path:
    """Like `path.resolve()`, but a loop of links raises no RuntimeError."""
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
    """Swap two folders in one step, so that the name is never empty. Returns False where the system cannot."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and not rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)


@contextmanager
def _watching(path: Path) -> Iterator[Callable[[], bool]]:
    """Give a test of whether the folder now at `path` is another than the one that was there at the start."""

    def identity(folder: Path | int | None) -> tuple[int, int] | None:
        with suppress(OSError, TypeError):
            status = os.stat(folder)  # type: ignore[arg-type]  # noqa: PTH116 - it may be a descriptor
            return status.st_dev, status.st_ino
        return None

    def was_replaced() -> bool:
        deadline = time.monotonic() + _SECONDS_TO_SWAP
        while not (now := identity(path)) and _is_between_renames(path) and time.monotonic() < deadline:
            time.sleep(0.01)
        return (now or identity(path)) != first

    with ExitStack() as stack:
        try:
            descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)  # while it is open, no new folder gets its inode
            stack.callback(os.close, descriptor)
            first = identity(descriptor)
        except OSError:
            first = identity(path)
        yield was_replaced


def _is_between_renames(path: Path) -> bool:
    target = real_path(path)
    return any(target.parent.glob(f".{glob.escape(target.name[:50])}.*.partial/old"))


@contextmanager
def _workspace(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, which is locked during the block and removed afterwards."""
    target = real_path(path)
    machine = _BOOT_ID.read_bytes() if _BOOT_ID.exists() else socket.gethostname().encode()
    prefix = f".{target.name[:50]}.{hashlib.sha256(machine + os.fsencode(target.name)).hexdigest()[:12]}."
    with write_errors(path):
        with suppress(FileExistsError):  # if that is a file, the next step says so more clearly
            target.parent.mkdir(parents=True)
        for earlier in target.parent.glob(f"{glob.escape(prefix)}*.partial"):
            _remove_if_abandoned(earlier, target)
        workspace = Path(tempfile.mkdtemp(".partial", prefix, target.parent))
    with cleaning_up(lambda: _remove(workspace, target)), ExitStack() as stack:
        with suppress(OSError, NotImplementedError):  # some file systems have no locks
            stack.enter_context(FileLock(workspace / "lock"))
        yield workspace


def _remove_if_abandoned(workspace: Path, target: Path) -> None:
    with suppress(OSError, NotImplementedError, Timeout):
        # A writer locks its folder before it starts the work, so a young folder with no work may be alive.
        has_work = any((workspace / name).exists() for name in ("new", "old"))
        if has_work or time.time() - workspace.stat().st_mtime > _SECONDS_TO_LOCK:
            with FileLock(workspace / "lock", timeout=0):
                _remove(workspace, target)


def _remove(workspace: Path, target: Path) -> None:
    with suppress(OSError):
        if not target.exists():  # the writer stopped between the two renames
            (workspace / "old").rename(target)
    shutil.rmtree(workspace, ignore_errors=True)
