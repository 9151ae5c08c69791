"""Telling which files of a folder or an archive hold its documents."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple

from ..._util.errors import InputError
from .files import InputFile, Kind
from .roles import TEXT_NAMES

_log = logging.getLogger(__name__)

_PACKED = r"(\.(gz|bz2|xz|zst))?$"
_PROSE = re.compile(rf"\.(txt|md|markdown){_PACKED}", re.IGNORECASE)
_MARKDOWN = re.compile(rf"\.(md|markdown){_PACKED}", re.IGNORECASE)
_TABLE = re.compile(r"\.[ct]sv(\.|$)", re.IGNORECASE)
_TSV_START = re.compile(r"\s*[^\s\ufffd\0]+\t")
_ABOUT_THE_FOLDER = re.compile(r"readme|licen[cs]e|notice|changelog|citation", re.IGNORECASE)
_METADATA = re.compile(r"(config|dataset_dict|dataset_infos?|manifest|meta|metadata|state|stats)\.json")
_CACHED_BY_DATASETS = re.compile(r"cache-.*\.arrow")
_FOR_QUERIES = re.compile(r"(?<![a-z])(queries|query|questions|qrels?|topics)(?![a-z])", re.IGNORECASE)
_TOPICS_AS_TXT = re.compile(r"(queries|qrels|topics)([._-].*)?\.txt")
_NAMES_SHOWN = 10


class Entry(NamedTuple):
    """What `choose_corpus` and `choose_vectors` need to know of a file."""

    path: PurePosixPath
    size: int
    kind: Kind
    is_table: bool
    has_vectors: bool
    has_texts: bool  # whether it is JSON with a field of text

    @classmethod
    def of(cls, file: InputFile) -> "Entry":
        is_table = bool(_TABLE.search(file.relative.name) or _TSV_START.match(file.head))
        has_texts = file.has_key("|".join([*TEXT_NAMES, "page_content"]), r'\[?\s*"')
        return cls(file.relative, file.size, file.kind, is_table, file.has_key("vector"), has_texts)


class Choice(NamedTuple):
    paths: set[PurePosixPath]
    is_prose: bool = False  # whether each file is one document

    def report_skipped(self, folder: Path, entries: list[Entry], what: str) -> None:
        if skipped := [entry.path for entry in entries if entry.path not in self.paths]:
            _log.warning(
                f"Files in {folder} that hold no {what} are skipped ({len(skipped):,}): {some_paths(skipped)}."
            )


def choose_vectors(entries: list[Entry]) -> Choice:
    entries = [entry for entry in entries if entry.has_vectors or not _METADATA.fullmatch(entry.path.name)]
    return Choice(_with_similar_names([entry for entry in entries if entry.kind == Kind.JSON], entries))


def choose_corpus(folder: Path, entries: list[Entry]) -> Choice:
    """Choose the files of records that are not named like queries or qrels, or else the .txt and .md files."""
    candidates = list(filter(_may_hold_records, entries))
    records = [entry for entry in candidates if entry.kind != Kind.OTHER or entry.is_table]
    prose = [entry for entry in entries if _PROSE.search(entry.path.name) and not _TOPICS_AS_TXT.match(entry.path.name)]
    notes = [entry for entry in set(prose) - set(records) if not _ABOUT_THE_FOLDER.match(entry.path.name)]
    # A .json file with no text may be the settings of a site, and a .txt file may start with a tab by chance.
    rivals = [entry for entry in set(records) - set(prose) if entry.path.suffix != ".json" or entry.has_texts]
    if len(notes) <= len(set(records) & {*prose, *rivals}) or (rivals and _size(notes) <= _size(rivals)):
        return Choice(_with_similar_names(records, candidates))
    if rivals:
        raise InputError(
            f"{folder} could be a corpus of {len(prose):,} .txt and .md files, or of the records in "
            f"{some_paths(sorted(entry.path for entry in rivals))}. Give a file, or a folder that holds one kind."
        )
    return Choice({entry.path for entry in prose}, is_prose=True)


def _may_hold_records(entry: Entry) -> bool:
    name = entry.path.name
    if _MARKDOWN.search(name) or _CACHED_BY_DATASETS.fullmatch(name) or _FOR_QUERIES.search(str(entry.path)):
        return False
    return entry.has_texts or not _METADATA.fullmatch(name)


def _with_similar_names(evident: list[Entry], entries: list[Entry]) -> set[PurePosixPath]:
    """The `evident` files and those named like them. The latter may be damaged parts, which must not be skipped."""
    names = {without_digits(entry.path) for entry in evident}
    paths = (entry.path for entry in entries if evident)
    return {path for path in paths if without_digits(path) in names or re.search(r"\.(json|parquet)", path.name)}


def without_digits(path: PurePath) -> str:
    return re.sub(r"\d", "", path.name)


def _size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)


def some_paths(paths: Sequence[PurePath]) -> str:
    return ", ".join(map(str, paths[:_NAMES_SHOWN])) + ", ..." * (len(paths) > _NAMES_SHOWN)
