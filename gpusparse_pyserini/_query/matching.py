"""Finding the documents that a filter on fields allows, one segment at a time."""

import difflib
import operator
from collections import OrderedDict
from functools import partial, reduce
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from .._index.index import Index
from .._index.part import Part
from .._index.records import METADATA, TEXT_FIELDS
from .._index.segments.metadata import Kind, Metadata, as_bytes
from .._index.segments.metadata_loops import shortened
from .._index.segments.segment import Segment
from .._index.strings import StringTable, as_numpy, compute
from .._util.arrays import bits_for, is_among, set_bits
from .._util.errors import InputError
from .._util.threads import ProcessLock
from .filters import DocBits, DocSet
from .where import ORDERINGS, Comparison, Condition, comparisons

_DOCS_PER_LISTED = 32  # a filter that allows a larger share of a segment is smaller as bits
_ALWAYS_LISTED = 2048
_KEPT_BYTES_PER_DOC, _KEPT_BYTES, _BYTES_PER_ENTRY = 32, 1 << 22, 1024  # of the results that a segment keeps
_NAMES_SHOWN, _NAMES_COMPARED = 12, 500


class _Results:
    """The most recently used filters of one segment. They outlast commits, and so do their copies on a GPU."""

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, ProcessLock()
        self._found = OrderedDict[str, tuple[DocSet | DocBits, int]]()

    def get(self, key: str) -> DocSet | DocBits | None:
        with self._lock:
            if key not in self._found:
                return None
            self._found.move_to_end(key)
            return self._found[key][0]

    def add(self, key: str, found: DocSet | DocBits) -> DocSet | DocBits:
        size = _BYTES_PER_ENTRY + len(key) + (found.docs if isinstance(found, DocSet) else found.bits).nbytes
        with self._lock:
            if key not in self._found:
                self._found[key], self._room = (found, size), self._room - size
            while self._room < 0 and len(self._found) > 1:
                self._room += self._found.popitem(last=False)[1][1]
        return found


_RESULTS = WeakKeyDictionary[Segment, _Results]()


class Where:
    """A Filter for indexes whose segments have their `metadata`."""

    def __init__(self, condition: Condition) -> None:
        self._condition, self._key, self.comparisons = condition, repr(condition), list(comparisons(condition))

    def check(self, index: Index) -> "Where":
        """Raise an error unless every field is in the index, with values of the kind that it is compared with."""
        for field, _, kind, values in self.comparisons if index.num_live_docs else ():
            if (kinds := kinds_of(index, field)) is None:
                raise _unknown_field(index, field)
            if kinds and kind and kind not in kinds:
                held = " and ".join(f"{each}s" for each in sorted(kinds - {"other"}))
                advice = "Give a value of that type." if held else "Those cannot be filtered."
                raise InputError(
                    f"The filter compares {field!r} with the {kind} {repr(values[0])[:40]}, but that field holds "
                    f"{held or 'objects or lists of floats'}. {advice}"
                )
        return self

    def for_part(self, part: Part) -> DocSet | DocBits:
        segment = part.segment
        if (results := _RESULTS.get(segment)) is None:
            results = _RESULTS.setdefault(segment, _Results(_KEPT_BYTES + _KEPT_BYTES_PER_DOC * segment.num_docs))
        return results.get(self._key) or results.add(
            self._key, _compact(_bits(self._condition, segment), segment.num_docs)
        )

    def is_known_in(self, segment: Segment) -> bool:
        return segment in _RESULTS and _RESULTS[segment].get(self._key) is not None

    def docs(self, index: Index) -> np.ndarray:
        """The int32 live documents that match, ascending."""
        docs = np.concatenate(
            [part.docs.start + set_bits(_bits(self._condition, part.segment), len(part.docs)) for part in index.parts]
        )
        return docs[~is_among(docs, index.deleted)]


def kinds_of(index: Index, field: str) -> set[Kind] | None:
    """The kinds of a field's values, or None if no document has it."""
    if field == "id":
        return {"string"}
    found = [each.metadata.kinds.get(name) for each in index.segments for name in (field, METADATA + field)]
    known = [kinds for kinds in found if kinds is not None]
    return set().union(*known) if known else None


def _unknown_field(index: Index, field: str) -> InputError:
    if field in TEXT_FIELDS:
        return InputError(f"The filter names {field!r}, which is a document's text. Put those words in the query.")
    names = {"id"} | {name.removeprefix(METADATA) for each in index.segments for name in each.metadata.kinds}
    closest = difflib.get_close_matches(field[:80], sorted(names)[:_NAMES_COMPARED], _NAMES_SHOWN, 0)
    return InputError(f"No document has the field {field[:80]!r}. Filter on one such as {', '.join(closest)}.")


def _bits(condition: Condition, segment: Segment) -> np.ndarray:
    """The documents that meet a condition, as `bits_for` gives them. The spare bits at the end may be set."""
    if not isinstance(condition, Comparison):
        parts = (_bits(part, segment) for part in condition.parts)
        return reduce(operator.and_ if condition.operator == "$and" else operator.or_, parts)
    found = _by_id(condition, segment) if condition.field == "id" else _by_field(condition, segment.metadata)
    return ~found if condition.operator == "$nin" else found


def _by_id(comparison: Comparison, segment: Segment) -> np.ndarray:
    wanted = StringTable.of(comparison.values)
    if comparison.operator in ORDERINGS:
        docs = np.flatnonzero(_passes(comparison.operator, wanted.as_arrow(), segment.docids.as_arrow()))
    else:
        docs, _ = segment.docids.find(wanted, segment.tie_order)
    return bits_for(docs, segment.num_docs)


def _by_field(comparison: Comparison, metadata: Metadata) -> np.ndarray:
    field, kind, values = comparison.field, comparison.kind or "string", comparison.values
    test = partial(_passes, comparison.operator, as_bytes(kind, map(shortened, values) if kind == "string" else values))
    inner = metadata.bits_where(METADATA + field, kind, test)
    for each in metadata.kinds.get(field, ()) if inner.any() else ():  # a field of the record hides one of `metadata`
        inner &= ~metadata.bits_where(field, each, lambda values: np.ones(len(values), bool))
    return inner | metadata.bits_where(field, kind, test)


def _passes(test: str, operands: pa.Array, values: pa.Array) -> np.ndarray:
    if test in ORDERINGS or len(operands) == 1:
        return as_numpy(compute().call_function(ORDERINGS.get(test, "equal"), [values, operands[0]]))
    return as_numpy(compute().is_in(values, operands))


def _compact(bits: np.ndarray, doc_count: int) -> DocSet | DocBits:
    if np.bitwise_count(bits).sum(dtype=np.int32) <= max(_ALWAYS_LISTED, doc_count // _DOCS_PER_LISTED):
        return DocSet(set_bits(bits, doc_count), is_allowed=True)
    return DocBits(bits)
