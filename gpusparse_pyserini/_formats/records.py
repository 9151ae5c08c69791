"""Which fields of a document's record hold its id and its text, whatever kind of file or object it came from."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import msgspec

from .._core.documents import Texts
from .._util.errors import FirstWarnings, InputError
from .tables import plain_name

_log = logging.getLogger(__name__)

# Plain names, the preferred first. A passage of MS MARCO v2 has a `pid`, and its document's `docid`.
ID_NAMES = ("id", "pid", "passageid", "docid", "docno", "documentid", "corpusid")
TEXT_NAMES = ("contents", "text", "body", "content", "passage", "segment")
CORPUS_ADVICE = "Give each document an `id` and `contents`, or an `_id`, a `title` and a `text`."

CHARACTERS_PER_BATCH = 1 << 20
_CHARACTERS_PER_RECORD = 64  # so that a batch of empty texts ends too
_MOST_LAYOUTS = 1000

Record = tuple[int, Mapping[str, Any], str | None]  # its line or position, its fields, and its JSON if it had any


class _Layout(NamedTuple):
    docid: str
    title: str | None
    text: str


class TextReader:
    """Makes batches of one corpus's records. It gives each of its warnings once."""

    def __init__(self, keeps_raw: bool) -> None:
        self._keeps_raw = keeps_raw
        self._layouts: dict[tuple[str, ...], _Layout] = {}
        self._warn = FirstWarnings(_log)

    def batches(self, origin: str, records: Iterable[Record]) -> Iterator[Texts]:
        """`origin` is that of `Texts`."""
        batch, size = Texts(origin), 0
        for number, fields, raw in records:
            layout = self._layouts.get(tuple(fields)) or self._new_layout(tuple(fields), f"{origin} {number}")
            docid, title, body = fields[layout.docid], layout.title and fields[layout.title], fields[layout.text]
            try:
                if not _is_plain(docid, title, body):
                    docid, title, body = self._checked(docid, title, body, layout, f"{origin} {number}")
                if self._keeps_raw:
                    batch.raws.append(raw or as_json(fields))
                    size += len(batch.raws[-1])
            except UnicodeEncodeError:
                raise InputError(f"{origin} {number}: its text is not valid Unicode. Decode it again.") from None
            batch.numbers.append(number)
            batch.docids.append(docid)
            batch.titles.append(title)
            batch.bodies.append(body)
            if (size := size + len(body) + _CHARACTERS_PER_RECORD) >= CHARACTERS_PER_BATCH:
                yield batch
                batch, size = Texts(origin), 0
        if batch.docids:
            yield batch

    def _checked(self, docid: Any, title: Any, body: Any, layout: _Layout, place: str) -> tuple[str, str | None, str]:
        docid = checked_docid(docid, place)
        if docid.split() != [docid]:
            self._warn("id", f"{place}: the id {docid!r} has spaces, which trec_eval cannot read.")
        if title != title:  # pandas has NaN for a missing value
            title = None
        if body is None and title:
            body = ""
        for name, text in ((layout.text, body), (layout.title, "" if title is None else title)):
            if not isinstance(text, str):
                raise InputError(f"{place}: `{name}` is {repr(text)[:40]}, which is not text. Give a string.")
            if not text.isascii():
                text.encode()
        return docid, None if title is None else str(title), str(body)  # msgspec takes no NumPy string

    def _new_layout(self, names: tuple[str, ...], place: str) -> _Layout:
        ids, titles, texts = (names_among(names, wanted) for wanted in (ID_NAMES, ("title",), TEXT_NAMES))
        if not ids or not texts:
            advice = "BM25 and models take texts, not vectors." if ids and "vector" in names else CORPUS_ADVICE
            found = ", ".join(f"`{name}`" for name in names[:10]) or "nothing"
            raise InputError(f"{place}: the document has no {'text' if ids else 'id'}, only {found}. {advice}")
        if plain_name(texts[0]) == "contents":  # which in Pyserini's format is all of the text
            texts, titles = texts + titles, []
        for role, (taken, *others) in (("id", ids), ("text", texts)):
            if ignored := " and ".join(f"`{name}`" for name in others):
                advice = f"To change that, rename or remove `{taken}`."
                self._warn(f"{role} field", f"{place}: `{taken}` is taken as the {role}, and not {ignored}. {advice}")
        layout = _Layout(ids[0], titles[0] if titles else None, texts[0])
        if len(self._layouts) < _MOST_LAYOUTS:
            self._layouts[names] = layout
        return layout


def _is_plain(docid: Any, title: Any, body: Any) -> bool:
    """Whether a document needs no other check, as most do not."""
    has_plain_title = title is None or (type(title) is str and title.isascii())
    return type(docid) is type(body) is str and docid.isalnum() and body.isascii() and has_plain_title


def names_among(names: Iterable[Any], wanted: Sequence[str]) -> list[str]:
    """The names whose plain form is wanted, the preferred first."""
    found = [name for name in names if isinstance(name, str) and plain_name(name) in wanted]
    return sorted(found, key=lambda name: (wanted.index(plain_name(name)), name not in wanted))


def checked_docid(docid: Any, place: str) -> str:
    if not isinstance(docid, str | Integral) or isinstance(docid, bool) or not str(docid).strip():
        raise InputError(f"{place}: the id is {repr(docid)[:40]}. Give a string that is not blank, or a whole number.")
    str(docid).encode()
    return str(docid)


def as_json(fields: Mapping[str, Any]) -> str:
    return msgspec.json.encode(dict(fields), enc_hook=_as_builtin).decode()


def _as_builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and torch's numbers and arrays
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
