"""Time small updates with `refresh`, and searching after a thousand of them beside the same index merged.

The documents are synthetic, for SPLADE with its real queries and for BM25. Each update replaces a random document
with a new one of the usual size. The script stops unless the updated and the merged index give the same hits.
"""

import argparse
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from eval.common.setup import DEVICE, Results, arguments, collection
from eval.common.timing import clocked, seconds, summary
from eval.synthetic.text import draw_queries, draw_ranks, text_collection
from eval.synthetic.vectors import read_queries
from gpusparse_pyserini import GpuImpactSearcher, GpuLuceneSearcher, update_index
from gpusparse_pyserini._index.opening import open_index

K, BATCH, CPU_BATCH = 1000, 500, 64
TURNS = 9


class Kind(NamedTuple):
    name: str
    searcher: type
    folder_of: Callable[[int], Path]  # by the number of documents
    queries: list
    draw_update: Callable[[str], dict[str, Any]]  # the keywords that replace a docid


def main(args: argparse.Namespace) -> None:
    results, rng = Results(args.output), np.random.default_rng(0)
    for kind in kinds(args, rng):
        for size in args.sizes:
            with linked_copy(kind.folder_of(size)) as folder:
                time_updates(kind, folder, size, args.updates // 10, rng, results)
        with linked_copy(kind.folder_of(args.docs)) as folder:
            time_updates(kind, folder, args.docs, args.updates, rng, results)
            time_searches(kind, folder, results)


def kinds(args: argparse.Namespace, rng: np.random.Generator) -> Iterator[Kind]:
    index = open_index(collection(args, min(args.docs, *args.sizes)))
    terms, shares = index.terms.tolist(), index.doc_freqs / index.num_docs

    def vector(docid: str) -> dict[str, Any]:
        chosen = np.flatnonzero(rng.random(len(terms)) < shares)
        return {"add": {docid: {terms[term]: 1 + int(rng.exponential(50)) % 320 for term in chosen}}}

    def text(docid: str) -> dict[str, Any]:
        return {"add": {docid: " ".join(f"w{rank}" for rank in draw_ranks(rng, 40))}, "language": "en"}

    queries = read_queries(args.topics_dir, "splade-pp", BATCH)
    yield Kind("SPLADE", GpuImpactSearcher, lambda size: collection(args, size), queries, vector)
    queries = [list(Counter(query).elements()) for query in draw_queries(len(queries))]
    yield Kind("BM25", GpuLuceneSearcher, lambda size: text_collection(args.work_dir, size), queries, text)


@contextmanager
def linked_copy(folder: Path) -> Iterator[Path]:
    """An index's files are never written to, so a copy may share them."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        yield shutil.copytree(folder, Path(scratch, "index"), copy_function=os.link)


def time_updates(kind: Kind, folder: Path, size: int, count: int, rng: np.random.Generator, results: Results) -> None:
    times = {"update_index": [], "refresh": [], "both": [], "the next search": []}
    with kind.searcher(folder) as searcher:
        for number in range(count):
            keywords = kind.draw_update(str(rng.integers(size)))
            times["update_index"].append(seconds(lambda: update_index(folder, **keywords)))
            times["refresh"].append(seconds(searcher.refresh))
            times["both"].append(times["update_index"][-1] + times["refresh"][-1])
            times["the next search"].append(seconds(lambda: searcher.search(kind.queries[number % len(kind.queries)])))
    for name, measured in times.items():
        results.add(kind=kind.name, docs=size, measure=name, ms=summary([1000 * each for each in measured]))


def time_searches(kind: Kind, updated: Path, results: Results) -> None:
    with linked_copy(updated) as merged:
        results.add(kind=kind.name, measure="merge", seconds=seconds(lambda: update_index(merged, merge=True)))
        for device, batch in {DEVICE: kind.queries, "cpu": kind.queries[:CPU_BATCH]}.items():
            with kind.searcher(updated, device=device) as ours, kind.searcher(merged, device=device) as fresh:
                compare({"merged": fresh, "updated": ours}, batch, {"kind": kind.name, "device": device}, results)


def compare(searchers: dict[str, Any], batch: list, labels: dict[str, str], results: Results) -> None:
    """The first batch counts its terms' deleted postings. After that the two take turns."""
    firsts = {name: clocked(lambda: searcher.search_arrays(batch, K)) for name, searcher in searchers.items()}
    if len({(*hits.docids.tolist(), hits.scores.tobytes()) for _, hits in firsts.values()}) > 1:
        raise SystemExit(f"The updated and the merged index disagree on {labels}.")
    times = {name: [] for name in searchers}
    for _ in range(TURNS * (1 if labels["device"] == "cpu" else 5)):
        for name, searcher in searchers.items():
            times[name].append(1e6 / len(batch) * seconds(lambda: searcher.search_arrays(batch, K)))
    for name, measured in times.items():
        results.add(
            **labels, measure=name, us_per_query=summary(measured), first_batch_seconds=round(firsts[name][0], 3)
        )


if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[200_000, 2_000_000], help="more sizes to update at")
    parser.add_argument("--updates", type=int, default=1000)
    main(parser.parse_args())
