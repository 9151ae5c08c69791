"""A parser for each format of topics. Each takes a file's numbered lines, less the blank ones."""

import json
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .._core.batch import Vector
from .._core.vocabulary import JAVA_BLANKS
from .._util.errors import InputError
from .text import Record

TSV_ADVICE = "Write each topic as its id, a tab, and the query."

_log = logging.getLogger(__name__)
_HEADER_IDS = {"id", "_id", "qid", "query_id", "query-id", "query id", "queryid", "topic", "topic_id"}
_ID_KEYS = ("id", "qid", "query_id", "_id")
_QUERY_KEYS = ("title", "vector", "query", "text", "contents")  # Pyserini reads only the first
_TITLE_END = re.compile(r"\n\s*<(?:desc|narr)>")


class Entry(NamedTuple):
    line: int
    qid: str
    query: str | Vector
    record: dict[str, Any] | None = None


Lines = Iterator[tuple[int, str]]
Parser = Callable[[Path, Lines], Iterator[Entry]]


def parse_tsv(path: Path, lines: Lines) -> Iterator[Entry]:
    for position, (number, line) in enumerate(lines):
        qid, tab, columns = line.lstrip(" ").partition("\t")
        if not tab:
            raise InputError(f"{path}, line {number}: no tab. {TSV_ADVICE}")
        if position == 0 and re.fullmatch(r'".*"', qid):
            _log.warning("%s, line %d: quotes count as part of an id or a token. Save it without them.", path, number)
        if position == 0 and qid.strip().lower() in _HEADER_IDS:
            _log.warning("%s, line %d looks like a header row, and is skipped.", path, number)
        else:
            yield Entry(number, qid.strip(), columns.partition("\t")[0].strip(JAVA_BLANKS))


def is_jsonl(first_line: str) -> bool:
    """Whether the line is a topic of its own, rather than all or part of one object that holds them all."""
    try:
        return not all(isinstance(value, dict) for value in json.loads(first_line).values())
    except (AttributeError, ValueError, RecursionError):
        return bool(re.match(r'\s*\{\s*"[^"]*"\s*:\s*[^\s{]', first_line))


def parse_jsonl(path: Path, lines: Lines) -> Iterator[Entry]:
    return (entry._replace(record=None) for entry in _json_lines(path, lines, _QUERY_KEYS))


def parse_raw_jsonl(path: Path, lines: Lines) -> Iterator[Entry]:
    return _json_lines(path, lines, ["query"])


def parse_kilt(path: Path, lines: Lines) -> Iterator[Entry]:
    for entry in _json_lines(path, lines, ["input"]):
        if isinstance(entry.query, str):
            entry = entry._replace(query=entry.query.replace("[START_ENT]", "").replace("[END_ENT]", "").strip())
        yield entry


def parse_json(path: Path, lines: Lines) -> Iterator[Entry]:
    """One object, from each id to an object with a `title`."""
    whole = Record(path)
    for number, line in lines:
        whole.add(number, line)
    for qid, record in _json_object(path, whole.line_numbers, whole.text()).items():
        place = f"{path}, topic {qid[:40]!r}"
        if not isinstance(record, dict):
            raise InputError(f'{place}: not an object. Write each topic as "id": {{"title": "the query"}}.')
        yield Entry(whole.line_numbers[0], qid.strip(), _query(record, _QUERY_KEYS, place), record)


def parse_tagged(path: Path, lines: Lines) -> Iterator[Entry]:
    """TREC's <top> blocks, or CACM's <DOC> blocks."""
    start, block = 0, Record(path)
    for number, line in lines:
        tag = line.lstrip()
        if tag.startswith(("<top>", "<top ", "<DOC>")):
            if start:
                break
            start, block = number, Record(path)
            block.add(number, line)
        elif start and tag.startswith(("</top>", "</DOC>")):
            yield _tagged_entry(path, start, block.text())
            start = 0
        elif start:
            block.add(number, line)
    if start:
        raise InputError(f"{path}, line {start}: this topic is not closed. End it with a line of </top> or </DOC>.")


def _tagged_entry(path: Path, number: int, block: str) -> Entry:
    label, has_title, rest = block.partition("<num>")[2].partition("<title>")
    if has_title:
        # Anserini drops "Topic:", and with it whatever else comes before a title's first colon.
        title = _TITLE_END.split(rest, maxsplit=1)[0].split(":", 1)[-1]
        label, query = label.partition("\n")[0], " ".join(title.replace("</title>", "").split())
    else:
        line, _, query = block.partition("<DOCNO>")[2].partition("\n")
        label = line.rpartition("</DOCNO>")[0]
    if not (digits := re.sub(r"[^0-9]", "", label)):
        raise InputError(f"{path}, line {number}: a topic needs a <num> and a <title>, or a <DOCNO>. Add them.")
    return Entry(number, digits.lstrip("0") or "0", query.strip())  # these formats pad ids, and their qrels do not


def _json_lines(path: Path, lines: Lines, query_keys: Sequence[str]) -> Iterator[Entry]:
    for number, line in lines:
        record, place = _json_object(path, [number], line), f"{path}, line {number}"
        qid = next((record[key] for key in _ID_KEYS if key in record), None)
        if type(qid) not in (str, int):
            raise InputError(f"{place}: no id. Give each topic an `id` that is a string or a whole number.")
        yield Entry(number, str(qid).strip(), _query(record, query_keys, place), record)


def _json_object(path: Path, line_numbers: Sequence[int], text: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
        json.dumps(record, ensure_ascii=False).encode()  # an escape can spell half a character
    except (ValueError, RecursionError) as error:
        number = line_numbers[getattr(error, "lineno", 1) - 1]
        reason = getattr(error, "msg", None) or getattr(error, "reason", "too large or too deep")
        raise InputError(f"{path}, line {number}: not valid JSON ({reason}). Correct it.") from error
    if not isinstance(record, dict):
        raise InputError(f"{path}, line {line_numbers[0]}: not a JSON object. Write one object on each line.")
    return record


def _query(record: dict[str, Any], keys: Sequence[str], place: str) -> str | Vector:
    query = next((record[key] for key in keys if record.get(key) is not None), None)
    if isinstance(query, dict):
        for term, weight in query.items():
            if type(weight) not in (int, float) or not 0 <= weight < 2**31:
                raise InputError(f"{place}: {term!r} has the weight {weight!r}. Give a number from 0 to below 2**31.")
    elif not isinstance(query, str):
        names = " or ".join(f"`{key}`" for key in keys)
        raise InputError(f"{place}: no query. Give text, or an object of term weights, under {names}.")
    return query
