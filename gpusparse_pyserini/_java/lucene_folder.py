"""Recognising a Lucene index and its version from its files, without Java."""

import hashlib
import re
from pathlib import Path

from .._index.manifest import Source

_COMMIT_NAME = re.compile(r"segments_[0-9a-z]+")


def is_lucene_index(folder: Path) -> bool:
    return bool(_commit_files(folder))


def lucene_source(folder: Path) -> Source:
    """Identify an index by its commit files, to which Lucene gives a random id at every change."""
    commits = b"".join(commit.read_bytes() for commit in _commit_files(folder))
    return Source("lucene", str(folder.resolve()), hashlib.sha256(commits).hexdigest())


def holds_source(folder: Path, source: Source) -> bool:
    """Whether the folder holds the very commit that was converted."""
    return lucene_source(folder).fingerprint == source.fingerprint


def has_several_segments(source: Source) -> bool:
    return source.kind == "lucene" and len(list(Path(source.path or "").glob("_*.si"))) > 1


def _commit_files(folder: Path) -> list[Path]:
    # `glob` would hide an error such as too many open files, and the index would seem to have changed.
    paths = folder.iterdir() if folder.is_dir() else []
    return sorted(path for path in paths if _COMMIT_NAME.fullmatch(path.name) and path.is_file())
