"""Stored documents: in our index if it keeps them, and otherwise in the Lucene index that it was converted from."""

import logging
import operator
import re
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from .._index.index import DOCUMENT_LIMIT, Index
from .._index.manifest import Source
from .._index.records import TEXT_FIELDS, StoredFields, field_of
from .._index.segments.metadata import Metadata
from .._query.matching import Where
from .._query.where import parse
from .._util.errors import GpuSparseError, InputError
from .._util.threads import ProcessLock
from .bridge import has_pyserini, java_class, java_errors
from .exporter import NoStoredText, stored_documents
from .jvm import has_lost_jvm, refuse_after_fork
from .lucene_folder import holds_source, is_lucene_index

_log = logging.getLogger(__name__)
_loading_metadata = ProcessLock()
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,37}")


class StoredField(NamedTuple):
    """What a script reads of a Lucene field."""

    field_name: str
    text: str

    def name(self) -> str:
        return self.field_name

    def stringValue(self) -> str:
        return self.text


class StoredRecord(dict[str, str]):
    """A document's stored fields as a dict, which also has the reading methods of Lucene's `Document`."""

    def getField(self, name: str) -> StoredField | None:
        return StoredField(name, self[name]) if name in self else None

    def getFields(self, name: str | None = None) -> list[StoredField]:
        return [StoredField(*field) for field in self.items() if name in (None, field[0])]

    def getValues(self, name: str) -> list[str]:
        return [field.text for field in self.getFields(name)]


class Document:
    """A document's stored fields, with the methods of Pyserini's `Document`. A field not stored is None."""

    def __init__(self, lucene_document: Any) -> None:
        self.object = lucene_document

    def get(self, field: str) -> Any:
        """A stored field. In an index with `--store`, also one of the record or its `metadata`, with its own type."""
        if isinstance(self.object, dict):
            return field_of(self.object, field)
        refuse_after_fork()
        return self.object.get(field)

    def docid(self) -> str | None:
        return self.get("id")

    id = docid

    def contents(self) -> str | None:
        return self._stored("contents")

    def raw(self) -> str | None:
        return self._stored("raw")

    def lucene_document(self) -> Any:
        return self.object

    def _stored(self, field: str) -> str | None:
        return self.object.get(field) if isinstance(self.object, dict) else self.get(field)


class StoredDocuments:
    """An index's stored fields. If only its Lucene source has them, the first use starts Java and opens that."""

    def __init__(self, origin: Index | Source) -> None:
        self.source = origin.source if isinstance(origin, Index) else origin
        # Every hit holds this, and need not hold what searches work out.
        self._index = origin.bare() if isinstance(origin, Index) and origin.traits.has_store else None
        self._searcher: Any = None
        self._lock = threading.Lock()

    def by_id(self, docid: str | int) -> Document | None:
        """The document with this docid, if it is a string, or with this Lucene number. None if there is none."""
        if not isinstance(docid, str):
            try:
                docid = operator.index(docid)
            except TypeError:
                raise InputError(f"A docid is a string or Lucene's integer, not {docid!r}.") from None
            if not 0 <= docid < DOCUMENT_LIMIT:
                return None
        if self._index is not None:
            return _from_store(self._index, docid)
        return _wrapped(self.java_searcher().doc(docid))

    def by_field(self, field: str, value: str | float) -> Document | None:
        """The first document with this value. Lucene, if it is there, is asked before the records' fields are."""
        if not isinstance(field, str) or not isinstance(value, str if self._index is None else str | Real):
            raise InputError(f"Give the field and its value as strings, not {field!r} and {value!r}.")
        if self._index is not None and field == "id":
            return self.by_id(str(value))
        asks_lucene = self._index is None or (isinstance(value, str) and can_read_lucene(self.source))
        found = _wrapped(self.java_searcher().doc_by_field(field, value)) if asks_lucene else None
        if found or self._index is None:
            return found
        return next(map(self.by_id, _docs_with(self._index, field, value)), None)

    def has_texts(self) -> bool:
        """Whether the index stores texts, or else its Lucene source does, to judge by the first document."""
        return self._index is not None or (self.source.kind == "lucene" and any(self.texts([0])))

    def texts(self, docs: Sequence[int]) -> list[StoredFields]:
        """The stored fields of documents that exist, by their numbers. From Lucene, only `contents` and `raw`."""
        if self._index is not None:
            return self._index.stored_fields_of_all(docs)
        found = map(self.java_searcher().doc, docs)
        return [{name: text for name in ("contents", "raw") if each and (text := each.get(name))} for each in found]

    def close(self) -> None:
        if has_lost_jvm():
            return
        with self._lock:
            searcher, self._searcher = self._searcher, None
        if searcher is not None:
            searcher.close()

    def java_searcher(self) -> Any:
        """Anserini's `SimpleImpactSearcher` on the Lucene index."""
        refuse_after_fork()
        with self._lock:
            if self._searcher is None:
                folder = source_folder(self.source, self._index is not None)
                with java_errors(f"Cannot open {folder}"):
                    self._searcher = java_class("io.anserini.search.SimpleImpactSearcher")(str(folder))
            return self._searcher


def load_metadata(index: Index) -> Index:
    """Make sure that the index's segments have their `metadata`. With no store, it is read from Lucene's documents."""
    with _loading_metadata:
        for segment in (each for each in index.segments if "metadata" not in vars(each)):
            segment.metadata = segment.metadata if index.traits.has_store else _lucenes_metadata(index)
    return index


def _lucenes_metadata(index: Index) -> Metadata:
    if index.source.kind == "lucene":
        _log.info("Reading Lucene's stored documents for a filter. Convert it with --store to do that only once.")
        with suppress(NoStoredText):
            return Metadata.of(stored_documents(source_folder(index.source)), index.num_docs)
    raise InputError(
        "The index stores no documents, so it has no fields to filter on. Convert it again with --store, and with "
        "--corpus if its source has no texts."
    )


def can_read_lucene(source: Source) -> bool:
    """Whether Pyserini is installed, and `source_folder` would succeed."""
    with suppress(GpuSparseError):
        return has_pyserini() and bool(source_folder(source))
    return False


def source_folder(source: Source, has_store: bool = False) -> Path:
    """The Lucene index that an index was converted from. Raises an error if there is none, or it has changed."""
    if source.kind != "lucene" or source.path is None:
        advice = "For `doc` and a hit's text, convert with --store, which keeps the documents in the index itself."
        raise GpuSparseError(
            "This index was not converted from Lucene, or was updated since, so Lucene cannot serve it. "
            + ("This call needs a Lucene index." if has_store else advice)
        )
    folder = Path(source.path)
    if not is_lucene_index(folder):
        raise GpuSparseError(
            f"Stored documents come from the Lucene index {folder}, which is gone. "
            "Put it back, or convert it again from where it is now."
        )
    if not holds_source(folder, source):
        raise GpuSparseError(f"The Lucene index {folder} has changed since it was converted. Convert it again.")
    return folder


def _from_store(index: Index, docid: str | int) -> Document | None:
    if isinstance(docid, str):
        doc = index.find_doc(docid)
    else:
        doc, docid = (docid, index.docids[docid]) if index.has_number(docid) else (None, "")
    return None if doc is None else Document(StoredRecord({"id": docid, **index.stored_fields(doc)}))


def _docs_with(index: Index, field: str, value: str | float) -> Iterable[int]:
    """The live documents with this value. Pyserini takes only strings, so "2020" finds the number too."""
    if field in TEXT_FIELDS:  # which have no column
        documents = enumerate(index.all_stored_fields())
        return (doc for doc, stored in documents if field_of(stored, field) == value and index.is_live[doc])
    values = [value, int(value)] if isinstance(value, str) and _INTEGER.fullmatch(value) else [value]
    return Where(parse({"$or": [{field: each} for each in values]})).docs(index)


def _wrapped(lucene_document: Any) -> Document | None:
    return None if lucene_document is None else Document(lucene_document)
