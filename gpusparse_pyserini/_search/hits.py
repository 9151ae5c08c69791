"""Hits as Python objects, as Pyserini returns them."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .._java.documents import StoredDocuments
from .._query.results import SearchArrays, docids_of
from .._util import public
from .._util.errors import InputError
from .hit_classes import Hit, PairHit, make_hits

# Pickles find a PairHit through its public base, and so name no private module.
PairHit.__qualname__ = "Hit._Pair"
public(Hit)._Pair = public(PairHit)  # type: ignore[attr-defined]  # noqa: SLF001


def hit_lists(
    arrays: SearchArrays, hit_type: type[Hit], documents: StoredDocuments | None, rows: range | None = None
) -> list[list[Hit]]:
    """A list of hit objects for each of some queries, by default all."""
    offsets = arrays.offsets[rows.start : rows.stop + 1] if rows else arrays.offsets
    docids = docids_of(arrays, slice(offsets[0], offsets[-1]))
    return make_hits(hit_type, documents, offsets, arrays.lucene_docids, arrays.scores, docids)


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
