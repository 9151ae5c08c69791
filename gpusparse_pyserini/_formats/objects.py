"""Documents that are Python objects: dicts, named tuples, or pairs of a docid and a text or a vector."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat, zip_longest
from typing import Any

import numpy as np

from .._core.documents import Documents
from .._core.store import StoredFields
from .._core.vocabulary import Vocabulary
from .._util.errors import InputError
from .records import ID_NAMES, TEXT_NAMES, Record, as_json, checked_docid, names_among

ORIGIN = "Document"
POSTINGS_PER_BATCH = 1 << 16
_VECTOR_ADVICE = 'Give each document as {"id": "d1", "vector": {"token": 3}}, or as ("d1", {"token": 3}).'


def as_records(documents: Iterable[Any], docids: Iterable[str] | None = None) -> Iterator[Record]:
    """Each document's fields, numbered from 0. With `docids`, or in a mapping, a document has no id of its own."""
    if docids is not None:
        documents = _paired(docids, documents)
    elif isinstance(documents, Mapping):
        documents = documents.items()
    return ((number, _fields(document, number), None) for number, document in enumerate(documents))


def vector_batches(records: Iterable[Record], vocabulary: Vocabulary, store: bool) -> Iterator[Documents]:
    batch = _VectorBatch(0)
    for number, fields, _ in records:
        batch.add(fields, store)
        if len(batch.tokens) + len(batch.docids) >= POSTINGS_PER_BATCH:
            yield batch.as_arrays(vocabulary)
            batch = _VectorBatch(number + 1)
    if batch.docids:
        yield batch.as_arrays(vocabulary)


class _VectorBatch:
    """It copies each vector as it comes, since a generator may fill one dict again and again."""

    def __init__(self, first: int) -> None:
        self._first = first
        self.docids, self.tokens = list[str](), list[str]()
        self._sizes, self._weights, self._stored = list[int](), list[np.ndarray](), list[StoredFields]()

    def place(self, row: int) -> str:
        return f"{ORIGIN} {self._first + row}"

    def add(self, fields: Mapping[str, Any], store: bool) -> None:
        place, vector = self.place(len(self.docids)), fields.get("vector")
        ids = ["id"] if "id" in fields else names_among(fields, ID_NAMES)
        if vector is None and names_among(fields, TEXT_NAMES):
            raise InputError(f"{place} has a text and no `vector`. To index texts, pass `encoder` or bm25=True.")
        if not ids or not isinstance(vector, Mapping):
            raise InputError(f"{place} has no {'dict as its `vector`' if ids else 'id'}. {_VECTOR_ADVICE}")
        if not all(map(isinstance, vector, repeat(str))):
            raise InputError(f"{place}: a token is not a string. Map a model's token numbers with its tokenizer.")
        try:
            self._weights.append(np.fromiter(vector.values(), np.float64, len(vector)))
            self.docids.append(checked_docid(fields[ids[0]], place))
            if store:
                self._stored.append(stored_fields(fields.get("contents"), as_json(fields)))
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{place}: {error}. {_VECTOR_ADVICE}") from error
        self._sizes.append(len(vector))
        self.tokens += vector

    def as_arrays(self, vocabulary: Vocabulary) -> Documents:
        rows = np.repeat(np.arange(len(self.docids)), self._sizes)
        tokens = vocabulary.numbers(self.tokens, len(rows))
        return Documents(self.docids, rows, tokens, np.concatenate(self._weights), self.place, self._stored)


def stored_fields(contents: Any, raw: str) -> StoredFields:
    """What is stored of a document that is given as a vector."""
    return {"contents": str(contents), "raw": raw} if isinstance(contents, str) else {"raw": raw}


def _paired(docids: Iterable[str], documents: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    remedy, end = "Give `docids` a list with a string for each document.", object()
    if not isinstance(docids, Iterable) or isinstance(docids, str | set | frozenset):
        raise InputError(remedy)
    for docid, document in zip_longest(docids, documents, fillvalue=end):
        if docid is end or document is end:
            raise InputError(f"There are {'more' if docid is end else 'fewer'} documents than docids. {remedy}")
        yield docid, document  # type: ignore[misc]


def _fields(document: Any, number: int) -> Mapping[str, Any]:
    if isinstance(document, Mapping):
        return document
    if hasattr(document, "_asdict"):
        fields = document._asdict()
        if "text" not in fields and hasattr(document, "default_text"):  # ir_datasets knows which fields make the text
            fields["contents"] = document.default_text()
        return fields
    if isinstance(document, tuple | list) and len(document) == 2:
        docid, body = document
        if not isinstance(body, Mapping):
            return {"id": docid, "contents": body}
        is_record = "vector" in body and isinstance(body["vector"], Mapping)
        is_record = is_record or any(isinstance(body.get(name), str) for name in TEXT_NAMES)
        return {**body, "id": docid} if is_record else {"id": docid, "vector": body}
    raise InputError(
        f"{ORIGIN} {number} is a {type(document).__name__}. Give dicts, or pairs of a docid and a text or a vector, "
        "or pass `docids`."
    )
