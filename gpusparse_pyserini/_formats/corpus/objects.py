"""Documents that are Python objects: dicts, named tuples, or pairs of a docid and a text or a vector."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import repeat, zip_longest
from typing import Any

import numpy as np

from ..._index.documents import Documents, Places
from ..._index.records import StoredFields
from ..._index.vocabulary import Vocabulary
from ..._util.arguments import Scale, checked
from ..._util.errors import InputError
from ..tables import names_among
from .roles import ID_NAMES, TEXT_NAMES, TITLE_NAMES, Reading, Record, as_json, checked_docid

ORIGIN = "Document"
_MOST_FIELDS = 1000
_VECTOR_ADVICE = 'Give each document as {"id": "d1", "vector": {"token": 3}}, or as ("d1", {"token": 3}).'


def as_records(documents: Iterable[Any], reading: Reading, docids: Iterable[str] | None = None) -> Iterator[Record]:
    """Each document's fields, numbered from 0. The ids may come from `docids`, or from a mapping's keys."""
    if docids is not None:
        documents = _paired(docids, documents)
    elif isinstance(documents, Mapping):
        documents = [documents] if _is_one_record(documents, reading) else documents.items()
    text_names = (*TEXT_NAMES, *TITLE_NAMES, "page_content", *reading.text_fields)
    return ((number, _fields(document, number, text_names), None) for number, document in enumerate(documents))


def vector_batches(
    records: Iterable[Record], vocabulary: Vocabulary, store: bool, postings: int
) -> Iterator[Documents]:
    batch = _VectorBatch(0)
    for count, (_, fields, _) in enumerate(records, 1):
        batch.add(fields, store)
        if len(batch.tokens) + len(batch.docids) >= postings:
            yield batch.as_arrays(vocabulary)
            batch = _VectorBatch(count)
    if batch.docids:
        yield batch.as_arrays(vocabulary)


class _VectorBatch:
    """Gathers vectors into arrays. Each is copied as it comes, since a generator may fill one dict again and again."""

    def __init__(self, first: int) -> None:
        self._first, self._scales = first, list[float]()
        self.docids, self.tokens = list[str](), list[str]()
        self._sizes, self._weights, self._stored = list[int](), list[np.ndarray](), list[StoredFields]()

    def add(self, fields: Mapping[str, Any], store: bool) -> None:
        place, vector = f"{ORIGIN} {self._first + len(self.docids)}", fields.get("vector")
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
        self._scales.append(checked("A scale", fields["gpusparse_scale"], Scale) if "gpusparse_scale" in fields else 1)
        self.tokens += vector

    def as_arrays(self, vocabulary: Vocabulary) -> Documents:
        rows = np.repeat(np.arange(len(self.docids)), self._sizes)
        tokens = vocabulary.numbers(self.tokens)
        weights = np.concatenate(self._weights)
        place = Places(ORIGIN, range(self._first, self._first + len(self.docids)))
        return Documents(self.docids, rows, tokens, weights, place, self._stored, scales=np.array(self._scales))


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


def _is_one_record(mapping: Mapping[Any, Any], reading: Reading) -> bool:
    """Whether the mapping's keys are the fields of one document, and not the ids of several."""
    if len(mapping) > _MOST_FIELDS:
        return False
    texts = [*names_among(mapping, TEXT_NAMES), *(name for name in reading.text_fields if name in mapping)]
    has_body = isinstance(mapping.get("vector"), Mapping) or any(
        not isinstance(mapping[name], Mapping) for name in texts
    )
    ids = [*names_among(mapping, ID_NAMES), *[reading.id_field] * (reading.id_field in mapping)]
    others = mapping.keys() - {*texts, *names_among(mapping, TITLE_NAMES), "metadata"}
    return has_body and (any(not isinstance(mapping[name], Mapping) for name in ids) or not others)


def _fields(document: Any, number: int, text_names: tuple[str, ...]) -> Mapping[str, Any]:
    if isinstance(document, Mapping):
        return document
    if hasattr(document, "page_content"):  # LangChain's Document
        return {name: getattr(document, name, None) for name in ("id", "page_content", "metadata")}
    if hasattr(document, "get_content"):  # LlamaIndex's node or Document. `node` is what its docstores keep
        node = {"__type__": document.get_type(), "__data__": document.to_dict() | {"embedding": None}}
        metadata = {"ref_doc_id": document.ref_doc_id, **document.metadata}
        return {"id": document.node_id, "contents": document.get_content("embed"), "metadata": metadata, "node": node}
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
        is_record = is_record or any(isinstance(body.get(name), str | list) for name in text_names)
        return {**body, "id": docid} if is_record else {"id": docid, "vector": body}
    raise InputError(
        f"{ORIGIN} {number} is a {type(document).__name__}. Give dicts, or pairs of a docid and a text or a vector, "
        "or pass `docids`."
    )
