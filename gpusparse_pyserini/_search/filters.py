"""The documents that a user names: in a filter, or in lists to be scored."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any
from weakref import ref

import numpy as np

from .._index.index import Index
from .._index.strings import StringTable
from .._java.documents import load_metadata
from .._query.filters import DocSet, Filter
from .._query.matching import Where
from .._query.where import Comparison, Junction, parse
from .._util import public
from .._util.arrays import distinct, pack_pairs, unpack_pairs
from .._util.errors import InputError


@public
class DocFilter:
    """The documents that a search may return. It acts before the top k are chosen.

    A filter is looked up once for each index, so keep it if you will use it again.

    Args:
        allow: The only docids that may be returned. Ids that the index lacks are ignored.
        exclude: Docids that may not be returned. Give this or `allow`, not both.
        where: Conditions on stored documents' fields, such as `{"tenant": "acme", "year": {"$gte": 2020}}`.
    """

    _where: Where | None = None

    def __init__(
        self,
        *,
        allow: Iterable[str] | None = None,
        exclude: Iterable[str] | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> None:
        docids = exclude if allow is None else allow
        if (docids is None and where is None) or (allow is not None and exclude is not None):
            raise InputError("Give a DocFilter either `allow` or `exclude`, or `where`.")
        is_collection = type(docids) is list or (isinstance(docids, Iterable) and not isinstance(docids, str))
        self._docids: list = [] if docids is None else list(docids) if is_collection else [None]
        self._is_allowed = allow is not None
        self._found: dict[ref[Index], Filter] = {}  # a WeakKeyDictionary is several times slower
        for docid in self._docids:
            if not isinstance(docid, str):
                raise InputError("A DocFilter takes a collection of docids, each a string.")
        if where is not None:
            ids = Comparison("id", "$in" if self._is_allowed else "$nin", "string", tuple(self._docids))
            self._where = Where(parse(where) if docids is None else Junction("$and", (parse(where), ids)))
            self._docids = []  # which the condition looks up

    def __repr__(self) -> str:
        if self._where:
            return f"<DocFilter: on {', '.join(dict.fromkeys(each.field for each in self._where.comparisons))}>"
        return f"<DocFilter: {'allow' if self._is_allowed else 'exclude'} {len(self._docids):,} docids>"

    def __getstate__(self) -> tuple:
        return self._docids, self._is_allowed, self._where  # what was looked up belongs to this process's indexes

    def __setstate__(self, state: tuple) -> None:
        self._docids, self._is_allowed, *where = state
        self._where = where[0] if where else None  # release 0.1.0 pickled two values
        self._found = {}


Filters = DocFilter | Sequence[DocFilter | None] | None


def per_query(filters: Filters, query_count: int) -> Sequence[DocFilter | None] | None:
    """Each query's filter, from one for all of the queries or a list with one for each."""
    if isinstance(filters, DocFilter):
        return [filters] * query_count
    if filters is not None and (
        not isinstance(filters, Sequence)
        or len(filters) != query_count
        or not all(issubclass(kind, DocFilter | None) for kind in set(map(type, filters)))
    ):
        raise InputError("`filter` must be a DocFilter, or a list with a DocFilter or None for each query.")
    return filters


def for_index(filters: Sequence[DocFilter | None], index: Index) -> list[Filter | None]:
    """Some filters with their docids looked up, and their fields checked."""
    key = ref(index)
    if new := [each for each in dict.fromkeys(filters) if each and key not in each._found]:
        for each, docs in zip(new, _look_up(new, index), strict=True):
            for known in list(each._found) if each._found else ():
                if known() is None:  # that index is gone
                    each._found.pop(known, None)
            each._found[key] = (
                each._where.check(load_metadata(index)) if each._where else DocSet(docs, each._is_allowed)
            )
    return [each._found[key] if each else None for each in filters]


def where_of(doc_filter: DocFilter) -> Where:
    assert doc_filter._where
    return doc_filter._where


def _look_up(filters: Sequence[DocFilter], index: Index) -> list[np.ndarray]:
    """Each filter's distinct int32 documents, ascending, from one search and one sort for all of them."""
    starts, docids = StringTable.of_lists([each._docids for each in filters])
    if not len(docids):
        return [np.empty(0, np.int32)] * len(filters)
    docs, places = index.find_docs(docids)
    owners, docs = unpack_pairs(distinct(pack_pairs(starts[1:].searchsorted(places, "right"), docs)))
    docs = docs.astype(np.int32)
    return [docs[start:stop] for start, stop in pairwise(owners.searchsorted(np.arange(len(starts))).tolist())]


def named_documents(index: Index, docids: Sequence[Sequence[str]], query_count: int) -> tuple[np.ndarray, np.ndarray]:
    """From a list of docids for each query: the int64 [queries + 1] offsets of the lists, and the int32 documents."""
    if len(docids) != query_count or any(isinstance(row, str) for row in docids):
        raise InputError(f"Give one list of docids for each of the {query_count} queries.")
    try:
        starts, wanted = StringTable.of_lists(docids)
    except TypeError:
        raise InputError("Docids must be strings, as `hit.docid` is.") from None
    return starts, index.docs_named(wanted)
