"""Hits as Python objects, as Pyserini returns them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any, ClassVar

import msgspec
from msgspec.structs import astuple

from .._java.documents import StoredDocuments
from .._query.results import SearchArrays, docid_parts, docids_of
from .._util import public
from .._util.errors import GpuSparseError, InputError
from .hits_loops import make_hits

_FEW_HITS = 64  # whose docids are not worth sharing among cores


def _added_attribute(name: str, is_stored: bool = False) -> property:
    """An attribute that a script may set. Until then, one that `is_stored` is the document's field of that name."""

    def get(hit: "Hit") -> Any:
        if name in (added := astuple(hit)[3] or {}):
            return added[name]
        if not is_stored:
            raise AttributeError(f"'Hit' object has no attribute {name!r}")
        return (document := hit.lucene_document) and document.get(name)

    def put(hit: "Hit", value: Any) -> None:
        hit._added = (astuple(hit)[3] or {}) | {name: value}  # noqa: SLF001

    return property(get, put, doc=f"The stored field `{name}`, fetched now. None if it is not stored.")


@public
class Hit(msgspec.Struct, gc=False, omit_defaults=True):  # built in C and untracked, since batches make millions
    """One retrieved document. Like Pyserini's, it can be changed, hashed and given further attributes."""

    docid: str
    score: float
    lucene_docid: int
    _added: dict[str, Any] | None = None  # a `__dict__` for every hit would make batches a sixth slower

    _documents: ClassVar[StoredDocuments | None] = None

    @property
    def lucene_document(self) -> Any:
        """The stored fields, fetched now: a dict if the index keeps them, and otherwise Lucene's own object."""
        if self._documents is None:
            raise GpuSparseError("This hit does not know its index. Call `searcher.doc(hit.lucene_docid)`.")
        document = self._documents.by_id(self.lucene_docid)
        return document and document.lucene_document()

    raw, contents = _added_attribute("raw", is_stored=True), _added_attribute("contents", is_stored=True)

    def __setattr__(self, name: str, value: Any) -> None:
        """A new name becomes a property of the class. A `__getattr__` would slow the reading of every field."""
        if not hasattr(type(self), name):
            setattr(type(self), name, _added_attribute(name))
        getattr(type(self), name).__set__(self, value)

    def __eq__(self, other: object) -> bool:
        return astuple(self)[:3] == astuple(other)[:3] if isinstance(other, Hit) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.lucene_docid)  # scripts change `score` and `docid`, and this must stay

    def __repr__(self) -> str:
        return f"Hit(docid={self.docid!r}, score={self.score!r}, lucene_docid={self.lucene_docid!r})"

    def __reduce__(self) -> tuple:
        plain = PairHit if isinstance(self, PairHit) else Hit
        return plain, astuple(self)[:3], self._added and (None, self._added)  # pickle sets each as an attribute


class PairHit(Hit):
    """A hit that also unpacks as (docid, score), as those of a `Run` and of Pyserini's `SlimSearcher` do."""

    def __getitem__(self, place: int | slice) -> Any:
        return (self.docid, self.score)[place]

    def __len__(self) -> int:
        return 2


# Pickles find it through its public base, and so name no private module.
PairHit.__qualname__ = "Hit._Pair"
Hit._Pair = public(PairHit)  # type: ignore[attr-defined]  # noqa: SLF001


def hit_class(base: type[Hit], documents: StoredDocuments) -> type[Hit]:
    """A subclass for one searcher's hits. It holds their stored documents, so that no hit needs a field for them."""
    return type(Hit)("Hit", (base,), {"_documents": documents, "__module__": Hit.__module__})  # type: ignore[misc]


def hit_lists(arrays: SearchArrays, make_hit: type[Hit]) -> list[list[Hit]]:
    """A list of hit objects for each query of a new search."""
    if len(arrays.scores) <= _FEW_HITS:
        return make_hits(make_hit, arrays.offsets, arrays, docids_of(arrays, slice(None)))
    lists = []
    for (first, last), docids in docid_parts(arrays):
        lists += make_hits(make_hit, arrays.offsets[first : last + 1], arrays, docids)
    return lists


def checked_qids(query_count: int, qids: Iterable[Any]) -> list[Any]:
    """One distinct id for each query."""
    if isinstance(qids, str | bytes):
        raise InputError(f"Give a list of qids, and not the one string {qids!r}.")
    ids = list(qids)[:query_count]  # Pyserini ignores any more
    if len(ids) < query_count:
        raise InputError(f"There are {query_count} queries and only {len(ids)} qids. Give one for each.")
    if len(set(ids)) < len(ids):
        raise InputError(f"The qid {Counter(ids).most_common(1)[0][0]!r} is repeated. Give each query its own.")
    return ids
