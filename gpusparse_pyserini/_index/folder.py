"""The folder of an index: which files belong to the index, and how a commit takes the place of the last.

The folder itself is never replaced, since it may be a mount point or a working folder, and may hold the user's files.
New segments move in under names of their own. Renaming the manifest commits them, and what it does not list is removed.
"""

import errno
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from .._util.access import copy_access, keep_as_private
from .._util.atomic import sync
from .._util.errors import GpuSparseError, InputError

Result = TypeVar("Result")

MANIFEST_NAME = "gpusparse.json"

_SEGMENT_NAME = re.compile(r"segment-[0-9a-f]{16}\.bin")
_INCOMING = ".gpusparse.incoming"  # formats 1 to 3 committed a whole index as this folder, and then moved its files up
_REPLACED = ".gpusparse.replaced"  # lists an old format's files until they are removed


class _Listed(msgspec.Struct):
    checksum: str


class _Listing(msgspec.Struct):
    """The parts of a manifest that say which files are the index's. They are read without checking the checksum."""

    source: dict[str, Any]
    segments: list[_Listed] = []
    arrays: dict[str, Any] = {}  # in formats 1 to 3


def array_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.bin"


def segment_path(folder: Path, checksum: str) -> Path:
    return folder / f"segment-{checksum}.bin"


def current(path: Path) -> Path:
    """Where a file of an index is: at `path`, unless the writer of an old format died before moving it there."""
    incoming = path.parent / _INCOMING / path.name
    return incoming if incoming.is_file() else path


def is_index(folder: Path) -> bool:
    return current(folder / MANIFEST_NAME).is_file()


def has_arrays(folder: Path) -> bool:
    """Whether a folder holds an index's arrays, with or without their manifest."""
    has_segment = any(_SEGMENT_NAME.fullmatch(path.name) for path in folder.glob("segment-*"))
    return has_segment or array_path(folder, "term_starts").is_file()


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


def recorded_source(folder: Path) -> dict[str, Any]:
    """The manifest's `source`, or nothing if there is no manifest that can be read."""
    return listing.source if (listing := _read(current(folder / MANIFEST_NAME))) else {}


def check_replaceable(folder: Path, overwrite: bool) -> None:
    """Raise an error unless an index may be converted into this place."""

    def check() -> None:
        if not is_index(folder):
            names = (name for name in _names(folder) if not name.startswith(".") and name != "lost+found")
            if others := sorted(name for name in names if not _SEGMENT_NAME.fullmatch(name)):
                raise InputError(
                    f"{folder} holds {others[0]}, and is not a converted index. Give the index a new or empty folder."
                )
        elif not overwrite and recorded_source(folder).get("kind") == "update":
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
    sync(new)
    try:
        new.rename(folder)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    sync(folder.parent)
    return True


def commit(new: Path, folder: Path, sources: Iterable[Path]) -> None:
    """Move the manifest and the segment in `new` into `folder`, which the caller has locked.

    They get the access of the old manifest, and are as private as every file of the old index.
    """
    tidy(folder)
    old = [folder / name for name in own_files(folder) or ()]
    if arrays := [path.name for path in old if path.name != MANIFEST_NAME and not _SEGMENT_NAME.fullmatch(path.name)]:
        (new / _REPLACED).write_bytes(msgspec.json.encode(arrays))
    for file in new.iterdir() if is_index(folder) else ():
        copy_access(folder / MANIFEST_NAME, file)
    _make_ready(new, folder, [*sources, *old])
    try:
        for name in set(_names(new)) - {MANIFEST_NAME}:
            (new / name).replace(folder / name)
        sync(folder)
        (new / MANIFEST_NAME).replace(folder / MANIFEST_NAME)
        sync(folder)
    finally:
        with suppress(OSError):  # the next writer tries again
            tidy(folder)


def tidy(folder: Path) -> None:
    """Remove the files of earlier commits and of failed ones from a folder that the caller has locked."""
    _move_in(folder)
    if (own := own_files(folder)) is None:
        return
    unused = set(filter(_SEGMENT_NAME.fullmatch, names := _names(folder)))
    with suppress(FileNotFoundError, msgspec.DecodeError):
        unused |= set(msgspec.json.decode((folder / _REPLACED).read_bytes(), type=list[str])).intersection(names)
    if unused - own:
        sync(folder)  # or a power cut could bring back a manifest that lists them
    for name in [*(unused - own), _REPLACED]:
        (folder / name).unlink(missing_ok=True)


def _make_ready(new: Path, folder: Path, sources: Iterable[Path]) -> None:
    keep_as_private([*new.iterdir(), new], sources, folder)
    for path in new.iterdir():
        sync(path)


def _move_in(folder: Path) -> None:
    incoming, manifest = folder / _INCOMING, folder / MANIFEST_NAME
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
    segments = (segment_path(manifest.parent, each.checksum).name for each in listing.segments)
    return {MANIFEST_NAME, *segments, *(array_path(manifest.parent, name).name for name in listing.arrays)}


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
        status, waiting = manifest.stat(), _names(manifest.parent) if manifest.parent.name == _INCOMING else []
        return manifest, status.st_ino, status.st_mtime_ns, sorted(waiting)
    return None
