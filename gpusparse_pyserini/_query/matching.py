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
from .._index.segments.metadata import Column, Kind, as_bytes
from .._index.segments.metadata_loops import shortened
from .._index.segments.segment import Segment
from .._index.strings import as_numpy, compute
from .._util.errors import InputError
from .._util.threads import ProcessLock, parallel_map
from .filters import DocBits, DocSet
from .where import ORDERINGS, Comparison, Condition, comparisons

_DOCS_PER_LISTED = 32  # a filter that allows a larger share of a segment is smaller as bits
_ALWAYS_LISTED = 2048
_KEPT_BYTES_PER_DOC, _KEPT_BYTES, _BYTES_PER_ENTRY = 32, 1 << 22, 1024  # of the results that a segment keeps
_NAMES_SHOWN = 12

Operands = dict[int, pa.Array]  # by the `id` of their Comparison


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
        return results.get(self._key) or results.add(self._key, _compact(self._matches(segment)))

    def is_known_in(self, segment: Segment) -> bool:
        return segment in _RESULTS and _RESULTS[segment].get(self._key) is not None

    def docs(self, index: Index) -> np.ndarray:
        """The int32 live documents that match, ascending."""
        matches = np.concatenate([self._matches(segment) for segment in index.segments])
        matches[index.deleted] = False
        return np.flatnonzero(matches).astype(np.int32)

    def _matches(self, segment: Segment) -> np.ndarray:
        operands = {id(each): _operands(each) for each in self.comparisons}
        chunks = parallel_map(partial(_holds, self._condition, operands, segment), range(len(segment.metadata.chunks)))
        return np.concatenate([np.empty(0, bool), *chunks])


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
    closest = difflib.get_close_matches(field[:80], names, _NAMES_SHOWN, 0)
    return InputError(f"No document has the field {field[:80]!r}. Filter on one such as {', '.join(closest)}.")


def _operands(comparison: Comparison) -> pa.Array:
    field, _, kind, values = comparison
    return as_bytes(kind or "string", map(shortened, values) if kind == "string" and field != "id" else values)


def _holds(condition: Condition, operands: Operands, segment: Segment, chunk: int) -> np.ndarray:
    """Whether each document of a chunk meets a condition."""
    if not isinstance(condition, Comparison):
        parts = (_holds(part, operands, segment, chunk) for part in condition.parts)
        return reduce(operator.and_ if condition.operator == "$and" else operator.or_, parts)
    (field, test, kind, _), metadata = condition, segment.metadata
    start, stop = metadata.starts[chunk : chunk + 2]
    compare = partial(_compare, test, operands[id(condition)], stop - start)
    if field == "id":
        found = compare(Column(segment.docids.slice(start, stop).as_arrow(), None, None))
    else:
        found = compare(kind and metadata.column(chunk, METADATA + field, kind))
        for each in metadata.chunks[chunk].fields.get(field, ()) if found.any() else ():  # which hide the inner field
            outer = metadata.column(chunk, field, each)
            found[slice(None) if outer is None or outer.docs is None else outer.docs] = False
        found |= compare(kind and metadata.column(chunk, field, kind))
    return ~found if test == "$nin" else found


def _compare(test: str, operands: pa.Array, doc_count: int, column: Column | None) -> np.ndarray:
    """Whether each document has a value that passes. Arrow tests each distinct value once."""
    found = np.zeros(doc_count, bool)
    if column is None:
        return found
    if test in ORDERINGS or len(operands) == 1:
        passes = compute().call_function(ORDERINGS.get(test, "equal"), [column.values, operands[0]])
    else:
        passes = compute().is_in(column.values, operands)
    passes = as_numpy(passes) if column.codes is None else as_numpy(passes).take(column.codes)
    if column.docs is None:
        return found | passes
    found[column.docs[passes]] = True
    return found


def _compact(matches: np.ndarray) -> DocSet | DocBits:
    if np.count_nonzero(matches) <= max(_ALWAYS_LISTED, len(matches) // _DOCS_PER_LISTED):
        return DocSet(np.flatnonzero(matches).astype(np.int32), is_allowed=True)
    return DocBits(np.append(np.packbits(matches, bitorder="little"), np.uint8(0)))
