"""Watching the index's folder, and moving the service to each new commit."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .._util.errors import GpuSparseError

_log = logging.getLogger(__name__)

_POLL_SECONDS = 0.4  # commits that come faster are taken up together
_RETRY_SECONDS = 10  # for a commit that failed and has not changed. Memory may have come free


@contextmanager
def following(folder: Path, refresh: Callable[[], object], report: Callable[[bool], None]) -> Iterator[None]:
    """During the block, call `refresh` whenever the folder's files change, and tell `report` whether it failed."""

    def follow() -> None:
        seen, retry_at, last_problem = None, None, None
        while not stopping.wait(_POLL_SECONDS):
            if (files := _files(folder)) == seen and not (retry_at and time.monotonic() > retry_at):
                continue
            seen, retry_at, problem = files, None, None
            try:
                refresh()
            except Exception as error:
                retry_at, problem = time.monotonic() + _RETRY_SECONDS, repr(error)
                if problem != last_problem:
                    is_bug = not isinstance(error, GpuSparseError)
                    _log.warning("Still serving the earlier commit. %s", error, exc_info=is_bug)
            if last_problem and not problem:
                _log.info("Serving the newest commit again.")
            report(bool(last_problem := problem))

    stopping = threading.Event()
    (thread := threading.Thread(target=follow, name="gpusparse-follow")).start()
    try:
        yield
    finally:
        stopping.set()
        thread.join()


def _files(folder: Path) -> set[tuple]:
    """A value that changes with every commit, ours or Lucene's. Hidden files are a writer's unfinished work."""
    found = set()
    with suppress(OSError):  # which `refresh` reports, if it lasts
        for path in folder.glob("[!.]*"):
            status = path.stat()
            found.add((path.name, status.st_ino, status.st_ctime_ns, status.st_size))
    return found
