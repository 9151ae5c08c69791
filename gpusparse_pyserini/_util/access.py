"""Who may read what we write: nobody who could not read what it replaces, or what it was made from."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_ACL = "system.posix_acl_access"
_READ, _ENTER = stat.S_IROTH, stat.S_IXOTH  # three bits higher, they are the group's


def copy_access(model: Path, path: Path) -> None:
    """Give `path` the owner, group, mode and ACL of `model`, as far as this user and the file system allow."""
    wanted = model.stat()
    for owner in (-1, wanted.st_uid):
        with suppress(OSError):
            os.chown(path, owner, wanted.st_gid)
    mode = stat.S_IMODE(wanted.st_mode)
    if path.stat().st_gid != wanted.st_gid:  # the rights of one group must not pass to another
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    with suppress(OSError, AttributeError):
        os.setxattr(path, _ACL, os.getxattr(model, _ACL))
    with suppress(OSError):
        path.chmod(mode)


def keep_as_private(paths: Iterable[Path], sources: Iterable[Path], place: Path) -> None:
    """Close `paths`, which will lie at `place`, to others and to the group if they cannot read all of the sources."""
    guards = [guard for source in sources for guard in _guards(source.resolve(), place.resolve())]
    if not (closed := [(status, right) for status, right in guards if not status.st_mode & right]):
        return
    groups = {status.st_gid if status.st_mode & right << 3 else None for status, right in closed}
    for path in paths:
        with suppress(OSError):
            status = path.stat()
            barred = stat.S_IRWXO if groups == {status.st_gid} else stat.S_IRWXO | stat.S_IRWXG
            if status.st_mode & barred:
                path.chmod(stat.S_IMODE(status.st_mode) & ~barred)


def _guards(source: Path, place: Path) -> Iterable[tuple[os.stat_result, int]]:
    """What a reader of the source must pass, with the right that it takes. A folder above both guards both alike."""
    if not (source.is_file() or source.is_dir()):  # a pipe's mode says nothing of its data
        return
    inside = (path for path in source.rglob("*") if "/." not in f"/{path.relative_to(source)}")
    for path in (*(set(source.parents) - set(place.parents)), source, *inside):
        with suppress(OSError):
            status = path.stat()
            yield status, _ENTER if stat.S_ISDIR(status.st_mode) else _READ
