"""Telling which files of a folder hold its documents."""

import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from .text import is_parquet, read_head

_log = logging.getLogger(__name__)

_MARKS = b"\xef\xbb\xbf\xfe\xff\0"
_JSON_START = re.compile(rb"[\s\[]*\{")
_TSV_START = re.compile(rb"\s*[^\s]+\t")
_METADATA_FILES = {
    f"{name}.json" for name in ("config", "dataset_info", "manifest", "meta", "metadata", "state", "stats")
}
_QUERY_FILES = re.compile(r"(queries|qrels|topics)(?![a-z])")  # as in BEIR's and MS MARCO's folders
_NAMES_SHOWN = 10


class Listing(NamedTuple):
    """The files of a folder and its subfolders, in order of name, without the hidden ones."""

    folder: Path
    data: list[Path]
    skipped: list[Path]

    def report_skipped(self, what: str) -> None:
        if self.skipped:
            names = ", ".join(str(file.relative_to(self.folder)) for file in self.skipped[:_NAMES_SHOWN])
            _log.warning(
                "Files in %s that hold no %s are skipped (%d): %s.", self.folder, what, len(self.skipped), names
            )


def json_files(folder: Path) -> Listing:
    heads = {file: _head(file) for file in _files(folder)}
    evident = [file for file, head in heads.items() if _JSON_START.match(head)]
    return _listing(folder, heads, evident, (".json", ".parquet"), b'"vector"')


def corpus_files(folder: Path) -> Listing:
    """Those of JSON, Parquet or a table, unless they are named as queries or judgments."""
    heads = {file: _head(file) for file in _files(folder)}
    for_queries = [file for file in heads if any(map(_QUERY_FILES.match, file.relative_to(folder).parts))]
    others = {file: heads[file] for file in heads if file not in for_queries}
    evident = [
        file
        for file, head in others.items()
        if _JSON_START.match(head) or _TSV_START.match(head) or is_parquet(file) or {".csv", ".tsv"} & {*file.suffixes}
    ]
    listing = _listing(folder, others, evident, (".json", ".parquet"), b'"contents"')
    return listing._replace(skipped=listing.skipped + for_queries)


def _listing(
    folder: Path, heads: dict[Path, bytes], evident: list[Path], endings: tuple[str, ...], key: bytes
) -> Listing:
    evident_names = set(map(_without_digits, evident))

    def may_be_data(file: Path) -> bool:
        if file.name in _METADATA_FILES:
            return key in heads[file]
        # A file that is named like the others is a part that is damaged, and reading it gives the error.
        return _without_digits(file) in evident_names or any(ending in file.name for ending in endings)

    data = {file: None for file in heads if evident and may_be_data(file)}
    return Listing(folder, list(data), [file for file in heads if file not in data])


def _head(file: Path) -> bytes:
    return b"" if is_parquet(file) else read_head(file).translate(None, _MARKS)


def _without_digits(file: Path) -> str:
    return re.sub(r"\d", "", file.name)


def _files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for entry in sorted(path.iterdir(), key=os.fsencode):
        if not entry.name.startswith("."):
            yield from _files(entry)
