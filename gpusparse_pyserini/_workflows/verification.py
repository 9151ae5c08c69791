"""Running the same queries through us and through a reference, and comparing the hits."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from .._anserini.bridge import has_pyserini, import_pyserini, java_errors
from .._anserini.lucene_folder import holds_source, is_lucene_index
from .._core.batch import Vector
from .._core.index import Index
from .._searchers.hits import Hit
from .._searchers.impact import GpuImpactSearcher
from .._util.errors import InputError
from .._util.machine import core_count
from .brute_force import brute_force, counted_terms

_log = logging.getLogger(__name__)
_LUCENE_MAX_TERMS = 1024

Queries = dict[str, str | Vector]  # text is pre-encoded
Answers = Mapping[str, list[Any]]  # our hits or Pyserini's, by qid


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
    searcher: GpuImpactSearcher, index: Index, lucene: Path | None, queries: Queries, k: int
) -> list[Comparison]:
    """Compare the searcher with Pyserini on `lucene`, and with brute force on `index` where Pyserini cannot answer."""
    min_idf = searcher.min_idf
    searcher.search_arrays(list(queries.values()), 1)  # refuses bad weights before anything else meets them

    def by_brute_force(some: Queries) -> Answers:
        return {qid: brute_force(index, searcher.encode(query), k, min_idf) for qid, query in some.items()}

    comparisons = []
    if lucene is not None:
        terms = {qid: len(counted_terms(index, searcher.encode(query), min_idf)) for qid, query in queries.items()}
        if short := {qid: query for qid, query in queries.items() if terms[qid] <= _LUCENE_MAX_TERMS}:
            comparisons.append(_compare(searcher, "Pyserini", _pyserini_search(lucene, k, min_idf), short, k))
        queries = {qid: query for qid, query in queries.items() if qid not in short}
        if queries:
            _log.info("Lucene takes at most %d terms, so brute force checks the longer queries.", _LUCENE_MAX_TERMS)
    if queries:
        comparisons.append(_compare(searcher, "brute force", by_brute_force, queries, k))
    return comparisons


def _pyserini_search(lucene: Path, k: int, min_idf: float) -> Callable[[Queries], Answers]:
    if not is_lucene_index(lucene):  # Lucene would create the folder
        raise InputError(f"{lucene} is not a Lucene index. Give the folder that holds its segments_N file.")
    with java_errors(f"Pyserini cannot open {lucene}"):
        searcher = import_pyserini("search.lucene").LuceneImpactSearcher(str(lucene), None, min_idf)
    count_tokens = searcher.query_encoder.encode

    def encode(query: str | Vector) -> Vector:
        """A query's weights as Python floats: Pyserini takes no dict as a query, and no NumPy number."""
        return count_tokens(query) if isinstance(query, str) else {term: float(query[term]) for term in query}

    searcher.query_encoder = SimpleNamespace(encode=encode)

    def search(queries: Queries) -> Answers:
        with java_errors(f"Pyserini cannot search {lucene}"):
            return searcher.batch_search(list(queries.values()), list(queries), min(k, searcher.num_docs), core_count())

    return search


def _compare(
    searcher: GpuImpactSearcher, name: str, reference: Callable[[Queries], Answers], queries: Queries, k: int
) -> Comparison:
    ours, our_seconds = _timed(lambda: searcher.batch_search(list(queries.values()), list(queries), k))
    theirs, their_seconds = _timed(lambda: reference(queries))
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
