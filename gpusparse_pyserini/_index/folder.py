"""The folder of an index: which files belong to the index, and how a new index replaces them in one step.

The folder itself is never replaced, since it may be a mount point or a working folder, and may hold the user's files.
A new index is committed by renaming its folder to INCOMING inside the old one. Its files then move up one by one, the
manifest last. Meanwhile a reader prefers the files in INCOMING. If the writer dies, the next one finishes the move.
"""

import errno
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from .._util.access import copy_access, keep_as_private
from .._util.atomic import sync
from .._util.errors import GpuSparseError, InputError

Result = TypeVar("Result")

MANIFEST_NAME, INCOMING = "gpusparse.json", ".gpusparse.incoming"


class _Listing(msgspec.Struct):
    """The parts of a manifest that say which files are the index's. They are read without checking the checksum."""

    arrays: dict[str, Any]
    source: dict[str, Any]

    @property
    def is_updated(self) -> bool:
        return self.source.get("kind") == "update"


def array_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def current(path: Path) -> Path:
    """Where a file of an index is now: in INCOMING during a commit, and otherwise at `path`."""
    incoming = path.parent / INCOMING / path.name
    return incoming if incoming.is_file() else path


def is_index(folder: Path) -> bool:
    return (folder / INCOMING / MANIFEST_NAME).is_file() or (folder / MANIFEST_NAME).is_file()


def has_arrays(folder: Path) -> bool:
    """Whether a folder holds an index's arrays, with or without their manifest."""
    return array_path(folder, "term_starts").is_file()


def read_folder(folder: Path, read: Callable[[], Result]) -> Result:
    """Call `read`, and call it again if a commit replaced a file of the index while it ran."""
    while True:
        before = _state(folder)
        try:
            result = read()
        except (GpuSparseError, OSError):
            if _state(folder) == before:
                raise
        else:
            if _state(folder) == before:
                return result


def own_files(folder: Path) -> set[str] | None:
    """The names of the index's files, with the manifest. None if there is a manifest that cannot be read."""
    if not is_index(folder):
        return set()
    return _listed(current(folder / MANIFEST_NAME))


def check_replaceable(folder: Path, overwrite: bool) -> None:
    """Raise an error unless an index may be converted into this place."""

    def check() -> None:
        if not is_index(folder):
            others = sorted(name for name in _names(folder) if not name.startswith(".") and name != "lost+found")
            if others:
                raise InputError(
                    f"{folder} holds {others[0]}, and is not a converted index. Give the index a new or empty folder."
                )
        elif not overwrite and (listing := _read(current(folder / MANIFEST_NAME))) and listing.is_updated:
            raise InputError(
                f"{folder} has been updated since it was converted, and converting into it would lose those changes. "
                "Give another folder, or add --overwrite, or in Python overwrite=True."
            )

    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give the index a new or empty folder.")
    if folder.exists():
        read_folder(folder, check)


def create(new: Path, folder: Path, sources: Iterable[Path]) -> bool:
    """Rename the index in `new` to `folder`. Returns False if `folder` is taken."""
    if folder.exists():
        return False
    _make_ready(new, folder, sources)
    try:
        new.rename(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    sync(folder.parent)
    return True


def commit(new: Path, folder: Path, sources: Iterable[Path], is_all_ours: bool = False) -> None:
    """Move the index in `new` into `folder`, which the caller has locked. Each file keeps the old one's access."""
    _move_in(folder)
    own = None if is_all_ours else own_files(folder)
    copy_access(folder, new)
    for file in new.iterdir():
        old = folder / file.name
        if own is not None and file.name not in own and os.path.lexists(old):
            raise InputError(f"{old} is not part of the index, and the new index needs its name. Move it away.")
        if model := next(filter(Path.exists, (old, folder / MANIFEST_NAME)), None):
            copy_access(model, file)
    _make_ready(new, folder, sources)
    new.rename(folder / INCOMING)
    sync(folder)
    _move_in(folder)


def _make_ready(new: Path, folder: Path, sources: Iterable[Path]) -> None:
    paths = [*new.iterdir(), new]
    keep_as_private(paths, sources, folder)
    for path in paths:
        sync(path)


def _move_in(folder: Path) -> None:
    incoming, manifest = folder / INCOMING, folder / MANIFEST_NAME
    if (incoming / MANIFEST_NAME).exists():
        for name in (_listed(manifest) or set()) - (_listed(incoming / MANIFEST_NAME) or set()):
            (folder / name).unlink(missing_ok=True)
        for name in set(_names(incoming)) - {MANIFEST_NAME}:
            (incoming / name).replace(folder / name)
        sync(folder)
        (incoming / MANIFEST_NAME).replace(manifest)
        sync(folder)
    with suppress(FileNotFoundError):
        incoming.rmdir()


def _listed(manifest: Path) -> set[str] | None:
    if (listing := _read(manifest)) is None:
        return None
    return {MANIFEST_NAME, *(array_path(manifest.parent, name).name for name in listing.arrays)}


def _read(manifest: Path) -> _Listing | None:
    with suppress(FileNotFoundError, msgspec.DecodeError, RecursionError, UnicodeError):
        return msgspec.json.decode(manifest.read_bytes(), type=_Listing)
    return None


def _names(folder: Path) -> list[str]:
    return [path.name for path in folder.iterdir()]


def _state(folder: Path) -> tuple | None:
    """A value that changes with every step of a commit."""
    with suppress(OSError):
        manifest = current(folder / MANIFEST_NAME)
        status, waiting = manifest.stat(), _names(manifest.parent) if manifest.parent.name == INCOMING else []
        return manifest, status.st_ino, status.st_mtime_ns, sorted(waiting)
    return None
