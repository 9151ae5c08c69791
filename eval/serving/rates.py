"""The server's queries a second and latency, and its memory under a long load.

    python -m eval.serving.rates --work-dir DIR --topics-dir DIR --output FILE [--hold 300]

The collection is synthetic, and each query gets three stored passages, as in Search-R1. The queries are MS MARCO's
SPLADE++ dev queries, as dicts of weights. The server has its default settings, and the clients run on
the same machine.
"""

import sys
from collections.abc import Sequence
from urllib.parse import urlencode

import msgspec
import numpy as np
import torch

from eval.common.setup import DEVICE, Results, arguments, collection
from eval.common.timing import summary
from eval.serving.load import Server, answers, get, load, post, serving
from eval.synthetic.vectors import read_queries
from gpusparse_pyserini import GpuImpactSearcher

K, BATCH_CLIENTS, SINGLE_CLIENTS = 3, 4, 64
COMPARED_QUERIES, HOLD_STEPS = 200, 10


def retrieving(queries: list) -> bytes:
    return post("/retrieve", {"queries": queries, "topk": K, "return_scores": True})


def measure(server: Server, requests: Sequence[bytes], clients: int, size: int, seconds: float) -> dict:
    """Five rounds after a warm-up, of requests that have `size` queries each."""
    _, *rounds = (load(server, [(requests, clients)], seconds)[0] for _ in range(6))
    return {
        "clients": clients,
        "errors": sum(each.errors for each in rounds),
        "queries_per_second": summary([size * len(each.latencies) / each.seconds for each in rounds]),
        "median_ms": summary([1000 * np.median(each.latencies) for each in rounds]),
        "p99_ms": summary([1000 * np.percentile(each.latencies, 99) for each in rounds]),
    }


def memory_of(server: Server) -> tuple[int, int]:
    """The megabytes that the server has on the host, without mapped files, and those in use on the GPU."""
    host = server.process.memory_info()
    return round((host.rss - host.shared) / 1e6), round(
        np.diff(torch.cuda.mem_get_info())[0] / 1e6
    ) if DEVICE == "cuda" else 0


def hold(server: Server, batches: Sequence[bytes], singles: Sequence[bytes], seconds: float, results: Results) -> None:
    """Both loads at once. Memory is read after each tenth of the time."""
    counts, errors, memory = np.zeros(2, int), 0, []
    for _ in range(HOLD_STEPS):
        loads = load(server, [(batches, BATCH_CLIENTS), (singles, SINGLE_CLIENTS)], seconds / HOLD_STEPS)
        counts += [len(each.latencies) for each in loads]
        errors += sum(each.errors for each in loads)
        memory.append(memory_of(server))
    host_mb, gpu_mb = zip(*memory, strict=True)
    batch_count, single_count = counts.tolist()
    results.add(
        case="both at once",
        seconds=seconds,
        batches=batch_count,
        single_requests=single_count,
        errors=errors,
        anonymous_mb=host_mb,
        gpu_mb=gpu_mb,
    )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--batch", type=int, default=500, help="queries in a request")
    parser.add_argument("--seconds", type=float, default=2, help="of each round")
    parser.add_argument("--hold", type=float, default=300, help="seconds of the long load")
    args = parser.parse_args()
    results, index = Results(args.output), collection(args, args.docs, "stored")
    queries, batch = read_queries(args.topics_dir, "splade-pp"), args.batch

    batches = [retrieving(queries[start : start + batch]) for start in range(0, len(queries) - batch + 1, batch)]
    singles = [retrieving([query]) for query in queries]
    texts = (msgspec.json.encode(query) for query in queries)
    gets = [get(f"/v1/{index.name}/search?{urlencode({'query': text, 'hits': K})}") for text in texts]
    with serving("gpusparse_pyserini.serve", "--index", index) as server:
        [answer] = answers(server, batches[:1])
        found = [[(hit["document"]["id"], hit["score"]) for hit in hits] for hits in answer["result"]]
        expected = GpuImpactSearcher(index, device="cpu").retrieve(dict(enumerate(queries[:COMPARED_QUERIES])), K)
        if found[:COMPARED_QUERIES] != [list(map(tuple, hits)) for hits in expected.values()]:
            sys.exit("The server's hits are not the library's.")
        for case, requests, clients, size in [
            (f"POST /retrieve, {batch} queries", batches, 1, batch),
            (f"POST /retrieve, {batch} queries", batches, BATCH_CLIENTS, batch),
            ("POST /retrieve, one query", singles, 1, 1),
            ("POST /retrieve, one query", singles, SINGLE_CLIENTS, 1),
            ("GET search", gets, SINGLE_CLIENTS, 1),
        ]:
            results.add(case=case, **measure(server, requests, clients, size, args.seconds))
        if args.hold:
            hold(server, batches, singles, args.hold, results)


if __name__ == "__main__":
    main()
