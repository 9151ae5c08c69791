"""Which fields of a record hold its id and its text, whatever kind of file or object it came from."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from numbers import Integral, Real
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from ..._index.documents import Texts
from ..._util.errors import InputError
from ..._util.lenient_json import whole_characters
from ..json_objects import FileObjects
from ..tables import names_among, plain_name

_log = logging.getLogger(__name__)

# As `plain_name` spells them, the preferred first. A passage of MS MARCO v2 has a `pid`, and its document's `docid`.
ID_NAMES = ("id", "pid", "passageid", "docid", "docno", "documentid", "corpusid")
TEXT_NAMES = ("contents", "text", "body", "content", "passage", "segment", "pagecontent")
TITLE_NAMES = ("title",)
ID_FLAG, TEXT_FLAG = "--id-field (id_field in Python)", "--text-fields (text_fields in Python)"
QUOTINGS = ("csv", "none")

_CHARACTERS_PER_RECORD = 64  # so that a batch of empty texts ends too
_BLOCKS_PER_BATCH = 16
_PANDAS_INDEX = ("", "__index_level_0__")
_MOST_LAYOUTS, _MOST_REPORTS, _NAMES_SHOWN = 1000, 5, 12

Fields = Mapping[Any, Any]
Record = tuple[int | str, Fields, str | None]  # a document's line or position, its fields, and any JSON text


@dataclass(frozen=True)
class Reading:
    """The user's options for a corpus. A field is a name, a path such as metadata.url, or a number from 1."""

    id_field: str | None = None
    text_fields: tuple[str, ...] = ()
    quoting: str | None = None  # one of QUOTINGS

    @classmethod
    def of(cls, id_field: Any, text_fields: Any, quoting: Any) -> "Reading":
        is_many = isinstance(text_fields, Iterable) and not isinstance(text_fields, str)
        texts = list(text_fields) if is_many else [text_fields] * (text_fields is not None)
        for field in [*texts, *[id_field] * (id_field is not None)]:
            if not isinstance(field, str | Integral) or isinstance(field, bool):
                raise InputError(f"Give each field as its name or as its column's number from 1, not as {field!r}.")
        if quoting is not None and quoting not in QUOTINGS:
            raise InputError(f"`quoting` must be {' or '.join(map(repr, QUOTINGS))}, not {quoting!r}.")
        return cls(None if id_field is None else str(id_field), tuple(map(str, texts)), quoting)

    @property
    def fields(self) -> tuple[str, ...]:
        return self.text_fields if self.id_field is None else (self.id_field, *self.text_fields)


class Field(NamedTuple):
    name: str
    get: Callable[[Fields], Any]


class _Layout(NamedTuple):
    docid: Field | None
    titles: list[Field]  # all of the texts but the last
    body: Field


class TextReader:
    """Makes batches of one corpus's records. Call `finish` after the last."""

    def __init__(
        self, reading: Reading, keeps_raw: bool, needs_ids: bool, batch_characters: int, others: Sequence[str] = ()
    ) -> None:
        """`others` names the records' fields that are indexed apart from their text."""
        self._others = others
        self._reading, self._keeps_raw, self._batch_characters = reading, keeps_raw, batch_characters
        self._has_ids = True if needs_ids else None  # otherwise the first record decides
        self._count = 0
        self._layouts: dict[tuple[Any, ...], _Layout] = {}
        self._reports: set[str] = set()
        self._unseen = set(reading.text_fields)

    def batches(self, origin: str, records: Iterable[Record], is_table: bool = False) -> Iterator[Texts]:
        """`origin`, such as "a.tsv, line", is for messages. In a table, ids are trimmed and blank rows are skipped."""
        if isinstance(records, FileObjects) and not self._others:
            yield from self._from_blocks(origin, records.blocks(self._batch_characters // _BLOCKS_PER_BATCH))
            records = records.rest()
        batch, size = Texts(origin), 0
        for number, fields, raw in records:
            self._count += 1
            if is_table and not fields:
                continue
            layout = self._layouts.get(tuple(fields)) or self._new_layout(fields, f"{origin} {number}")
            docid = layout.docid.get(fields) if layout.docid else str(self._count - 1)
            if type(docid) is not str or not docid.isalnum():
                docid = checked_docid(docid.strip(" \xa0\ufeff") if is_table else docid, f"{origin} {number}")
            if type(body := layout.body.get(fields)) is not str or not body.isascii():
                body = _text(body, layout.body, origin, number) or ""
            title = None
            for field in layout.titles:
                if (text := _text(field.get(fields), field, origin, number)) is not None:
                    title = text if title is None else f"{title}\n{text}"
            for name in self._others:
                batch.fields.setdefault(name, []).append(_text(fields.get(name), _top_level(name), origin, number))
            if self._keeps_raw:
                batch.raws.append(raw or as_json(fields))
                size += len(batch.raws[-1])
            batch.numbers.append(number)
            batch.docids.append(docid)
            batch.titles.append(title)
            batch.bodies.append(body)
            if (size := size + len(body) + len(title or "") + _CHARACTERS_PER_RECORD) >= self._batch_characters:
                yield batch
                batch, size = Texts(origin), 0
        if batch.docids:
            yield batch

    def finish(self, corpus: object) -> None:
        if self._count and self._unseen:
            raise InputError(f"No document of {corpus} has the field `{min(self._unseen)}`. Correct {TEXT_FLAG}.")

    def _from_blocks(self, origin: str, blocks: Iterable[tuple[list[Any], list[Fields], list[str]]]) -> Iterator[Texts]:
        batch, size = Texts(origin), 0
        for numbers, records, raws in blocks:
            whole = self._by_columns(origin, numbers, records, raws)
            for part in [whole] if whole else self.batches(origin, zip(numbers, records, raws, strict=True)):
                for column in ("numbers", "docids", "titles", "bodies", "raws"):
                    getattr(batch, column).extend(getattr(part, column))
            if (size := size + sum(map(len, raws))) >= self._batch_characters:
                yield batch
                batch, size = Texts(origin), 0
        if batch.docids:
            yield batch

    def _by_columns(self, origin: str, numbers: list[Any], records: list[Fields], raws: list[str]) -> Texts | None:
        """The quick way to a batch of JSON objects. None unless they share a known layout, and fill it with strings."""
        names = set(map(tuple, records))
        if len(names) > 1 or not (layout := self._layouts.get(names.pop())) or not layout.docid:
            return None
        columns = [list(map(field.get, records)) for field in (layout.docid, layout.body, *layout.titles)]
        docids, bodies, *title_parts = columns
        if set(map(type, chain(*columns))) != {str} or not all(map(str.strip, docids)):
            return None
        self._count += len(records)
        titles: list[Any] = list(map("\n".join, zip(*title_parts, strict=True))) or [None] * len(records)
        return Texts(origin, numbers, docids, titles, bodies, raws if self._keeps_raw else [])

    def _new_layout(self, fields: Fields, place: str) -> _Layout:
        *titles, body = texts = self._text_fields(fields, place)
        docid = id_field(fields, self._reading.id_field, place)
        if self._has_ids is None:
            self._has_ids = docid is not None
        elif self._has_ids and not docid:
            raise InputError(f"{place}: the document has no id, only {_listed(fields)}. Name it with {ID_FLAG}.")
        elif docid and not self._has_ids:
            raise InputError(f"{place}: the document has an id, and earlier ones have none. Give one to all or none.")
        self._report(fields, docid, texts, place)
        layout = _Layout(docid, titles, body)
        # LangChain writes a missing id as null, so there the names alone do not tell the layout.
        if len(self._layouts) < _MOST_LAYOUTS and "page_content" not in fields:
            self._layouts[tuple(fields)] = layout
        return layout

    def _text_fields(self, fields: Fields, place: str) -> list[Field]:
        if wanted := self._reading.text_fields:
            found = {name: field for name in wanted if (field := _named(fields, name))}
            self._unseen -= found.keys()
            texts = list(found.values())
        else:
            names = names_among(fields, TEXT_NAMES)[:1]
            if names and plain_name(names[0]) != "contents":  # which in Pyserini's format is all of the text
                names = [name for name in names_among(fields, TITLE_NAMES)[:1] if name not in self._others] + names
            texts = list(map(_top_level, names))
        if not texts:
            advice = "BM25 and models take texts, not vectors." if "vector" in fields else f"Name it with {TEXT_FLAG}."
            missing = _listed(wanted) if wanted else "text"
            raise InputError(f"{place}: the document has no {missing}, only {_listed(fields)}. {advice}")
        return texts

    def _report(self, fields: Fields, docid: Field | None, texts: list[Field], place: str) -> None:
        used = {field.name for field in (docid, *texts) if field}.union(self._others)
        left_out = [name for name in fields if name not in used and name not in _PANDAS_INDEX]
        report = f"the text is {_listed(field.name for field in texts)}. "
        report += f"The id is `{docid.name}`." if docid else "There is no id, so documents are numbered from 0."
        report += f" Not indexed: {_listed(left_out)}." * bool(left_out)
        if report not in self._reports and len(self._reports) < _MOST_REPORTS:
            self._reports.add(report)
            has_more_text = not self._reading.text_fields and any(isinstance(fields[name], str) for name in left_out)
            advice = " To change that, give --text-fields or --id-field." * (not docid or bool(left_out))
            _log.log(logging.WARNING if has_more_text or not docid else logging.INFO, f"{place}: {report}{advice}")


def id_field(fields: Fields, given: str | None, place: str) -> Field | None:
    """The field that the user named, or else one that is named as an id is, or else pandas' index."""
    if given is not None:
        if field := _named(fields, given):
            return field
        raise InputError(f"{place}: the document has no `{given}`, only {_listed(fields)}. Correct {ID_FLAG}.")
    names = names_among(fields, ID_NAMES) + [name for name in _PANDAS_INDEX if name in fields]
    if "page_content" in fields and not any(fields[name] is not None for name in names):  # as LangChain has it
        inner = names_among(metadata, ID_NAMES) if isinstance(metadata := fields.get("metadata"), Mapping) else []
        return _named(fields, f"metadata.{inner[0]}") if inner else None
    return _top_level(names[0]) if names else None


def checked_docid(docid: Any, place: str) -> str:
    if not isinstance(docid, str | Integral) or isinstance(docid, bool) or not str(docid).strip():
        raise InputError(
            f"{place}: the id is {repr(docid)[:40]}. Give a string that is not blank, or a whole number, or name "
            f"another field with {ID_FLAG}."
        )
    return str(docid)


def as_json(fields: Fields) -> str:
    try:
        return msgspec.json.encode(dict(fields), enc_hook=_as_builtin).decode()
    except UnicodeEncodeError:
        return whole_characters(json.dumps(dict(fields), ensure_ascii=False, default=_as_builtin))


def _named(fields: Fields, given: str) -> Field | None:
    names, (outer, _, inner) = list(fields), given.partition(".")
    if given in fields:
        return _top_level(given)
    if inner and outer in fields and (fields[outer] is None or isinstance(fields[outer], Mapping)):
        return Field(given, lambda record: (record[outer] or {}).get(inner))
    if given.isdecimal():
        return _top_level(names[int(given) - 1]) if 0 < int(given) <= len(names) else None
    return next(map(_top_level, names_among(names, [plain_name(given)])), None)


def _top_level(name: str) -> Field:
    return Field(name, itemgetter(name))


def _text(value: Any, field: Field, origin: str, number: int | str) -> str | None:
    """The text of a string, a number or a list of paragraphs. None for a missing value, such as pandas' NaN."""
    if isinstance(value, str):
        return str(value) if value.isascii() else whole_characters(value)  # msgspec takes no NumPy string
    if value is None or type(value).__name__ == "NAType" or (isinstance(value, Real) and value != value):
        return None
    if isinstance(value, Real):
        return str(value)
    paragraphs = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(paragraphs, list | tuple) and all(isinstance(each, str) for each in paragraphs):
        return whole_characters("\n".join(paragraphs))
    raise InputError(
        f"{origin} {number}: `{field.name}` is {repr(value)[:40]}, which is not text. Give a string or a list of "
        f"strings, or name another field with {TEXT_FLAG}."
    )


def _listed(names: Iterable[Any]) -> str:
    quoted = [f"`{str(name)[:40]}`" for name in names]
    return ", ".join(quoted[:_NAMES_SHOWN]) + ", ..." * (len(quoted) > _NAMES_SHOWN) or "nothing"


def _as_builtin(value: Any) -> Any:
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, np.datetime64):
        return None if np.isnat(value) else str(value)
    if hasattr(value, "isoformat"):  # pandas' Timestamp
        return value.isoformat()
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
