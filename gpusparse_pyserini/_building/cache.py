"""Opening the index that a user names, converting a Lucene one into the cache first."""

import hashlib
import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from .._anserini.export import copy_lucene
from .._anserini.lucene_folder import holds_source, is_lucene_index, lucene_source
from .._core.index import Index, open_index
from .._core.index_writer import writing_index
from .._core.manifest import is_index
from .._util.errors import GpuSparseError
from .convert import not_an_index

_log = logging.getLogger(__name__)


def load_index(folder: Path, verify: bool = True) -> Index:
    if is_index(folder):
        return open_index(folder, verify)
    if not is_lucene_index(folder):
        raise not_an_index(folder)
    converted = _cache_entry(folder)
    if index := _open_if_current(converted, folder, verify):
        return index
    try:
        converted.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{converted}.lock").acquire()
    except OSError as error:
        raise GpuSparseError(
            f"Cannot write the cache {converted.parent}: {error.strerror}. Set GPUSPARSE_CACHE to a writable folder."
        ) from error
    with lock:
        if index := _open_if_current(converted, folder, verify):  # another process got there first
            return index
        _log.info("Converting %s into %s. This happens once.", folder, converted)
        shutil.rmtree(converted, ignore_errors=True)  # too damaged, it would pass for a user's folder and be kept
        with writing_index(converted, lucene_source(folder)) as writer:
            copy_lucene(folder, writer)
        return open_index(converted)


def _cache_entry(lucene_folder: Path) -> Path:
    """One entry for each path, so that a changed index replaces its old conversion."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("GPUSPARSE_CACHE") or caches / "gpusparse_pyserini")
    path = lucene_folder.resolve()
    return cache / f"{path.name[:50]}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"


def _open_if_current(converted: Path, lucene_folder: Path, verify: bool) -> Index | None:
    with suppress(GpuSparseError, OSError):  # a missing or damaged entry is converted again
        index = open_index(converted, verify)
        if holds_source(lucene_folder, index.source):
            return index
    return None
