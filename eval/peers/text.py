"""BM25 on one core: our CPU engine beside Pyserini, bm25s and PISA, on synthetic text.

    pip install -r eval/peers/requirements.txt
    python -m eval.peers.text --cache FOLDER

It measures as eval.peers.impact does. Anserini indexes the text, and our index is the conversion of that one.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eval.peers import systems
from eval.peers.impact import build_missing, compare, keep_to_cores
from eval.peers.report import markdown
from eval.peers.systems import Queries, System, Trial
from eval.synthetic.text import draw_queries, text_collection
from gpusparse_pyserini import GpuLuceneSearcher
from gpusparse_pyserini._cli.flags import positive_integer
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._java.bridge import import_pyserini, java_class

Trials = Callable[[int], list[Trial]]

K1, B = 0.9, 0.4


def _build_pyserini(index: Index, folder: Path) -> None:
    terms, source = np.array(index.terms.tolist(), object), folder / "text" / "docs.jsonl"
    source.parent.mkdir()
    with source.open("w") as file:
        for docid, numbers, counts in systems.documents_of(index):
            print(json.dumps({"id": docid, "contents": " ".join(terms[numbers].repeat(counts))}), file=file)
    flags = ["-collection", "JsonCollection", "-input", source.parent, "-index", folder / "lucene", "-optimize"]
    java_class("io.anserini.index.IndexCollection").main([*map(str, flags), "-threads", "1", "-quiet"])
    source.unlink()


def _load_pyserini(folder: Path, queries: Queries, threads: int) -> Trials:
    searcher, texts = import_pyserini("search.lucene").LuceneSearcher(str(folder / "lucene")), systems.texts_of(queries)
    as_java = java_class("java.util.Arrays").asList
    return systems.pyserini_trials(searcher, texts, as_java(*texts), as_java(*systems.qids_of(queries)), threads)


def _load_ours(folder: Path, queries: Queries, threads: int) -> Trials:
    return systems.our_trials(GpuLuceneSearcher(folder / "collection", device="cpu"), queries)


def _build_bm25s(index: Index, folder: Path) -> None:
    import bm25s

    documents = [numbers.repeat(counts).tolist() for _, numbers, counts in systems.documents_of(index)]
    retriever = bm25s.BM25(K1, B, method="lucene")
    retriever.index((documents, dict(index.contents.term_ids)), show_progress=False)
    retriever.save(folder)


def _load_bm25s(folder: Path, queries: Queries, threads: int) -> Trials:
    import bm25s

    retrievers = {backend: bm25s.BM25.load(folder) for backend in ("numpy", "numba")}
    retrievers["numba"].backend = "numba"
    tokens = [text.split() for text in systems.texts_of(queries)]

    def docids(answer: Any) -> list[list[str]]:
        return [list(map(str, docs[scores > 0])) for docs, scores in zip(*answer, strict=True)]

    def search(backend: str, k: int) -> Any:
        # With NumPy, any number of threads but 0 starts a pool.
        return retrievers[backend].retrieve(tokens, k=k, show_progress=False, n_threads=threads * (backend == "numba"))

    return lambda k: [Trial(backend, partial(search, backend, k), docids) for backend in retrievers]


def _build_pisa(index: Index, folder: Path) -> None:
    lists = index.postings.read(np.arange(len(index.terms)))
    systems.build_pisa(index, folder, np.bincount(lists.docs, lists.weights), _load_pisa)


def _load_pisa(folder: Path, queries: Queries, threads: int) -> Trials:
    def retrievers(index: Any, k: int) -> dict[str, Any]:
        bm25 = partial(index.bm25, K1, B, k, query_weighted=True, toks_scale=1)
        return {
            "MaxScore": bm25(query_algorithm="maxscore"),
            "block-max WAND": bm25(query_algorithm="block_max_wand"),
            "MaxScore, 8-bit scores": bm25(query_algorithm="maxscore", precompute_impact=True),
        }

    return systems.pisa_trials(folder, queries, threads, retrievers)


SYSTEMS = {
    "pyserini": System("Pyserini", "pyserini", _build_pyserini, _load_pyserini),
    "converted": System("gpusparse, CPU", "gpusparse_pyserini", systems.convert_pyserinis, _load_ours),
    "bm25s": System("bm25s", "bm25s", _build_bm25s, _load_bm25s),
    "pisa": System("PISA", "pyterrier_pisa", _build_pisa, _load_pisa),
}


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--cache", type=Path, required=True, help="keeps the indexes: about 1 GB for a million documents")
    add("--docs", type=positive_integer, default=1_000_000)
    add("--queries", type=positive_integer, default=500)
    add("--output", type=Path, default=Path(__file__).parents[1] / "results" / "text-peers.json")
    args = parser.parse_args(argv)
    folder = text_collection(args.cache, args.docs).parent
    exact = GpuLuceneSearcher(folder / "collection", device="cpu")
    queries = [query for query in draw_queries(args.queries) if exact.search(query, 1)]
    (folder / "queries.json").write_text(json.dumps(queries))
    build_missing(SYSTEMS, folder)
    results = keep_to_cores(1) | {"collections": {"text": compare(folder, SYSTEMS, args.queries, exact)}}
    args.output.write_text(json.dumps(results) + "\n")
    print(markdown(results))


if __name__ == "__main__":
    run_main(main)
