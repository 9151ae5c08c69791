"""The server's rate and memory while another process updates its index ten times a second.

The documents are synthetic: for SPLADE with stored passages, and for BM25 without. The server takes turns with
one whose index is never updated. Each update adds a document, and deletes the best hit of one of a few probing queries.
A client keeps asking for those, and the script stops unless each answer is the CPU engine's for one of the commits.
"""

import argparse
import multiprocessing
import os
import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count, cycle
from pathlib import Path
from typing import Any

import numpy as np

from eval.common.setup import Results, arguments, collection
from eval.common.timing import summary
from eval.indexing.updates import Kind, kinds, linked_copy
from eval.serving.load import Server, answers, load, serving
from eval.serving.rates import BATCH_CLIENTS, SINGLE_CLIENTS, K, memory_of, retrieving
from gpusparse_pyserini import update_index

UPDATES_PER_SECOND, PROBES, PROBE_SECONDS, DEPTH = 10, 3, 0.05, 5000
_SERVE = "gpusparse_pyserini.serve"


def main(args: argparse.Namespace) -> None:
    results, args.sizes = Results(args.output), [20_000]
    for kind in kinds(args, np.random.default_rng(0)):
        source = collection(args, args.docs, "stored") if kind.name == "SPLADE" else kind.folder_of(args.docs)
        with linked_copy(source) as folder, ExitStack() as stack:
            servers = [stack.enter_context(serving(_SERVE, "--index", each)) for each in (source, folder)]
            measure(kind, folder, servers, args, results)


def measure(kind: Kind, folder: Path, servers: list[Server], args: argparse.Namespace, results: Results) -> None:
    """The second server's index, in `folder`, is the one that is updated."""
    queries = [query if isinstance(query, dict) else dict.fromkeys(query, 1) for query in kind.queries]
    probes, commits, probed = queries[:PROBES], [keep_commit(folder, 0)], []
    with kind.searcher(folder, device="cpu") as searcher:
        ranked = [[hit.docid for hit in searcher.search(query, DEPTH)] for query in probes]
    doomed = cycle([docid for row in zip(*ranked, strict=False) for docid in row] or ["0"])
    changes = (kind.draw_update(f"new{number}") | {"delete": [next(doomed)]} for number in count())
    cases = {
        f"{len(queries)} queries": ([retrieving(queries)], BATCH_CLIENTS, len(queries)),
        "one query": ([retrieving([query]) for query in queries], SINGLE_CLIENTS, 1),
    }
    memory, errors = [], 0
    for case, (requests, clients, size) in cases.items():
        rates, latencies = [[], []], [[], []]
        for server in servers:
            load(server, [(requests, clients)], args.seconds / 2)
        for is_updated, server in list(enumerate(servers)) * args.rounds:
            due = [next(changes) for _ in range(is_updated * max(1, round(args.seconds * UPDATES_PER_SECOND)))]
            with (
                in_a_process(partial(update, folder, due, len(commits)), commits.extend),
                in_a_process(
                    partial(probe, server.port, retrieving(probes), args.seconds), (probed if is_updated else []).extend
                ),
            ):
                [seen] = load(server, [(requests, clients)], args.seconds)
            rates[is_updated].append(size * len(seen.latencies) / seen.seconds)
            latencies[is_updated].append(seen.latencies)
            errors += seen.errors
            memory += [memory_of(server)] * is_updated
        kept = round(np.median(rates[1]) / np.median(rates[0]), 2)
        longest = [round(1000 * float(np.concatenate(each).max()), 1) for each in latencies]
        measured = {"quiet": summary(rates[0]), "updated": summary(rates[1]), "longest_ms": longest}
        results.add(kind=kind.name, case=case, clients=clients, **measured, of_quiet_rate=kept)
    host_mb, gpu_mb = zip(*memory, strict=True)
    delays = checked_delays(kind, folder, probes, commits, probed)
    totals = {"commits": len(commits) - 1, "checked_answers": len(probed), "errors": errors}
    results.add(kind=kind.name, **totals, age_ms=summary(delays), anonymous_mb=host_mb, gpu_mb=gpu_mb)


@contextmanager
def in_a_process(work: Callable[[], Any], take: Callable[[Any], None]) -> Iterator[None]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        future = pool.submit(work)
        yield
        take(future.result())


def keep_commit(folder: Path, number: int) -> tuple[float, Path]:
    """The time, and a copy of the index that shares its files."""
    return time.time(), shutil.copytree(folder, folder.with_name(f"commit{number}"), copy_function=os.link)


def update(folder: Path, changes: list[dict], first_number: int) -> list[tuple[float, Path]]:
    start, commits = time.perf_counter(), []
    for number, keywords in enumerate(changes):
        time.sleep(max(0, start + number / UPDATES_PER_SECOND - time.perf_counter()))
        update_index(folder, **keywords)
        commits.append(keep_commit(folder, first_number + number))
    return commits


def probe(port: int, request: bytes, seconds: float) -> list[tuple[float, tuple]]:
    """When each request was sent, and its hits."""
    stop, found = time.time() + seconds, []
    while (sent := time.time()) < stop or not found:
        [answer] = answers(Server(None, port), [request])
        found.append((sent, tuple((hit["document"]["id"], hit["score"]) for hits in answer["result"] for hit in hits)))
        time.sleep(PROBE_SECONDS)
    return found


def checked_delays(kind: Kind, folder: Path, probes: list, commits: list, probed: list) -> list[float]:
    """For each answer, how many milliseconds before its request a later commit had replaced the one that it is of."""
    (link := folder.with_name("oracle")).symlink_to(commits[0][1])
    replaced_at = {}
    with kind.searcher(link, device="cpu") as searcher:
        for (_, path), (until, _) in zip(commits, [*commits[1:], (np.inf, None)], strict=True):
            link.unlink()
            link.symlink_to(path)
            searcher.refresh()
            lists = searcher.batch_search(probes, range(len(probes)), K).values()
            replaced_at[tuple((hit.docid, hit.score) for hits in lists for hit in hits)] = until
    if any(hits not in replaced_at for _, hits in probed):
        raise SystemExit("An answer is not that of any commit.")
    return [max(0, 1000 * (sent - replaced_at[hits])) for sent, hits in probed]


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of each round")
    parser.add_argument("--rounds", type=int, default=5, help="with updates, for each kind of request")
    main(parser.parse_args())
