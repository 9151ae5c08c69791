"""Reading a topics file. Its content tells its format, whatever its name."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, starmap
from pathlib import Path
from typing import Any, NamedTuple

from ..._query.batch import Vector
from ..._util.errors import InputError
from ..json_objects import starts_json
from ..text import Head, Lines, Progress, peek, read_lines
from .anserini import as_id
from .delimited import TSV_ADVICE, parse_table
from .fields import Entry
from .json_topics import parse_json, parse_kilt, parse_raw_jsonl
from .order import run_order
from .tagged import has_tagged_topics, parse_tagged

TOPICS_FORMATS = ("default", "kilt", "raw_jsonl")

_log = logging.getLogger(__name__)
_REPEATS_SHOWN = 10


class Topic(NamedTuple):
    qid: str
    query: str | Vector


@dataclass(frozen=True)
class TopicSet:
    topics: Iterator[Topic]  # one by one, since the encoded ones can run to gigabytes; a qid may come again
    order: Callable[[Collection[str]], list[str]] = run_order  # from the file's order of qids to the run's
    records: dict[str, dict[str, Any]] = field(default_factory=dict)  # for KILT runs; filled as topics are read
    progress: Progress = field(default_factory=Progress)


def stream_topics(path: Path) -> Iterator[Topic]:
    yield from open_topics_file(path).topics


def open_topics_file(path: Path, topics_format: str = "default") -> TopicSet:
    """Open a topics file. The first topic is read at once, so that a wrong file fails before any slow step."""
    progress = Progress()
    head, lines = peek(read_lines(path, progress))
    if not head:
        raise _no_topics(path)
    records: dict[str, dict[str, Any]] = {}
    topics = _checked(path, _parser_for(head, topics_format)(path, lines), records)
    first = next(topics)
    if topics_format != "default":
        return TopicSet(chain([first], topics), list, records, progress)
    # Only a JSON object of whole topics has records. Pyserini leaves its ids as strings, and sorts them so.
    return TopicSet(chain([first], topics), sorted if records else run_order, records, progress)


def open_named_set(name: str, read: Iterable[tuple[int | str, dict[str, str]]], progress: Progress) -> TopicSet:
    """The titles of a set with one of Pyserini's names, from each topic's id and fields. The first is read at once."""
    records: dict[str, dict[str, Any]] = {}

    def topic(key: int | str, fields: dict[str, str]) -> Topic:
        qid = str(as_id(str(key)))
        if fields.get("title") is None:
            raise InputError(
                f"Topic {qid} of {name} has no `title`, only {', '.join(fields) or 'nothing'}. "
                "Write the field to search with to a topics file."
            )
        if len(fields) > 1:
            records[qid] = fields
        return Topic(qid, fields["title"])

    topics = starmap(topic, read)
    if not (first := next(topics, None)):
        raise InputError(f"The file of {name} is empty. Remove it from Pyserini's cache, to download it again.")
    return TopicSet(chain([first], topics), records=records, progress=progress)


def _parser_for(head: Head, topics_format: str) -> Callable[[Path, Lines], Iterator[Entry]]:
    if topics_format == "kilt":
        return parse_kilt
    if topics_format == "raw_jsonl":
        return parse_raw_jsonl
    if starts_json(head):
        return parse_json
    return parse_tagged if has_tagged_topics(head) else parse_table


def _checked(path: Path, entries: Iterator[Entry], records: dict[str, dict[str, Any]]) -> Iterator[Topic]:
    """The entries as topics, with their ids checked. Their records go into `records`."""
    first_lines: dict[str, int] = {}
    repeats = 0
    for number, qid, query, record in entries:
        place = f"{path}, line {number}"
        if len(qid.split()) != 1:
            raise InputError(f"{place}: {qid[:40]!r} cannot stand in a run. Give an id without spaces.")
        if qid in first_lines and (repeats := repeats + 1) <= _REPEATS_SHOWN:
            _log.warning("%s repeats the id %s of line %d. The last one is used.", place, qid, first_lines[qid])
        first_lines.setdefault(qid, number)
        if record is not None:
            records[qid] = record
        yield Topic(qid, query)
    if repeats > _REPEATS_SHOWN:
        _log.warning("%s has %d more repeated ids.", path, repeats - _REPEATS_SHOWN)
    if not first_lines:
        raise _no_topics(path)


def _no_topics(path: Path) -> InputError:
    return InputError(f"{path} has no topics. {TSV_ADVICE}")
