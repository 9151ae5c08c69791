"""Restricting a search to some documents."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from .._core.batch import DocSet
from .._core.index import Index
from .._util.errors import InputError
from .._util.naming import public
from .._util.ranges import starts_of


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
        is_collection = isinstance(docids, Iterable) and not isinstance(docids, str)
        self._docids = list(docids) if is_collection else []
        if not is_collection or not all(isinstance(docid, str) for docid in self._docids):
            raise InputError("A DocFilter takes a collection of docids, each a string.")
        self._is_allowed = allow is not None
        self._doc_sets: WeakKeyDictionary[Index, DocSet] = WeakKeyDictionary()

    def __repr__(self) -> str:
        return f"<DocFilter: {'allow' if self._is_allowed else 'exclude'} {len(self._docids):,} docids>"

    def __getstate__(self) -> tuple[list[str], bool]:
        return self._docids, self._is_allowed  # what was looked up belongs to this process's indexes

    def __setstate__(self, state: tuple[list[str], bool]) -> None:
        self._docids, self._is_allowed = state
        self._doc_sets = WeakKeyDictionary()


Filters = DocFilter | Sequence[DocFilter | None] | None


def doc_sets(filters: Filters, index: Index, query_count: int) -> list[DocSet | None] | None:
    """Each query's documents, from one filter for all of the queries or a list with one for each."""
    if filters is None:
        return None
    if isinstance(filters, DocFilter):
        _look_up([filters], index)
        return [filters._doc_sets[index]] * query_count
    if (
        not isinstance(filters, Sequence)
        or len(filters) != query_count
        or not all(each is None or isinstance(each, DocFilter) for each in filters)
    ):
        raise InputError("`filter` must be a DocFilter, or a list with a DocFilter or None for each query.")
    _look_up({each for each in filters if each is not None}, index)
    return [None if each is None else each._doc_sets[index] for each in filters]


def _look_up(filters: Iterable[DocFilter], index: Index) -> None:
    """Find the documents of the filters that are new to this index, in one search for all of them."""
    new = [each for each in filters if index not in each._doc_sets]
    if new:
        docs, owners = index.find_docs([docid for each in new for docid in each._docids])
        cuts = np.searchsorted(owners, starts_of([len(each._docids) for each in new])).tolist()
        for each, (start, stop) in zip(new, pairwise(cuts), strict=True):
            each._doc_sets[index] = DocSet(_distinct(docs[start:stop]), each._is_allowed)


def _distinct(docs: np.ndarray) -> np.ndarray:
    """The distinct values, ascending. `np.unique` hashes before it sorts, which takes many times as long."""
    docs = np.sort(docs)
    return np.concatenate([docs[:1], docs[1:][docs[1:] != docs[:-1]]])
