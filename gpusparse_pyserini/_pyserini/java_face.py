"""`searcher.object`. In Pyserini it is Anserini's Java searcher, which scripts call to search with ready weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._java.documents import StoredDocuments
from .._query.batch import Vector
from .._search.hits import Hit, checked_qids

Search = Callable[[list[Vector], int], list[list[Hit]]]

_FROM_THE_SEARCHER = {
    "close": "close",
    "set_analyzer": "set_analyzer",
    "unset_rm3": "unset_rm3",
    "unset_rocchio": "unset_rocchio",
    "use_rm3": "is_using_rm3",
    "use_rocchio": "is_using_rocchio",
}
_FROM_LUCENE = ("get_similarity", "reader")


class _JavaSearcher:
    """What Anserini's two searchers share."""

    _from_the_searcher = _FROM_THE_SEARCHER

    def __init__(self, searcher: Any, documents: Callable[[], StoredDocuments]) -> None:
        self._searcher, self._documents = searcher, documents

    def get_total_num_docs(self) -> int:
        return self._searcher.num_docs

    def doc(self, docid: str | int) -> Any:
        return (document := self._documents().by_id(docid)) and document.object

    def doc_by_field(self, field: str, value: str) -> Any:
        return (document := self._documents().by_field(field, value)) and document.object

    def doc_contents(self, docid: str | int) -> str | None:
        return (document := self._documents().by_id(docid)) and document.contents()  # type: ignore[return-value]

    def doc_raw(self, docid: str | int) -> str | None:
        return (document := self._documents().by_id(docid)) and document.raw()  # type: ignore[return-value]

    def __getattr__(self, name: str) -> Any:
        if name in self._from_the_searcher:
            return getattr(self._searcher, self._from_the_searcher[name])
        if name in _FROM_LUCENE:
            return getattr(self._documents().java_searcher(), name)
        raise AttributeError(f"`searcher.object` has no {name!r} here. Use the searcher's own methods.")


class JavaTextSearcher(_JavaSearcher):
    """The methods of Anserini's `SimpleSearcher`, in their forms that take no query generator."""

    _from_the_searcher = _FROM_THE_SEARCHER | {
        name: name for name in ("get_similarity", "set_bm25", "set_language", "set_qld")
    }

    def search(self, query: str, k: int = 10) -> list[Hit]:
        return self._searcher.search(query, k)

    def search_fields(self, query: str, fields: Any, k: int) -> list[Hit]:
        return self._searcher.search(query, k, fields=_as_dict(fields))

    def batch_search(self, queries: Any, qids: Any, k: int, threads: int) -> "JavaMap":
        return self.batch_search_fields(queries, qids, k, threads, None)

    def batch_search_fields(self, queries: Any, qids: Any, k: int, threads: int, fields: Any) -> "JavaMap":
        return JavaMap(self._searcher.batch_search(_as_list(queries), _as_list(qids), k, fields=_as_dict(fields)))


class JavaImpactSearcher(_JavaSearcher):
    """The methods of Anserini's `SimpleImpactSearcher`. As there, no term is dropped for its idf."""

    def __init__(self, searcher: Any, search: Search, documents: Callable[[], StoredDocuments]) -> None:
        super().__init__(searcher, documents)
        self._search = search

    def search(self, query: Any, k: int = 10) -> list[Hit]:
        """The hits for a dict or a Java map of weights, or for text, which goes through the searcher's encoder."""
        return self._search([self._vector(query)], k)[0]

    def batch_search(self, queries: Any, qids: Any, k: int = 10, threads: int = 1) -> "JavaMap":
        """The hits under each qid. Both lists may be Python's or Java's."""
        vectors = list(map(self._vector, _as_list(queries)))
        return JavaMap(zip(checked_qids(len(vectors), _as_list(qids)), self._search(vectors, k), strict=True))

    batch_search_queries = batch_search

    def encode_with_onnx(self, text: str) -> "JavaMap":
        return JavaMap(self._searcher.encode(text))

    def _vector(self, query: Any) -> Vector:
        return self._searcher.encode(query) if isinstance(query, str) else _as_dict(query)


class JavaList(list):
    """A list that also has the reading methods of Java's collections."""

    size = list.__len__

    def toArray(self) -> list:
        return list(self)


class JavaMap(dict):
    """A dict that also has the reading methods of Java's maps."""

    size, containsKey = dict.__len__, dict.__contains__

    def keySet(self) -> JavaList:
        return JavaList(self)

    def entrySet(self) -> JavaList:
        return JavaList(map(_JavaEntry._make, self.items()))


class _JavaEntry(NamedTuple):
    key: Any
    value: Any

    def getKey(self) -> Any:
        return self.key

    def getValue(self) -> Any:
        return self.value


def _as_dict(items: Any) -> Any:
    if not hasattr(items, "entrySet"):
        return items
    return {entry.getKey(): entry.getValue() for entry in items.entrySet().toArray()}


def _as_list(items: Any) -> Any:
    return items.toArray() if hasattr(items, "toArray") else items
