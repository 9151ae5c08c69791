"""Topics in JSON: an object for each topic, or one object from each id to its topic."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from ..._util.errors import InputError
from ..cells import has_digit
from ..json_objects import JsonObject, read_plain_objects
from ..tables import plain_name
from ..text import Lines
from .fields import ID_NAMES, QUERY_NAMES, TOKEN_NUMBERS, Entry, FieldChooser, Query, checked_vector

_log = logging.getLogger(__name__)

_ADVICE = 'Write each topic as {"id": "1", "query": "the text"}, on a line of its own.'
_ID_KEYS = (*ID_NAMES[:3], "_id", *ID_NAMES[3:-1])  # without `topic`, which in JSON is seldom an id


def parse_json(path: Path, lines: Lines) -> Iterator[Entry]:
    chooser = FieldChooser()
    for position, (number, fields) in enumerate(read_plain_objects(path, lines, _ADVICE)):
        if _is_one_topic(fields):
            yield _entry(path, number, fields, QUERY_NAMES, chooser)._replace(record=None)
            continue
        # Fields whose names we do not know would look just like ids.
        if names := [key for key, value in fields.items() if isinstance(value, str) and not has_digit(key)]:
            if position:
                raise _no_id(f"{path}, line {number}")
            _log.warning("%s, line %d: every key, such as %r, is taken as a topic's id.", path, number, names[0])
        for qid, value in fields.pairs:
            yield _keyed_entry(f"{path}, topic {qid[:40]!r}", Entry(number, qid.strip(), value), chooser)


def parse_raw_jsonl(path: Path, lines: Lines) -> Iterator[Entry]:
    return _entries(path, lines, "query")


def parse_kilt(path: Path, lines: Lines) -> Iterator[Entry]:
    for entry in _entries(path, lines, "input"):
        if isinstance(entry.query, str):
            entry = entry._replace(query=entry.query.replace("[START_ENT]", "").replace("[END_ENT]", "").strip())
        yield entry


def _entries(path: Path, lines: Lines, query_name: str) -> Iterator[Entry]:
    chooser = FieldChooser()
    return (_entry(path, *found, [query_name], chooser) for found in read_plain_objects(path, lines, _ADVICE))


def _is_one_topic(fields: JsonObject) -> bool:
    """Whether the keys name one topic's fields. A key with a whole topic under it is an id, whatever its name."""
    known = _named(fields, (*_ID_KEYS, *QUERY_NAMES, "indices"))
    return any(not (isinstance(value, dict) and _is_record(value)) for _, value in known)


def _is_record(value: dict[str, Any]) -> bool:
    """Whether an object has a query among its fields. A vector's values are numbers, even under the term `title`."""
    return any(isinstance(each, str | dict) for _, each in _named(value, QUERY_NAMES))


def _named(fields: dict[str, Any], names: Sequence[str]) -> list[tuple[str, Any]]:
    """The (key, value) pairs that have one of these plain names and are not null, in the order of `names`."""
    places = {key: names.index(name) for key in fields if (name := key if key == "_id" else plain_name(key)) in names}
    return [(key, fields[key]) for key in sorted(places, key=places.__getitem__) if fields[key] is not None]


def _entry(path: Path, number: int, fields: JsonObject, query_names: Sequence[str], chooser: FieldChooser) -> Entry:
    place = f"{path}, line {number}"
    ids = _named(fields, _ID_KEYS)
    if not ids or type(ids[0][1]) not in (str, int):
        raise _no_id(place)
    return Entry(number, str(chooser.qid(ids, place)).strip(), _query(fields, query_names, chooser, place), fields)


def _keyed_entry(place: str, entry: Entry, chooser: FieldChooser) -> Entry:
    """The entry for one id of an object of topics. `entry.query` is the unchecked value under that id."""
    value = entry.query
    if isinstance(value, str):
        return entry
    if not isinstance(value, dict):
        raise InputError(f"{place}: no query. Put text, term weights or an object with a `title` under each id.")
    if all(type(weight) in (int, float) for weight in value.values()):
        return entry._replace(query=checked_vector(value, place))
    return entry._replace(query=_query(value, QUERY_NAMES, chooser, place), record=value)


def _query(fields: dict[str, Any], names: Sequence[str], chooser: FieldChooser, place: str) -> Query:
    candidates = _named(fields, [*names, "indices"])
    query = chooser.query(candidates, place) if candidates else None
    if isinstance(query, dict):
        return checked_vector(query, place)
    if isinstance(query, str):
        return query
    if "indices" in fields:
        raise InputError(f"{place}: {TOKEN_NUMBERS}")
    spelled = " or ".join(f"`{name}`" for name in names[:6])
    raise InputError(f"{place}: no query. Give text, or an object of term weights, under {spelled}.")


def _no_id(place: str) -> InputError:
    return InputError(f"{place}: no id. Give each topic an `id` that is a string or a whole number.")
