"""A document's fields: those that are stored, those of its JSON record, and those of that record's `metadata`."""

from typing import Any

import msgspec

from .._util.lenient_json import DECODE_ERRORS, decode_leniently

StoredFields = dict[str, str]  # without the document's id

TEXT_FIELDS = ("contents", "text", "page_content", "raw")  # which are searched
WITHOUT_COLUMNS = ("id", "vector", *TEXT_FIELDS)
METADATA = "metadata."  # before a name, it means only the field inside `metadata`

_decode = msgspec.json.Decoder(dict).decode


def record_of(stored: StoredFields) -> dict[str, Any] | None:
    """None unless `raw` is a JSON object."""
    try:
        return decode_leniently(_decode, stored["raw"]) if "raw" in stored else None
    except DECODE_ERRORS:
        return None


def field_of(stored: StoredFields, name: str) -> Any:
    """A field's value, or None. A stored field hides one of the record, which hides one of `metadata`."""
    if name in stored:
        return stored[name]
    record = record_of(stored) or {}
    if (value := record.get(name)) is None and isinstance(metadata := record.get("metadata"), dict):
        return metadata.get(name.removeprefix(METADATA))
    return value
