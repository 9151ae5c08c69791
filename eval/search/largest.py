"""Build, open and search a synthetic BM25 index of MS MARCO v2's size, once, and check a few queries by brute force.

Its terms are as common as those of eval.synthetic.text, but each list and each length is drawn on its own. So building
is drawing the postings and writing them: it reads and analyses no text. Memory is the peak without mapped files.
"""

import argparse
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import torch

from eval.common.setup import DEVICE, Results, arguments_without_topics
from eval.common.timing import clocked, peak_memory, timed
from eval.synthetic.text import REPEAT, draw_lengths, draw_queries, term_densities
from eval.synthetic.vectors import draw_stretches
from gpusparse_pyserini import LuceneSearcher
from gpusparse_pyserini._eval.brute_force import text_brute_force
from gpusparse_pyserini._index.commits import writing_index
from gpusparse_pyserini._index.fields import CONTENTS, length_codes
from gpusparse_pyserini._index.manifest import Source
from gpusparse_pyserini._index.opening import open_index
from gpusparse_pyserini._index.strings import StringTable
from gpusparse_pyserini._search.options import SearchOptions
from gpusparse_pyserini._util.arrays import balanced_ranges, bounded_ranges, starts_of
from gpusparse_pyserini._util.threads import in_background, parallel_map, streamed_map

MS_MARCO_V2_DOCS = 138_364_198
K, BATCH, CHECKED_QUERIES = 1000, 500, 3
_POSTINGS_PER_DRAW = 1 << 19


def main(args: argparse.Namespace) -> None:
    results, folder, queries = Results(args.output), args.work_dir / f"largest-{args.docs}", draw_queries(BATCH)
    measure("build", lambda: write_collection(folder, args.docs), results)
    index, free = open_index(folder, verify=False), free_gpu_bytes()
    disk_bytes = sum(path.stat().st_size for path in folder.iterdir())
    results.add(measure="size", docs=index.num_docs, postings=len(index.postings), disk_gigabytes=disk_bytes / 1e9)
    with measure("open", lambda: LuceneSearcher(folder), results) as searcher:
        hits = measure("first batch", lambda: searcher.search_arrays(queries, K), results)
        rate = timed(lambda: searcher.search_arrays(queries, K), 1e6 / BATCH)
        results.add(measure="search_arrays", us_per_query=rate, gpu_gigabytes=(free - free_gpu_bytes()) / 1e9)
    for row, query in enumerate(queries[:CHECKED_QUERIES]):
        own, expected = slice(*hits.offsets[row : row + 2]), text_brute_force(index, query, K, SearchOptions())
        if list(zip(hits.lucene_docids[own], hits.scores[own], strict=True)) != [
            (h.lucene_docid, h.score) for h in expected
        ]:
            raise SystemExit(f"Query {row} differs from brute force.")
    shutil.rmtree(folder)


def measure(name: str, work: Callable[[], Any], results: Results) -> Any:
    is_done, this = threading.Event(), psutil.Process()
    with ThreadPoolExecutor(1) as watcher:
        peak = watcher.submit(peak_memory, lambda: [this], is_done.is_set)
        try:
            seconds, result = clocked(work)
        finally:
            is_done.set()
    results.add(measure=name, seconds=round(seconds, 1), gigabytes=round(peak.result() / 1e9, 1))
    return result


def free_gpu_bytes() -> int:
    return torch.cuda.mem_get_info()[0] if DEVICE == "cuda" else 0


def write_collection(output: Path, size: int) -> None:
    density = term_densities()

    def draw(terms: tuple[int, int]) -> tuple[StringTable, np.ndarray, np.ndarray, np.ndarray]:
        """A long list is alone in its task, and is drawn a stretch of documents at a time."""
        rng, own = np.random.default_rng(terms[0]), density[slice(*terms)]
        stretches = bounded_ranges(size, int(_POSTINGS_PER_DRAW / own[0]) if len(own) == 1 else size)
        parts = [
            draw_stretches(rng, own, np.full(len(own), start), np.full(len(own), stop)) for start, stop in stretches
        ]
        weights = np.concatenate([rng.geometric(1 - REPEAT, len(docs)).astype(np.int32) for docs, _ in parts])
        used = np.flatnonzero(sizes := sum(counts for _, counts in parts))
        names = StringTable.of(f"w{terms[0] + rank}" for rank in used.tolist())
        return names, sizes[used], np.concatenate([docs for docs, _ in parts]), weights

    def norms(docs: tuple[int, int]) -> np.ndarray:
        return length_codes(draw_lengths(np.random.default_rng([2, docs[0]]), docs[1] - docs[0]) / (1 - REPEAT))

    with writing_index(output, Source("synthetic text")) as writer:
        for docids in streamed_map(numbered_docids, steps := bounded_ranges(size, 1 << 20)):
            writer.add_documents(docids)
        with in_background(writer.docids().byte_order) as tie_order:
            for lists in streamed_map(
                draw, balanced_ranges(starts_of((density * size).astype(int) + 1), _POSTINGS_PER_DRAW)
            ):
                writer.add_lists(*lists)
            writer.end_field(CONTENTS, np.concatenate(parallel_map(norms, steps)))
        writer.set_tie_order(tie_order.result())


def numbered_docids(docs: tuple[int, int]) -> StringTable:
    _, starts, text = pa.array(np.arange(*docs)).cast(pa.large_string()).buffers()
    starts = np.frombuffer(starts, np.int64, docs[1] - docs[0] + 1)
    return StringTable(np.frombuffer(text, np.uint8, starts[-1]), starts)


if __name__ == "__main__":
    parser = arguments_without_topics(__doc__)
    parser.set_defaults(docs=MS_MARCO_V2_DOCS)
    main(parser.parse_args())
