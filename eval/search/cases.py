"""The cases of against_release.py, which runs this file once for each version of the package.

    python -P eval/search/cases.py ROOT IMPACT_INDEX TEXT_INDEX QUERIES

It uses only the package's public names, and nothing else in eval/, so that it runs with any release in ROOT.
Each line of standard input is a request, which gets a line of JSON:

    next       Set up the next case and run it once. The answer is its name, unit and digest, or null at the end.
    SECONDS    Repeat the case for this long, and at least once. The answer is its mean figure.
"""

import gc
import hashlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import gpusparse_pyserini
from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuLuceneSearcher, SearchArrays

K, LARGE_K, BATCH, CPU_BATCH = 1000, 10_000, 500, 128
SINGLE_K, SINGLE_QUERIES = 10, 100
THREADS, THREADED_QUERIES = 32, 1024
SMALL_GPU = "5G"

Searcher = GpuImpactSearcher | GpuLuceneSearcher


class Case(NamedTuple):
    name: str
    unit: str
    digest: str | None  # of the answers
    measure: Callable[[float], float]  # takes the seconds of a turn


def main(root: Path, impact: Path, text: Path, queries_dir: Path) -> None:
    if Path(gpusparse_pyserini.__file__).resolve().parents[1] != root.resolve():
        raise SystemExit(f"Python imported {gpusparse_pyserini.__file__}, and not the package in {root}.")
    # One query to a line, so that no two share a string, as when they are read from a topics file.
    queries = {path.stem: list(map(json.loads, path.read_text().splitlines())) for path in queries_dir.glob("*.jsonl")}
    cases = all_cases(impact, text, queries)
    for request in sys.stdin:
        if request.strip() == "next":
            case = next(cases, None)
            answer = case and {"name": case.name, "unit": case.unit, "digest": case.digest}
        else:
            answer = case.measure(float(request))
        print(json.dumps(answer), flush=True)


def all_cases(impact: Path, text: Path, queries: dict[str, list]) -> Iterator[Case]:
    splade, batch = queries["splade-pp"], queries["splade-pp"][:BATCH]
    yield opening_case("opening", GpuImpactSearcher, impact)
    yield opening_case("BM25: opening", GpuLuceneSearcher, text)
    with GpuImpactSearcher(impact) as searcher:
        yield from search_cases("", searcher, splade)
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
        yield arrays_case(f"gpu_memory {SMALL_GPU}: search_arrays", searcher, batch)
    with GpuLuceneSearcher(text) as searcher:
        yield from search_cases("BM25: ", searcher, queries["text"])
        yield score_case("BM25: score", searcher, queries["text"][:BATCH])
        yield from feedback_cases("BM25: ", searcher, queries["text"][:BATCH])
    with GpuImpactSearcher(impact, device="cpu") as searcher:
        yield arrays_case("CPU: search_arrays", searcher, batch[:CPU_BATCH])
    with GpuLuceneSearcher(text, device="cpu") as searcher:
        yield arrays_case("CPU: BM25: search_arrays", searcher, queries["text"][:BATCH])


def opening_case(name: str, searcher_class: type[Searcher], folder: Path) -> Case:
    def measure(_: float) -> float:
        forget_cached_memory()
        start = time.perf_counter()
        with searcher_class(folder):
            return 1000 * (time.perf_counter() - start)

    measure(0)  # compiles, and fills the file cache
    return Case(name, "ms", None, measure)


def forget_cached_memory() -> None:
    """torch keeps the memory that release 0.1.0 frees, which would spare its next opening the time to allocate."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.cuda.is_available() and (free_pinned := getattr(torch._C, "_host_emptyCache", None)):  # noqa: SLF001
        free_pinned()


def search_cases(prefix: str, searcher: Searcher, queries: list) -> Iterator[Case]:
    batch, threaded = queries[:BATCH], queries[:THREADED_QUERIES]
    topics = {str(number): query for number, query in enumerate(queries)}
    qids = list(topics)[:BATCH]
    yield arrays_case(f"{prefix}search_arrays", searcher, batch)
    yield timed_case(f"{prefix}batch_search", partial(searcher.batch_search, batch, qids, K), len(batch))
    yield timed_case(f"{prefix}retrieve, all queries", partial(searcher.retrieve, topics, K), len(topics))
    yield singles_case(f"{prefix}search, k={SINGLE_K}", searcher, queries)
    shares = [threaded[first::THREADS] for first in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as threads:
        yield timed_case(
            f"{prefix}search, k={SINGLE_K}, {THREADS} threads",
            lambda: list(threads.map(partial(search_each, searcher), shares)),
            len(threaded),
        )


def filter_cases(searcher: Searcher, queries: list) -> Iterator[Case]:
    """A filter looks its docids up once, so only the case with new filters includes that time."""
    best, rng = found_docids(searcher, queries, 10), np.random.default_rng(0)

    def allowing(count: int) -> DocFilter:
        docs = rng.choice(searcher.num_docs, min(count, searcher.num_docs), replace=False)
        return DocFilter(allow=map(str, docs.tolist()))  # a synthetic document's id is its number

    def excluding_the_best() -> list[DocFilter]:
        return [DocFilter(exclude=docids) for docids in best]

    search, some_allowed = partial(searcher.search_arrays, queries, K), [allowing(20_000) for _ in range(50)]
    for name, call in {
        "each query excludes its top 10": partial(search, filter=excluding_the_best()),
        "each query excludes its top 10, new filters": lambda: search(filter=excluding_the_best()),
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


def arrays_case(name: str, searcher: Searcher, queries: list) -> Case:
    return timed_case(name, partial(searcher.search_arrays, queries, K), len(queries))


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

    digest = hashlib.sha256()
    for part in bytes_of(call()):
        digest.update(part)
    return Case(name, "us a query", digest.hexdigest()[:16], measure)


def bytes_of(answer: Any) -> Iterator[bytes]:
    """An answer's contents. Only the first BATCH queries of a `Run` count, since it makes objects for their hits."""
    if isinstance(answer, SearchArrays):
        yield from bytes_of([answer.offsets, answer.lucene_docids, answer.scores])
    elif isinstance(answer, np.ndarray):
        yield answer.tobytes()
    elif isinstance(answer, Mapping):
        yield repr(list(answer)).encode()
        yield from bytes_of([answer[qid] for qid in list(answer)[:BATCH]])
    elif answer and hasattr(answer[0], "docid"):
        yield repr([(hit.docid, hit.score, hit.lucene_docid) for hit in answer]).encode()
    else:
        for each in answer:
            yield from bytes_of(each)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
