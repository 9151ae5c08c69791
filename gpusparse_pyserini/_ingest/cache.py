"""Opening the index that a user names, converting a Lucene one into the cache first."""

import hashlib
import logging
import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from .._index.commits import writing_index
from .._index.folder import is_index, read_folder, recorded_source
from .._index.index import Index
from .._index.manifest import VERSION, Source
from .._index.opening import open_index, verify_index
from .._java.exporter import copy_lucene
from .._java.lucene_folder import holds_source, is_lucene_index, lucene_source
from .._util.access import keep_as_private
from .._util.atomic import locking
from .._util.errors import GpuSparseError, InputError
from .._util.machine import cache_folder
from .recognition import not_an_index
from .segments import upgrade

_log = logging.getLogger(__name__)
_POSTINGS_WORTH_A_NOTE = 1 << 24


def load_index(folder: Path, verify: bool = True, needs_lengths: bool = False, earlier: Index | None = None) -> Index:
    """Open a converted index, or the cache's conversion of a Lucene one. The options are as in `open_index`."""
    try:
        if not read_folder(folder, lambda: _is_converted(folder)):
            _drop_orphans()
            cached = _open_if_current(folder, verify, needs_lengths, earlier)
            return cached or _convert_into_cache(folder, verify, needs_lengths)
        index = open_index(folder, verify, earlier)
    except OSError as error:
        raise GpuSparseError(f"Cannot open {folder}: {error}. Nothing was changed, so try again.") from error
    if index.manifest.version < VERSION and index is not earlier and len(index.postings) >= _POSTINGS_WORTH_A_NOTE:
        command = f"python -m gpusparse_pyserini.convert --index {shlex.quote(str(folder))}"
        _log.warning(f"{folder} has an old format, which is packed at each opening. To do that once, run `{command}`.")
    return require_lengths(index) if needs_lengths else index


def require_lengths(index: Index) -> Index:
    if not index.has_lengths:
        raise _no_lengths(index)
    return index


def unconverted_source(folder: Path, needs_lengths: bool = False) -> Source | None:
    """The Lucene index in a folder, if `load_index` would first have to convert it."""
    with suppress(OSError):  # which `load_index` reports
        if not is_index(folder) and is_lucene_index(folder) and not _open_if_current(folder, False, needs_lengths):
            return lucene_source(folder)
    return None


def check_unchanged(index: Index, opened: Source) -> None:
    """Raise an error unless a conversion that was put off is of the commit that the user opened."""
    if index.source.fingerprint != opened.fingerprint:
        raise GpuSparseError(f"The Lucene index {opened.path} has changed since it was opened. Open it again.")


def verified(index: Index, folder: Path, needs_lengths: bool) -> Index:
    """Verify what `load_index` gave for a folder with `verify=False`. A damaged cache entry is converted again."""
    with suppress(GpuSparseError):
        verify_index(index)
        return index
    return load_index(folder, needs_lengths=needs_lengths)  # which reports the damage, unless the index is the cache's


def _no_lengths(index: Index) -> InputError:
    problem = f"{index} has no document lengths, which BM25 and query likelihood need."
    impact = "For impact search, add --impact or use LuceneImpactSearcher."
    if model := index.method.model:
        return InputError(f"{problem} {impact} {model.advice}")
    if index.source.kind != "lucene":
        return InputError(f"{problem} Convert texts or CIFF with --bm25 to get them. {impact}")
    command = shlex.join(["--index", index.source.path or "LUCENE_INDEX", "--output", str(index.path)])
    return InputError(f"{problem} Convert it again: `python -m gpusparse_pyserini.convert {command}`. {impact}")


def _is_converted(folder: Path) -> bool:
    """True for a converted index and False for a Lucene one. Anything else raises an error."""
    if is_index(folder):
        return True
    if not is_lucene_index(folder):
        raise not_an_index(folder)
    return False


def _convert_into_cache(lucene_folder: Path, verify: bool, needs_lengths: bool) -> Index:
    entry = _cache_entry(lucene_folder)
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{entry}.lock").acquire()
    except OSError as error:
        raise GpuSparseError(
            f"Cannot write the cache {entry.parent}: {error.strerror}. Set GPUSPARSE_CACHE to a writable folder."
        ) from error
    with lock:
        if index := _open_if_current(lucene_folder, True, needs_lengths):  # another process got there first
            return index
        _log.info("Converting %s into %s. This happens once.", lucene_folder, entry)
        with writing_index(entry, lucene_source(lucene_folder), [lucene_folder], is_ours=True) as writer:
            copy_lucene(lucene_folder, writer)
        return open_index(entry, verify)


def _cache_entry(lucene_folder: Path) -> Path:
    """The cache's folder for a Lucene index. It depends only on the path, so a changed index replaces its entry."""
    path = lucene_folder.resolve()
    return cache_folder() / f"{path.name[:50]}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:16]}"


def _open_if_current(
    lucene_folder: Path, verify: bool, needs_lengths: bool, earlier: Index | None = None
) -> Index | None:
    """The cache's index for a Lucene folder, or None if it is missing, damaged or out of date.

    Any other OSError is raised, since it may be temporary.
    """
    with suppress(GpuSparseError, FileNotFoundError, NotADirectoryError):
        index = open_index(entry := _cache_entry(lucene_folder), verify, earlier)
        keep_as_private([entry, *entry.iterdir()], [lucene_folder], entry)  # Lucene's files may now be private
        if holds_source(lucene_folder, index.source) and (index.has_lengths or not needs_lengths):
            return index if index.manifest.version == VERSION else _upgraded(index, entry)
    return None


def _upgraded(old: Index, entry: Path) -> Index:
    with suppress(GpuSparseError, OSError), locking(entry):  # the cache may be read-only
        upgrade(old)
        return open_index(entry)
    return old


def _drop_orphans() -> None:
    """Remove the entries whose Lucene index is gone. One that the user has updated is no longer a mere copy."""
    for entry in cache_folder().glob(f"*-{'[0-9a-f]' * 16}"):
        with suppress(OSError, ValueError):
            source = recorded_source(entry)
            path = Path(str(source.get("path")))
            if source.get("kind") == "lucene" and _cache_entry(path) == entry and _is_gone(path):
                with FileLock(lock := Path(f"{entry}.lock"), timeout=0):  # which a conversion holds
                    _log.info("Removing %s from the cache, since %s is gone.", entry, path)
                    shutil.rmtree(entry)
                    lock.unlink()


def _is_gone(lucene_folder: Path) -> bool:
    """Raises OSError if that cannot be told, as for a folder that this user may not enter."""
    try:
        lucene_folder.stat()
    except (FileNotFoundError, NotADirectoryError):
        return True
    return not is_lucene_index(lucene_folder)
