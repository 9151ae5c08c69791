"""Opening the index in a folder: its files are mapped into memory, and checked before any engine reads them."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from .folder import read_folder
from .index import DOCUMENT_LIMIT, Index
from .manifest import VERSION, Manifest, damaged, read_commit
from .old_formats import OldIndex
from .segments.file import SegmentFile
from .segments.segment import Segment


def open_index(folder: Path, verify: bool = True, earlier: Index | None = None) -> Index:
    """`read_index`, with its checks. With `verify=False` only its terms and fields are checked, and safe to read."""
    index = read_index(folder, earlier)
    if verify:
        verify_index(index)
    for segment in index.segments:
        segment.check_terms()
    return index


def read_index(folder: Path, earlier: Index | None = None) -> Index:
    """The newest commit, whose documents can be looked up and deleted. That takes no time that grows with them.

    What it shares with an `earlier` commit is not opened again. An old format is migrated in memory.
    """
    return read_folder(folder, partial(_map_files, folder, earlier))()


def verify_index(index: Index) -> None:
    """Check every byte of an index, and raise an error if it is damaged."""
    for segment in index.segments:
        segment.verify(index.traits)


def _map_files(folder: Path, earlier: Index | None) -> Callable[[], Index]:
    """Returns the rest of the work, which a later commit cannot disturb."""
    commit = read_commit(folder)
    if earlier and earlier.commit == commit.name:
        return lambda: earlier
    if commit.version < VERSION:
        return OldIndex(folder, commit).migrated
    manifest, known = commit.decoded(Manifest, folder), earlier.segments if earlier else ()
    segments = [
        next((each for each in known if each.entry == entry), None)
        or Segment(entry, SegmentFile(folder, entry), folder)
        for entry in manifest.segments
    ]
    if not segments or sum(segment.num_docs for segment in segments) >= DOCUMENT_LIMIT:
        raise damaged(folder)
    for segment in segments:
        segment.check_shapes(manifest.traits)
    return partial(Index, folder, manifest, segments, commit.name, earlier)
