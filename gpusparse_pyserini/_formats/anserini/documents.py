"""What Anserini's collections and its default generator make of one record."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import msgspec

from ..._index.documents import Texts
from ..._index.fields import CONTENTS
from ..._index.records import StoredFields
from ..._util.errors import FirstWarnings, InputError
from .jackson import as_text, pretty
from .jsoup import text_of

_log = logging.getLogger(__name__)

_CHARACTERS_PER_DOCUMENT = 64  # so that a batch of empty texts ends too
_ALWAYS_STORED = "entity"  # Anserini stores this field whatever the flags are, and never indexes it
_MOST_REPEATS = 1 << 26  # characters of a vector's tokens, each written as often as its weight
_VECTOR = dict[str, float]

decode_record = msgspec.json.Decoder(dict[str, Any]).decode


class CollectionClass(StrEnum):
    JSON = "JsonCollection"
    VECTORS = "JsonVectorCollection"
    BEIR_FLAT = "BeirFlatCollection"
    BEIR_MULTIFIELD = "BeirMultifieldCollection"
    TREC = "TrecCollection"


KEYS = {  # that each record needs, the id first
    CollectionClass.JSON: ("id", CONTENTS),
    CollectionClass.VECTORS: ("id", "vector"),
    CollectionClass.BEIR_FLAT: ("_id", "title", "text"),
    CollectionClass.BEIR_MULTIFIELD: ("_id", "title", "text"),
}


@dataclass(frozen=True)
class Schema:
    """Anserini's flags that say what a document is made of."""

    collection: CollectionClass
    fields: tuple[str, ...] = ()  # to index beside `contents`
    stores_raw: bool = False
    stores_contents: bool = False  # and the other indexed fields


class Document(NamedTuple):
    place: str
    docid: str
    contents: str
    fields: list[str | None]  # in the order of `Schema.fields`
    stored: StoredFields


class Generator:
    """Makes documents of records. It warns once of each way in which Anserini would misread one."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.warn = schema, FirstWarnings(_log)
        self._keys = KEYS.get(schema.collection, ())

    @property
    def remedy(self) -> str:
        return f"Each document of a {self.schema.collection} is a JSON object with `{'`, `'.join(self._keys)}`."

    def of_json(self, place: str, record: Mapping[str, Any]) -> Document:
        for key in self._keys:
            if key not in record:
                raise InputError(f"{place}: the document has no `{key}`. {self.remedy}")
        others = record
        match self.schema.collection:
            case CollectionClass.JSON:
                contents = self._text(place, record, CONTENTS)
            case CollectionClass.VECTORS:
                contents = self._repeated_tokens(place, record["vector"])
            case CollectionClass.BEIR_FLAT:
                contents, others = f"{self._text(place, record, 'title')}\n{self._text(place, record, 'text')}", {}
            case _:
                contents, others = self._text(place, record, "text"), {"title": record["title"]}
        fields = [
            self._text(place, others, name) if name in others and name != _ALWAYS_STORED else None
            for name in self.schema.fields
        ]
        try:
            stored = self._stored(pretty(record) if self.schema.stores_raw else "", contents, fields)
        except RecursionError:
            raise InputError(f"{place}: the JSON is nested too deeply. {self.remedy}") from None
        if _ALWAYS_STORED in others:
            stored[_ALWAYS_STORED] = as_text(others[_ALWAYS_STORED])
        return Document(place, self._text(place, record, self._keys[0]), contents, fields, stored)

    def of_trec(self, place: str, docid: str, raw: str) -> Document:
        contents, fields = text_of(raw), list[str | None]([None] * len(self.schema.fields))
        return Document(place, docid, contents, fields, self._stored(raw, contents, fields))

    def stored_of_vector(self, place: str, record: Mapping[str, Any]) -> StoredFields:
        contents = self._repeated_tokens(place, record["vector"]) if self.schema.stores_contents else ""
        return self._stored(pretty(record) if self.schema.stores_raw else "", contents, [])

    def warn_of_weight(self, place: str, weight: float) -> None:
        self.warn(
            "weight",
            f"{place}: as in Anserini, a weight such as {weight:g} loses its fraction, and one below 1 is left out. "
            "To keep fractions, use `python -m gpusparse_pyserini.convert --vectors PATH --scale 100`.",
        )

    def _stored(self, raw: str, contents: str, fields: list[str | None]) -> StoredFields:
        stored = {"raw": raw} if self.schema.stores_raw else {}
        if self.schema.stores_contents:
            for name, text in zip((CONTENTS, *self.schema.fields), (contents, *fields), strict=True):
                if text is not None:
                    stored.setdefault(name, text)
        return stored

    def _text(self, place: str, record: Mapping[str, Any], key: str) -> str:
        if type(value := record[key]) is str:
            return value
        text = as_text(value)
        if not isinstance(value, int | float):
            self.warn(key, f"{place}: `{key}` is no string. As in Anserini, it is read as {text!r}.")
        return text

    def _repeated_tokens(self, place: str, vector: Any) -> str:
        """A vector as Anserini indexes it: a text with each token as often as its weight."""
        try:
            weights = msgspec.convert(vector, _VECTOR, strict=False)
        except msgspec.ValidationError as error:
            raise InputError(f"{place}: the vector is not tokens and their weights ({error}). {self.remedy}") from error
        if not sum((len(token) + 1) * abs(weight) for token, weight in weights.items()) < _MOST_REPEATS:
            raise InputError(
                f"{place}: the weights are too large to write each token that often. "
                "Give -impact and -pretokenized, and leave out -storeContents and -fields."
            )
        for weight in weights.values():
            if weight < 0 or weight % 1:
                self.warn_of_weight(place, weight)
        return "".join([f"{token} " * int(weight) for token, weight in weights.items()])


def in_batches(documents: Iterable[Document], schema: Schema, characters: int) -> Iterator[Texts]:
    """A batch may span files, since some collections have a file for each document."""
    batch, size = list[Document](), 0
    for document in documents:
        batch.append(document)
        texts = (document.contents, *document.fields, *document.stored.values())
        if (size := size + sum(map(len, filter(None, texts))) + _CHARACTERS_PER_DOCUMENT) >= characters:
            yield _as_texts(batch, schema)
            batch, size = [], 0
    if batch:
        yield _as_texts(batch, schema)


def _as_texts(batch: list[Document], schema: Schema) -> Texts:
    places, docids, contents, fields, stored = map(list, zip(*batch, strict=True))
    columns = dict(zip(schema.fields, map(list, zip(*fields, strict=True)), strict=True))
    return Texts("", places, docids, [None] * len(batch), contents, fields=columns, kept=stored)
