"""The cases of against_release.py, which runs this once for each version, with that version first on the path.

    python eval/release_cases.py ROOT INDEPENDENT TOPICAL QUERIES OUTPUT

ROOT holds the package, and QUERIES a MODEL.jsonl for each model. OUTPUT gets a line of JSON for each case as it ends.
"""

import gc
import hashlib
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from release_adapter import engine_of, weighed
from timing import clocked, repeated, summary

import gpusparse_pyserini
from gpusparse_pyserini import DocFilter, GpuImpactSearcher, SearchArrays

K, BATCH = 1000, 500
LONE_QUERIES = 100
SMALL_GPU = "5G"

Queries = list[dict[str, int]]
Row = dict[str, Any]


def main(root: Path, independent: Path, topical: Path, queries_dir: Path, output: Path) -> None:
    if Path(gpusparse_pyserini.__file__).resolve().parents[1] != root.resolve():
        raise SystemExit(f"Python imported {gpusparse_pyserini.__file__}, and not the package in {root}.")
    # One query to a line, so that no two share a string, as when they are read from a topics file.
    queries = {path.stem: list(map(json.loads, path.read_text().splitlines())) for path in queries_dir.glob("*.jsonl")}
    with output.open("w") as lines:
        for row in all_cases(independent, topical, queries):
            print(json.dumps(row), file=lines, flush=True)
            print(f"  {row['case']}: {row['value']['median']} {row['unit']}", flush=True)


def all_cases(independent: Path, topical: Path, queries: dict[str, Queries]) -> Iterator[Row]:
    splade = queries["splade-pp"]
    with GpuImpactSearcher(independent) as searcher:
        yield from memory_cases(searcher, splade, "")
        yield engine_case("splade-pp, one query", searcher, singly(splade))
        for size in (32, BATCH):
            yield engine_case(f"splade-pp, batch {size}", searcher, [splade[:size]])
        yield engine_case("splade-pp, all queries", searcher, [splade])
        for model in ("splade-v3", "unicoil"):
            yield engine_case(f"{model}, batch {BATCH}", searcher, [queries[model][:BATCH]])
        yield engine_case("bright, all queries", searcher, [queries["bright"]])
        yield engine_case(f"fractional weights, batch {BATCH}", searcher, [splade[:BATCH]], divisor=51.2)
        yield from docid_cases(searcher, splade[:BATCH])
        yield from feedback_cases(searcher, splade[:BATCH])

    opening, searcher = timed_opening("opening, topical", topical, runs=1)
    with searcher:
        yield opening
        yield engine_case(f"topical, batch {BATCH}", searcher, [splade[:BATCH]])

    suffix = f", gpu_memory {SMALL_GPU}"
    opening, searcher = timed_opening(f"opening{suffix}", independent, runs=3, gpu_memory=SMALL_GPU)
    with searcher:
        yield opening
        yield from memory_cases(searcher, splade, suffix)
        yield engine_case(f"splade-pp, one query{suffix}", searcher, singly(splade))
        yield engine_case(f"splade-pp, batch {BATCH}{suffix}", searcher, [splade[:BATCH]])


def memory_cases(searcher: GpuImpactSearcher, queries: Queries, suffix: str) -> Iterator[Row]:
    """For a searcher that has not searched yet."""
    if torch.cuda.is_available():
        held = torch.cuda.memory_allocated()
        yield row_of(f"GPU memory of the index{suffix}", "GB", [held / 1e9])
        torch.cuda.empty_cache()  # of what opening needed
        torch.cuda.reset_peak_memory_stats()
        searcher.search_arrays(queries, K)
        yield row_of(f"peak GPU memory beside it{suffix}", "GB", [(torch.cuda.max_memory_reserved() - held) / 1e9])


def engine_case(name: str, searcher: GpuImpactSearcher, query_sets: list[Queries], divisor: float = 1) -> Row:
    batches = [weighed(searcher, queries) for queries in query_sets]
    batches = [replace(each, weights=(each.weights / np.float64(divisor)).astype(np.float32)) for each in batches]
    calls = [partial(engine_of(searcher).search, batch, K) for batch in batches]
    return timed_case(f"engine, {name}", calls, len(query_sets[0]))


def docid_cases(searcher: GpuImpactSearcher, queries: Queries) -> Iterator[Row]:
    """Filters and `score`. A filter looks its docids up once, so only the case with new filters times that."""
    hits, rng = searcher.search_arrays(queries, K), np.random.default_rng(0)
    found = [docids.tolist() for docids in np.split(hits.docids, hits.offsets[1:-1])]

    def allowing(count: int) -> DocFilter:
        docs = rng.choice(searcher.num_docs, min(count, searcher.num_docs), replace=False)
        return DocFilter(allow=map(str, docs.tolist()))  # a synthetic document's id is its number

    def excluding_the_best() -> list[DocFilter]:
        return [DocFilter(exclude=docids[:10]) for docids in found]

    search = partial(searcher.search_arrays, queries, K)
    for name, call in {
        "no filter": search,
        "each query excludes its top 10": partial(search, filter=excluding_the_best()),
        "each query excludes its top 10, with new filters": lambda: search(filter=excluding_the_best()),
        "each query allows a random 1,000": partial(search, filter=[allowing(1000) for _ in queries]),
        "one filter allows a random 10%": partial(search, filter=allowing(searcher.num_docs // 10)),
    }.items():
        yield timed_case(f"search_arrays, {name}", [call], len(queries))
    yield timed_case("score, each query's hits", [partial(searcher.score, queries, found)], len(queries))


def feedback_cases(searcher: GpuImpactSearcher, queries: Queries) -> Iterator[Row]:
    search = partial(searcher.search_arrays, k=K)
    searcher.set_rm3()
    yield timed_case(f"search_arrays, RM3, batch {BATCH}", [partial(search, queries)], len(queries))
    yield timed_case("search_arrays, RM3, one query", [partial(search, one) for one in singly(queries)], 1)
    searcher.unset_rm3()
    searcher.set_rocchio()
    yield timed_case(f"search_arrays, Rocchio, batch {BATCH}", [partial(search, queries)], len(queries))
    searcher.unset_rocchio()


def singly(queries: Queries) -> list[Queries]:
    return [[query] for query in queries[:LONE_QUERIES]]


def timed_case(name: str, calls: Sequence[Callable[[], Any]], queries_per_call: int) -> Row:
    """Make each call once for the digest, and then time them in turn. A call of under 0.1 s gets 20 runs or more."""
    digest, turns = hashlib.sha256(), cycle(calls)
    for call in calls:
        for array in arrays_of(call()):
            digest.update(array.tobytes())
    times = repeated(lambda: next(turns)(), least=max(2, len(calls)), most=25, budget=2)
    row = row_of(name, "us a query", [each * 1e6 / queries_per_call for each in times])
    return row | {"digest": digest.hexdigest()[:16]}


def arrays_of(answer: SearchArrays | np.ndarray | list[np.ndarray]) -> list[np.ndarray]:
    if isinstance(answer, SearchArrays):
        return [answer.offsets, answer.lucene_docids, answer.scores]
    return list(answer)


def row_of(name: str, unit: str, values: Sequence[float]) -> Row:
    return {"case": name, "unit": unit, "value": summary(values)}


def timed_opening(name: str, folder: Path, runs: int, **options: Any) -> tuple[Row, GpuImpactSearcher]:
    """The time to open an index in a process that has started torch and Triton, and the last searcher opened."""
    times: list[float] = []
    while True:
        forget_cached_memory()
        time, searcher = clocked(lambda: GpuImpactSearcher(folder, **options))
        times.append(time)
        if len(times) == runs:
            return row_of(name, "s", times), searcher
        searcher.close()


def forget_cached_memory() -> None:
    """torch keeps freed GPU and pinned memory, which would spare the next opening the time to allocate it."""
    gc.collect()
    torch.cuda.empty_cache()
    if torch.cuda.is_available() and (free_pinned := getattr(torch._C, "_host_emptyCache", None)):  # noqa: SLF001
        free_pinned()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
