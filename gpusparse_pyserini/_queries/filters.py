"""Restricting a search to some documents."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

import numpy as np

from .._errors import InputError
from .._index.reader import Index
from .batch import DocSet


class DocFilter:
    """The docids that a search may return (`allow`), or may not (`exclude`).

    It acts before the top k are chosen. Ids that the index lacks are ignored. A filter looks its ids up
    once for each index, so keep it if you will use it again.
    """

    def __init__(self, *, allow: Iterable[str] | None = None, exclude: Iterable[str] | None = None) -> None:
        docids = exclude if allow is None else allow
        if docids is None or (allow is not None and exclude is not None):
            raise InputError("Give a DocFilter either `allow` or `exclude`.")
        self._docids = list(docids)
        if isinstance(docids, str) or not all(isinstance(docid, str) for docid in self._docids):
            raise InputError("A DocFilter takes a collection of docids, each a string.")
        self._is_allowed = allow is not None
        self._doc_sets: WeakKeyDictionary[Index, DocSet] = WeakKeyDictionary()

    def _doc_set(self, index: Index) -> DocSet:
        if index not in self._doc_sets:
            docs, _ = index.find_docs(self._docids)
            self._doc_sets[index] = DocSet(np.unique(docs), self._is_allowed)
        return self._doc_sets[index]


Filters = DocFilter | Sequence[DocFilter | None] | None


def doc_sets(filters: Filters, index: Index, query_count: int) -> list[DocSet | None] | None:
    """One set for each query, from one filter for all of them or one for each."""
    if filters is None:
        return None
    if isinstance(filters, DocFilter):
        return [filters._doc_set(index)] * query_count
    if (
        not isinstance(filters, Sequence)
        or len(filters) != query_count
        or not all(each is None or isinstance(each, DocFilter) for each in filters)
    ):
        raise InputError("`filter` must be a DocFilter, or a list with a DocFilter or None for each query.")
    return [None if each is None else each._doc_set(index) for each in filters]
