"""How soon a searcher is ready that is made in memory from a tensor, and how fast it answers a tensor of queries.

    python -m eval.search.in_memory --output FILE [--docs 100000]

The tensor is synthetic and shaped like SPLADE++'s: 30,522 columns, with about 120 fractional weights in a row. Ready
means that `from_vectors` and a first search have returned. CUDA has started already, as in a program that trains.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import torch

import gpusparse_pyserini
from eval.common.setup import DEVICE, Results
from eval.common.timing import clocked, summary, timed

COLUMNS, DRAWS_PER_DOC, DRAWS_PER_QUERY = 30_522, 124, 45
QUERIES, K, SCALE, REPEATS = 1000, 1000, 100, 7


def draw(rows: int, draws: int) -> torch.Tensor:
    cumulative = (1 / (torch.arange(COLUMNS, device=DEVICE) + 50)).cumsum(0)
    columns = torch.searchsorted(cumulative, torch.rand(rows * draws, device=DEVICE) * cumulative[-1])
    places = torch.stack([torch.arange(rows, device=DEVICE).repeat_interleave(draws), columns])
    weights = torch.empty(rows * draws, device=DEVICE).exponential_(2)
    with torch.sparse.check_sparse_tensor_invariants():
        return torch.sparse_coo_tensor(places, weights, (rows, COLUMNS)).coalesce()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--docs", type=int, default=100_000)
    parser.add_argument("--output", type=Path, required=True, help="the JSON file to write")
    args = parser.parse_args()
    torch.manual_seed(0)
    results, documents, queries = Results(args.output), draw(args.docs, DRAWS_PER_DOC), draw(QUERIES, DRAWS_PER_QUERY)
    first_query = queries[0]

    def make_ready(tensor: torch.Tensor):
        searcher = gpusparse_pyserini.GpuImpactSearcher.from_vectors(tensor, scale=SCALE, fractional_weights=True)
        searcher.search(first_query)
        return searcher

    first, searcher = clocked(lambda: make_ready(documents))
    results.add(job="ready, the first time in a process", postings=len(documents.values()), seconds=round(first, 3))
    for layout, tensor in (("sparse", documents), ("dense", documents.to_dense())):
        times = []
        for _ in range(REPEATS):
            searcher.close()
            elapsed, searcher = clocked(lambda: make_ready(tensor))
            times.append(elapsed)
        results.add(job=f"ready, from a {layout} tensor", seconds=summary(times))

    def by_way_of_dicts():
        vectors: list[dict[str, float]] = [{} for _ in range(QUERIES)]
        for row, column, weight in zip(*queries.indices().tolist(), queries.values().tolist(), strict=True):
            vectors[row][names[column]] = weight
        return searcher.search_arrays(vectors, K)

    names = list(map(str, range(COLUMNS)))
    for job, search in (("a tensor", lambda: searcher.search_arrays(queries, K)), ("dicts", by_way_of_dicts)):
        results.add(job=f"{QUERIES} queries as {job}", seconds=timed(search))
    expected = (documents.values().double() * SCALE).round(), first_query.to_dense().double()[documents.indices()[1]]
    scores = torch.zeros(args.docs, device=DEVICE).double().index_add_(0, documents.indices()[0], torch.mul(*expected))
    if not np.allclose([hit.score for hit in searcher.search(first_query)], scores.topk(10).values.cpu(), atol=1e-3):
        sys.exit("The searcher's scores are not those of a product of the tensors.")


if __name__ == "__main__":
    main()
