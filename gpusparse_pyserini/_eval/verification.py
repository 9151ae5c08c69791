"""Running the same queries through us and through a reference, and comparing the hits."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from .._index.index import Index
from .._java.bridge import has_pyserini, java_errors
from .._java.lucene_folder import holds_source, is_lucene_index
from .._search.hits import Hit
from .._search.options import SearchOptions
from .._search.pipeline import Pipeline
from .._util.errors import InputError
from .references import LUCENE_MAX_TERMS, Answers, Queries, References, Search

_log = logging.getLogger(__name__)


class Difference(NamedTuple):
    qid: str
    rank: int
    ours: Hit | None
    theirs: Hit | None


@dataclass(frozen=True)
class Comparison:
    reference: str
    queries: int
    hits: int  # of the reference
    differences: list[Difference]  # the first in each query that has one
    our_seconds: float
    their_seconds: float


def find_lucene_source(index: Index) -> Path | None:
    """The Lucene index that this one was converted from, if Pyserini can still search it."""
    if index.source.kind != "lucene" or index.source.path is None:
        return None
    source = Path(index.source.path)
    if not holds_source(source, index.source):
        problem = f"{source} is gone or has changed since it was converted; name its copy with --lucene"
    elif not has_pyserini():
        problem = "Pyserini is not installed"
    else:
        return source
    _log.warning("Brute force is the reference, which checks the search but not the conversion: %s.", problem)
    return None


def compare(
    pipeline: Pipeline, options: SearchOptions, references: References, lucene: Path | None, queries: Queries
) -> list[Comparison]:
    """Compare our hits with Pyserini's on `lucene`, and with brute force where Pyserini cannot answer."""
    pipeline.search(list(queries.values()), options.replace(k=1))  # refuses bad weights before a reference meets them

    def ours(some: Queries) -> Answers:
        return dict(zip(some, pipeline.search(list(some.values()), options, Hit), strict=True))

    def by_brute_force(some: Queries) -> Answers:
        return {qid: references.brute_force(query, options.k) for qid, query in some.items()}

    comparisons = []
    if lucene is not None:
        if suitable := {qid: query for qid, query in queries.items() if references.suits_pyserini(query)}:
            comparisons.append(_compare_with_pyserini(ours, references, lucene, suitable, options.k))
        queries = {qid: query for qid, query in queries.items() if qid not in suitable}
        if queries:
            _log.info(
                "Pyserini takes at most %d terms, only whole weights, and for BM25 only text, so brute force checks "
                "the other queries.",
                LUCENE_MAX_TERMS,
            )
    if queries:
        comparisons.append(_compare(ours, "brute force", by_brute_force, queries))
    return comparisons


def _compare_with_pyserini(ours: Search, references: References, lucene: Path, queries: Queries, k: int) -> Comparison:
    if not is_lucene_index(lucene):  # Lucene would create the folder
        raise InputError(f"{lucene} is not a Lucene index. Give the folder that holds its segments_N file.")
    with java_errors(f"Pyserini cannot open {lucene}"):
        theirs = references.pyserini(lucene, k)
    with java_errors(f"Pyserini cannot search {lucene}"):
        return _compare(ours, "Pyserini", theirs, queries)


def _compare(our_search: Search, name: str, their_search: Search, queries: Queries) -> Comparison:
    ours, our_seconds = _timed(lambda: our_search(queries))
    theirs, their_seconds = _timed(lambda: their_search(queries))
    differences = [found for qid in queries if (found := _first_difference(qid, ours[qid], theirs[qid]))]
    return Comparison(name, len(queries), sum(map(len, theirs.values())), differences, our_seconds, their_seconds)


def _timed(search: Callable[[], Answers]) -> tuple[Answers, float]:
    search()  # both sides compile code and fill caches on their first pass
    start = time.perf_counter()
    return search(), time.perf_counter() - start


def _first_difference(qid: str, ours: list[Hit], theirs: list[Any]) -> Difference | None:
    expected = [Hit(hit.docid, hit.score, hit.lucene_docid) for hit in theirs]
    for rank, (our_hit, their_hit) in enumerate(zip_longest(ours, expected), 1):
        if our_hit != their_hit:
            return Difference(qid, rank, our_hit, their_hit)
    return None
