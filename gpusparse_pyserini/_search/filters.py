"""The documents that a user names: in a filter, or in lists to be scored."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from weakref import ref

import numpy as np

from .._index.index import Index
from .._index.strings import StringTable
from .._query.batch import DocSet
from .._util import public
from .._util.arrays import distinct, pack_pairs, unpack_pairs
from .._util.errors import InputError


@public
class DocFilter:
    """The docids that a search may return (`allow`), or may not (`exclude`).

    It acts before the top k are chosen. Ids that the index lacks are ignored. A filter looks its ids up
    once for each index, so keep it if you will use it again.
    """

    def __init__(self, *, allow: Iterable[str] | None = None, exclude: Iterable[str] | None = None) -> None:
        docids = exclude if allow is None else allow
        if docids is None or (allow is not None and exclude is not None):
            raise InputError("Give a DocFilter either `allow` or `exclude`.")
        is_collection = type(docids) is list or (isinstance(docids, Iterable) and not isinstance(docids, str))
        self._docids: list = list(docids) if is_collection else [None]
        self._is_allowed = allow is not None
        self._doc_sets: dict[ref[Index], DocSet] = {}  # a WeakKeyDictionary is several times slower
        for docid in self._docids:
            if not isinstance(docid, str):
                raise InputError("A DocFilter takes a collection of docids, each a string.")

    def __repr__(self) -> str:
        return f"<DocFilter: {'allow' if self._is_allowed else 'exclude'} {len(self._docids):,} docids>"

    def __getstate__(self) -> tuple[list[str], bool]:
        return self._docids, self._is_allowed  # what was looked up belongs to this process's indexes

    def __setstate__(self, state: tuple[list[str], bool]) -> None:
        self._docids, self._is_allowed = state
        self._doc_sets = {}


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


def doc_sets(filters: Sequence[DocFilter | None], index: Index) -> list[DocSet | None]:
    """The documents that each of some filters names."""
    key = ref(index)
    new = [each for each in dict.fromkeys(filters) if each and key not in each._doc_sets]
    for each, docs in zip(new, _look_up(new, index), strict=True) if new else ():
        for known in list(each._doc_sets) if each._doc_sets else ():
            if known() is None:  # that index is gone
                each._doc_sets.pop(known, None)
        each._doc_sets[key] = DocSet(docs, each._is_allowed)
    return [each._doc_sets[key] if each else None for each in filters]


def _look_up(filters: Sequence[DocFilter], index: Index) -> list[np.ndarray]:
    """Each filter's distinct int32 documents, ascending, from one search and one sort for all of them."""
    starts, docids = StringTable.of_lists([each._docids for each in filters])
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
