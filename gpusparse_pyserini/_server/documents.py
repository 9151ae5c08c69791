"""A document's stored fields, in the forms that Search-R1's and Pyserini's clients read."""

from typing import Any

from .._index.records import StoredFields, record_of
from .messages import DocParameters, Fields

_IDS = ("id", "_id", "docid")
_TEXTS = ("body", "content", "contents", "text")  # the fields that Pyserini's max_doc_length cuts


def as_record(docid: str, stored: StoredFields) -> Fields:
    """The fields of the stored JSON record, with `id` and `contents`, whose first line is the title."""
    if not stored:  # only for speed, since a batch has thousands of hits
        return {"id": docid}
    if (record := record_of(stored) if "raw" in stored else {}) is None:
        return {"id": docid, "contents": stored["raw"], **stored}
    if "contents" in stored:
        return record | {"id": docid, "contents": stored["contents"]}
    if text := record.get("contents") or record.get("text") or record.get("segment"):
        title = record.get("title")
        record.setdefault("contents", f"{title}\n{text}" if title else text)
    return record | {"id": docid}


def as_pyserini_doc(stored: StoredFields, parameters: DocParameters) -> Any:
    """The stored record without its id, or only its one other field. Failing that, the stored text, or None."""
    doc: Any = stored.get("raw", stored.get("contents"))
    length = parameters.max_doc_length
    if not parameters.parse:
        return doc
    if (record := record_of(stored)) is not None:
        fields = {name: _as_text(value) for name, value in record.items() if name not in _IDS}
        doc = next(iter(fields.values())) if len(fields) == 1 else fields
    if length and isinstance(doc, dict):
        return {
            name: value[:length] if name.lower() in _TEXTS and isinstance(value, str) else value
            for name, value in doc.items()
        }
    return doc[:length] if isinstance(doc, str) else doc


def _as_text(value: Any) -> Any:
    return value if isinstance(value, dict | list) else str(value)
