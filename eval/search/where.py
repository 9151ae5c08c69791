"""Time filters on fields: a new one, and the rate of searches with one that was used before.

The collection is synthetic. Each document has one of 100 tenants, a time within 25 years, and that time's year.
The script stops unless each filter's hits are those of a list of the docids that it should allow.
"""

import argparse
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from eval.common.setup import DEVICE, Results, agree, arguments, collection
from eval.common.timing import seconds, summary
from eval.synthetic.vectors import TENANTS, read_queries, stored_records
from gpusparse_pyserini import DocFilter, GpuImpactSearcher

BATCH, CPU_BATCH, CHECKED_QUERIES = 500, 64, 20
NEW_FILTERS, TURNS = 15, 9

# Each case has a filter that allows the same documents for any small number, and the same test for a record.
CASES: dict[str, tuple[Callable[[float], dict], Callable[[dict], bool]]] = {
    "one tenant, one year": (
        lambda small: {"tenant": "t7", "year": {"$gte": 2024 - small}},
        lambda record: record["tenant"] == "t7" and record["year"] >= 2024,
    ),
    "one tenant, five years": (
        lambda small: {"tenant": "t7", "year": {"$gte": 2020 - small}},
        lambda record: record["tenant"] == "t7" and record["year"] >= 2020,
    ),
    "ten tenants, half of the times": (
        lambda small: {"tenant": {"$in": TENANTS[:10]}, "time": {"$gte": f"2012-07-01 {small}"}},
        lambda record: record["tenant"] in TENANTS[:10] and record["time"] >= "2012-07-01",
    ),
    "all tenants but one, half of the years": (
        lambda small: {"tenant": {"$ne": "t7"}, "year": {"$gte": 2012 - small}},
        lambda record: record["tenant"] != "t7" and record["year"] >= 2012,
    ),
}


def main(args: argparse.Namespace) -> None:
    results, folder = Results(args.output), collection(args, args.docs, "stored")
    queries, records = read_queries(args.topics_dir, "splade-pp", BATCH), stored_records(args.docs)
    smalls = (1 / number for number in count(2))
    for device, batch in ({DEVICE: queries, "cpu": queries[:CPU_BATCH]}).items():
        with GpuImpactSearcher(folder, device=device) as searcher:
            for warming in (None, DocFilter(allow=["0"]), DocFilter(exclude=map(str, range(2000)))):
                searcher.search(queries[0], filter=warming)  # which loads the kernels
            filters: dict[str, Any] = {"no filter": None}
            for case, (where, test) in CASES.items():
                first, *later = (
                    1000 * seconds(lambda: searcher.search(queries[0], filter=DocFilter(where=where(next(smalls)))))
                    for _ in range(1 + NEW_FILTERS)
                )
                allowed = np.flatnonzero(np.resize(list(map(test, records)), args.docs))
                share = float(f"{len(allowed) / args.docs:.2g}")
                results.add(device=device, case=case, share=share, first_ms=round(first, 1), new_ms=summary(later))
                filters[case] = DocFilter(where=where(0))
                check(searcher, queries[:CHECKED_QUERIES], filters[case], allowed)
            own = [DocFilter(where={"tenant": tenant, "year": {"$gte": 2010}}) for tenant in TENANTS]
            filters["each query one of 100 tenants"] = [own[number % len(own)] for number in range(len(batch))]
            for k in (10, 1000):
                time_repeats(searcher, batch, k, filters, {"device": device, "k": k}, results)


def check(searcher: GpuImpactSearcher, queries: list, doc_filter: DocFilter, allowed: np.ndarray) -> None:
    listed = DocFilter(allow=map(str, allowed.tolist()))
    if not agree(*(searcher.search_arrays(queries, 1000, filter=each) for each in (doc_filter, listed))):
        raise SystemExit(f"{doc_filter} does not allow the right documents.")


def time_repeats(
    searcher: GpuImpactSearcher, batch: list, k: int, filters: dict[str, Any], labels: dict, results: Results
) -> None:
    """The filters take turns, after a turn that is not counted."""
    times: dict[str, list[float]] = {case: [] for case in filters}
    for _ in range(1 + TURNS * (5 if labels["device"] != "cpu" else 1) // 2):
        for case, each in filters.items():
            times[case].append(1e6 / len(batch) * seconds(lambda: searcher.search_arrays(batch, k, filter=each)))
    for case, (_, *measured) in times.items():
        kept = round(np.median(times["no filter"][1:]) / np.median(measured), 2)
        results.add(**labels, case=case, us_per_query=summary(measured), of_unfiltered_rate=kept)


if __name__ == "__main__":
    main(arguments(__doc__).parse_args())
