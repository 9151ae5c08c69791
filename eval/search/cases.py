"""The cases of against_release.py, which runs this file once for each version of the package.

    python -P eval/search/cases.py ROOT IMPACT_INDEX TEXT_INDEX QUERIES

It uses nothing else in eval/, and only the package's public names, so that it runs with any release in ROOT. The
exception is the engine alone, which a release is never asked to run. Each line of standard input is a request, which
gets a line of JSON:

    next       Set up the next case. The answer describes it, or is null at the end.
    check      Run the case once. The answer is a digest of what it returned, or null.
    SECONDS    Repeat the case for this long, and at least once. The answer is its mean figure.
"""

import gc
import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import gpusparse_pyserini
from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuLuceneSearcher, SearchArrays

K, LARGE_K, MINING_K, BATCH, CPU_BATCH = 1000, 10_000, 200, 500, 128
SINGLE_K, SINGLE_QUERIES = 10, 100
THREADS, THREADED_QUERIES = 32, 1024
SMALL_GPU = "4G"

Searcher = GpuImpactSearcher | GpuLuceneSearcher


class Case(NamedTuple):
    name: str
    unit: str
    check: Callable[[], str | None]
    measure: Callable[[float], float]  # takes the seconds of a turn
    is_public: bool = True


def main(root: Path, impact: Path, text: Path, queries_dir: Path) -> None:
    if Path(gpusparse_pyserini.__file__).resolve().parents[1] != root.resolve():
        raise SystemExit(f"Python imported {gpusparse_pyserini.__file__}, and not the package in {root}.")
    # One query to a line, so that no two share a string, as when they are read from a topics file.
    queries = {path.stem: list(map(json.loads, path.read_text().splitlines())) for path in queries_dir.glob("*.jsonl")}
    cases = all_cases(impact, text, queries)
    for request in sys.stdin:
        if request.strip() == "next":
            case = next(cases, None)
            answer = case and {"name": case.name, "unit": case.unit, "is_public": case.is_public}
        elif request.strip() == "check":
            answer = case.check()
        else:
            answer = case.measure(float(request))
        print(json.dumps(answer), flush=True)


def all_cases(impact: Path, text: Path, queries: dict[str, list]) -> Iterator[Case]:
    splade, batch = queries["splade-pp"], queries["splade-pp"][:BATCH]
    yield opening_case("opening", GpuImpactSearcher, impact)
    yield opening_case("BM25: opening", GpuLuceneSearcher, text)
    with GpuImpactSearcher(impact) as searcher:
        yield from search_cases("", searcher, splade)
        yield from mining_cases(searcher, splade)
        yield arrays_case("search_arrays, batch 32", searcher, splade[:32])
        yield arrays_case("search_arrays, uniCOIL", searcher, queries["unicoil"])
        yield arrays_case("search_arrays, BRIGHT", searcher, queries["bright"])
        yield timed_case(f"search_arrays, k={LARGE_K}", partial(searcher.search_arrays, batch[:100], LARGE_K), 100)
        yield from filter_cases(searcher, batch)
        yield score_case("score", searcher, batch)
        yield from feedback_cases("", searcher, batch)
    with GpuImpactSearcher(impact, fractional_weights=True) as searcher:
        fractional = [{term: weight / 51.2 for term, weight in query.items()} for query in batch]
        yield arrays_case("search_arrays, fractional weights", searcher, fractional)
    with GpuImpactSearcher(impact, gpu_memory=SMALL_GPU) as searcher:
        yield arrays_case(f"gpu_memory {SMALL_GPU}: search_arrays", searcher, splade)
    with GpuLuceneSearcher(text) as searcher:
        yield from search_cases("BM25: ", searcher, queries["text"])
        yield score_case("BM25: score", searcher, queries["text"][:BATCH])
        yield from feedback_cases("BM25: ", searcher, queries["text"][:BATCH])
    with GpuImpactSearcher(impact, device="cpu") as searcher:
        yield arrays_case("CPU: search_arrays", searcher, batch[:CPU_BATCH])
        yield arrays_case(f"CPU: search_arrays, k={SINGLE_K}", searcher, batch[:CPU_BATCH], SINGLE_K)
    with GpuLuceneSearcher(text, device="cpu") as searcher:
        yield arrays_case("CPU: BM25: search_arrays", searcher, queries["text"][:BATCH])
        yield arrays_case(f"CPU: BM25: search_arrays, k={SINGLE_K}", searcher, queries["text"][:BATCH], SINGLE_K)


def opening_case(name: str, searcher_class: type[Searcher], folder: Path) -> Case:
    def measure(_: float) -> float:
        forget_cached_memory()
        start = time.perf_counter()
        with searcher_class(folder):
            return 1000 * (time.perf_counter() - start)

    return Case(name, "ms", lambda: searcher_class(folder).close(), measure)  # which compiles, and fills the file cache


def forget_cached_memory() -> None:
    """torch keeps the memory that release 0.1.0 frees, which would spare its next opening the time to allocate."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.cuda.is_available() and (free_pinned := getattr(torch._C, "_host_emptyCache", None)):  # noqa: SLF001
        free_pinned()


def search_cases(prefix: str, searcher: Searcher, queries: list) -> Iterator[Case]:
    def batch_search(batch: list) -> dict:
        return searcher.batch_search(batch, range(len(batch)), K)

    def read_hits(batch: list) -> dict:
        for hits in (found := batch_search(batch)).values():
            for hit in hits:
                _docid, _score = hit.docid, hit.score
        return found

    def with_docids(batch: list) -> SearchArrays:
        _docids = (hits := searcher.search_arrays(batch, K)).docids
        return hits

    topics, threaded = dict(enumerate(queries)), queries[:THREADED_QUERIES]
    yield arrays_case(f"{prefix}search_arrays", searcher, queries)
    yield engine_case(f"{prefix}the engine alone", searcher, queries)
    yield batches_case(f"{prefix}search_arrays, and its docids", with_docids, queries)
    yield batches_case(f"{prefix}batch_search", batch_search, queries)
    yield batches_case(f"{prefix}batch_search, and each docid and score", read_hits, queries)
    yield timed_case(f"{prefix}retrieve, all queries", partial(searcher.retrieve, topics, K), len(topics))
    yield singles_case(f"{prefix}search, k={SINGLE_K}", searcher, queries)
    shares = [threaded[first::THREADS] for first in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as threads:
        yield timed_case(
            f"{prefix}search, k={SINGLE_K}, {THREADS} threads",
            lambda: list(threads.map(partial(search_each, searcher), shares)),
            len(threaded),
        )


def mining_cases(searcher: Searcher, queries: list) -> Iterator[Case]:
    """As in mining hard negatives, where each query excludes its relevant document. Here that is its best hit."""

    def search(pairs: list) -> SearchArrays:
        filters = [DocFilter(exclude=best) for _, best in pairs]
        return searcher.search_arrays([query for query, _ in pairs], MINING_K, filter=filters)

    name, pairs = f"search_arrays, k={MINING_K}", list(zip(queries, found_docids(searcher, queries, 1), strict=True))
    yield arrays_case(name, searcher, queries, MINING_K)
    yield batches_case(f"{name}, new filters that exclude a document", search, pairs)


def filter_cases(searcher: Searcher, queries: list) -> Iterator[Case]:
    """A filter looks its docids up once, and these cases leave that time out."""
    best, rng = found_docids(searcher, queries, 10), np.random.default_rng(0)

    def allowing(count: int) -> DocFilter:
        docs = rng.choice(searcher.num_docs, min(count, searcher.num_docs), replace=False)
        return DocFilter(allow=map(str, docs.tolist()))  # a synthetic document's id is its number

    search, some_allowed = partial(searcher.search_arrays, queries, K), [allowing(20_000) for _ in range(50)]
    for name, call in {
        "each query excludes its top 10": partial(search, filter=[DocFilter(exclude=docids) for docids in best]),
        "each query allows a random 1,000": partial(search, filter=[allowing(1000) for _ in queries]),
        "each query allows a random 20,000": partial(search, filter=list(islice(cycle(some_allowed), len(queries)))),
        "one filter allows a random 10%": partial(search, filter=allowing(searcher.num_docs // 10)),
    }.items():
        yield timed_case(f"search_arrays, {name}", call, len(queries))


def feedback_cases(prefix: str, searcher: Searcher, queries: list) -> Iterator[Case]:
    searcher.set_rm3()
    yield arrays_case(f"{prefix}search_arrays, RM3", searcher, queries)
    yield singles_case(f"{prefix}search, k={SINGLE_K}, RM3", searcher, queries)
    searcher.unset_rm3()
    searcher.set_rocchio()
    yield arrays_case(f"{prefix}search_arrays, Rocchio", searcher, queries)
    searcher.unset_rocchio()


def score_case(name: str, searcher: Searcher, queries: list) -> Case:
    return timed_case(name, partial(searcher.score, queries, found_docids(searcher, queries, K)), len(queries))


def arrays_case(name: str, searcher: Searcher, queries: list, k: int = K) -> Case:
    return batches_case(name, partial(searcher.search_arrays, k=k), queries)


def engine_case(name: str, searcher: Searcher, queries: list) -> Case:
    @cache
    def searches() -> Iterator[Callable[[], Any]]:
        from gpusparse_pyserini._pyserini.searcher import pipeline_and_options  # which a release may not have

        pipeline, options = pipeline_and_options(searcher)
        batches = [pipeline.batch(pipeline.encode(batch, options), options) for batch in batches_of(queries)]
        return cycle([partial(pipeline.engine.search, batch, K) for batch in batches])

    return timed_case(name, lambda: next(searches())(), min(len(queries), BATCH))._replace(is_public=False)


def batches_case(name: str, call: Callable[[list], Any], queries: list) -> Case:
    """Each call gets the next batch of the queries."""
    turns = cycle(batches_of(queries))
    return timed_case(name, lambda: call(next(turns)), min(len(queries), BATCH))


def batches_of(queries: list) -> list[list]:
    return [queries[start : start + BATCH] for start in range(0, max(1, len(queries) - BATCH + 1), BATCH)]


def singles_case(name: str, searcher: Searcher, queries: list) -> Case:
    some = queries[:SINGLE_QUERIES]
    return timed_case(name, partial(search_each, searcher, some), len(some))


def search_each(searcher: Searcher, queries: list) -> list:
    return [searcher.search(query, SINGLE_K) for query in queries]


def found_docids(searcher: Searcher, queries: list, k: int) -> list[list[str]]:
    hits = searcher.search_arrays(queries, k)
    return [docids.tolist() for docids in np.split(hits.docids, hits.offsets[1:-1])]


def timed_case(name: str, call: Callable[[], Any], query_count: int) -> Case:
    """The time includes freeing the answer, and any garbage collection that the call causes."""

    def measure(seconds: float) -> float:
        start, calls, elapsed = time.perf_counter(), 0, 0.0
        while not calls or elapsed < seconds:
            call()
            calls, elapsed = calls + 1, time.perf_counter() - start
        return 1e6 * elapsed / calls / query_count

    def check() -> str:
        return hashlib.sha256(b"".join(bytes_of(call()))).hexdigest()[:16]

    return Case(name, "us a query", check, measure)


def bytes_of(answer: Any) -> Iterator[bytes]:
    """An answer's contents. Only the first BATCH queries of a `Run` count, since it makes objects for their hits."""
    if isinstance(answer, SearchArrays):
        yield from bytes_of([answer.offsets, answer.lucene_docids, answer.scores])
    elif isinstance(answer, np.ndarray):
        yield answer.tobytes()
    elif isinstance(answer, Mapping):
        yield repr(list(map(str, answer))).encode()
        yield from bytes_of([answer[qid] for qid in list(answer)[:BATCH]])
    elif answer and hasattr(answer[0], "docid"):
        yield repr([(hit.docid, hit.score, hit.lucene_docid) for hit in answer]).encode()
    else:
        for each in answer:
            yield from bytes_of(each)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
