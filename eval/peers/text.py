"""BM25: our engines beside Pyserini, tantivy, bm25s and PISA, on real or synthetic text.

    pip install -r eval/peers/requirements.txt
    python -m eval.peers.text --cache FOLDER --output FILE [--passages FILE --topics-dir DIR]

It measures as eval.peers.impact does. eval.common.real_text writes the passages, whose queries are MS MARCO's dev
queries. We and Pyserini analyse each query while timed. The others get analysed terms, for documents and queries.
"""

import argparse
import json
import shutil
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from eval.common.real_text import query_texts
from eval.peers import systems
from eval.peers.impact import build_missing, compare, keep_to_cores
from eval.peers.report import markdown
from eval.peers.systems import System, Trial
from eval.synthetic.text import draw_queries, text_collection
from eval.synthetic.vectors import TOPICS_FILES
from gpusparse_pyserini import GpuLuceneSearcher, convert_index
from gpusparse_pyserini._cli.flags import positive_integer
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._java.bridge import import_pyserini, java_class
from gpusparse_pyserini.analysis import Analyzer, get_lucene_analyzer

Trials = Callable[[int], list[Trial]]

K1, B = 0.9, 0.4


def _analysed(texts: list[str]) -> list[list[str]]:
    return list(map(Analyzer(get_lucene_analyzer()).analyze, texts))


def _analysed_documents(index: Index) -> Iterator[tuple[str, str]]:
    """Each document's id, and its terms with spaces between them."""
    terms = np.array(index.terms.tolist(), object)
    for docid, numbers, counts in systems.documents_of(index):
        yield docid, " ".join(terms[numbers].repeat(counts))


def _build_pyserini(index: Index, folder: Path) -> None:
    if not (corpus := index.path.with_name("corpus")).exists():  # analysis leaves synthetic terms as they are
        corpus.mkdir()
        with (corpus / "docs.jsonl").open("w") as file:
            for docid, text in _analysed_documents(index):
                print(json.dumps({"id": docid, "contents": text}), file=file)
    flags = ["-collection", "JsonCollection", "-input", corpus, "-index", folder / "lucene", "-optimize"]
    java_class("io.anserini.index.IndexCollection").main([*map(str, flags), "-threads", "1", "-quiet"])


def _load_pyserini(folder: Path, texts: list[str], threads: int) -> Trials:
    searcher = import_pyserini("search.lucene").LuceneSearcher(str(folder / "lucene"))
    as_java = java_class("java.util.Arrays").asList
    return systems.pyserini_trials(searcher, texts, as_java(*texts), as_java(*systems.qids_of(texts)), threads)


def _load_ours(device: str, folder: Path, texts: list[str], threads: int) -> Trials:
    return systems.our_trials(GpuLuceneSearcher(folder / "collection", device=device), texts, texts)


def _build_tantivy(index: Index, folder: Path) -> None:
    import tantivy

    schema = tantivy.SchemaBuilder().add_text_field("text", tokenizer_name="whitespace", index_option="freq").build()
    writer = tantivy.Index(schema, str(folder)).writer(2 << 30, 1)  # which makes one segment, in the same order
    for _, text in _analysed_documents(index):
        writer.add_document(tantivy.Document(text=text))
    writer.commit()
    writer.wait_merging_threads()


def _load_tantivy(folder: Path, texts: list[str], threads: int) -> Trials:
    """Its k1 and b are always 1.2 and 0.75. It searches on one thread, and no docid is read."""
    from tantivy import Index, Occur, Query

    searcher, schema = (index := Index.open(str(folder))).searcher(), index.schema
    assert searcher.num_segments == 1
    queries = [
        Query.boolean_query([(Occur.Should, Query.term_query(schema, "text", term, "freq")) for term in terms])
        for terms in _analysed(texts)
    ]

    def search(k: int) -> list[list]:
        return [searcher.search(query, k, count=False).hits for query in queries]

    def docids(answer: list[list]) -> list[list[str]]:
        return [[str(address.doc) for _, address in hits] for hits in answer]

    return lambda k: [Trial("search", partial(search, k), docids)]


def _build_bm25s(index: Index, folder: Path) -> None:
    import bm25s

    documents = [numbers.repeat(counts).tolist() for _, numbers, counts in systems.documents_of(index)]
    retriever = bm25s.BM25(K1, B, method="lucene")
    retriever.index((documents, dict(index.contents.term_ids)), show_progress=False)
    retriever.save(folder)


def _load_bm25s(folder: Path, texts: list[str], threads: int) -> Trials:
    import bm25s

    retrievers = {backend: bm25s.BM25.load(folder) for backend in ("numpy", "numba")}
    retrievers["numba"].backend = "numba"
    tokens = _analysed(texts)

    def docids(answer: Any) -> list[list[str]]:
        return [list(map(str, docs[scores > 0])) for docs, scores in zip(*answer, strict=True)]

    def search(backend: str, k: int) -> Any:
        # With NumPy, any number of threads but 0 starts a pool.
        return retrievers[backend].retrieve(tokens, k=k, show_progress=False, n_threads=threads * (backend == "numba"))

    return lambda k: [Trial(backend, partial(search, backend, k), docids) for backend in retrievers]


def _build_pisa(index: Index, folder: Path) -> None:
    lists = index.postings.read(np.arange(len(index.terms)))
    systems.build_pisa(index, folder, np.bincount(lists.docs, lists.weights), _load_pisa)


def _load_pisa(folder: Path, texts: list[str], threads: int) -> Trials:
    def retrievers(index: Any, k: int) -> dict[str, Any]:
        bm25 = partial(index.bm25, K1, B, k, query_weighted=True, toks_scale=1)
        return {
            "MaxScore": bm25(query_algorithm="maxscore"),
            "block-max WAND": bm25(query_algorithm="block_max_wand"),
            "MaxScore, 8-bit scores": bm25(query_algorithm="maxscore", precompute_impact=True),
        }

    return systems.pisa_trials(folder, [dict(Counter(terms)) for terms in _analysed(texts)], threads, retrievers)


SYSTEMS = {
    "pyserini": System("Pyserini", "pyserini", _build_pyserini, _load_pyserini),
    "cpu": System("gpusparse, CPU", "gpusparse_pyserini", None, partial(_load_ours, "cpu")),
    "cuda": System("gpusparse, GPU", "gpusparse_pyserini", None, partial(_load_ours, "cuda")),
    "tantivy": System("tantivy", "tantivy", _build_tantivy, _load_tantivy),
    "bm25s": System("bm25s", "bm25s", _build_bm25s, _load_bm25s),
    "pisa": System("PISA", "pyterrier_pisa", _build_pisa, _load_pisa),
}


def prepare_real(passages: Path, folder: Path) -> Path:
    if not (folder / "collection").exists():
        (folder / "corpus").mkdir(parents=True, exist_ok=True)
        convert_index(shutil.copy(passages, folder / "corpus"), folder / "collection", bm25=True)
    return folder


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--cache", type=Path, required=True, help="keeps the indexes: about 1 GB for a million documents")
    add("--output", type=Path, required=True)
    add("--passages", type=Path, help="the real passages, in place of synthetic ones")
    add("--topics-dir", type=Path, help="holds Anserini's encoded topics files, for the real passages")
    add("--docs", type=positive_integer, default=1_000_000, help="in a synthetic collection")
    add("--systems", nargs="+", choices=SYSTEMS, default=[name for name in SYSTEMS if name != "cuda"])
    add("--queries", type=positive_integer, default=500, help="how many to sample")
    add("--cores", type=positive_integer, default=1, help="to search on")
    args = parser.parse_args(argv)
    if bool(args.passages) != bool(args.topics_dir):
        parser.error("give --passages and --topics-dir together")
    if args.passages:
        name, folder = "real", prepare_real(args.passages, args.cache / "real")
        texts = query_texts(args.topics_dir / TOPICS_FILES["unicoil"])
    else:
        name, folder = "text", text_collection(args.cache, args.docs).parent
        texts = systems.texts_of(draw_queries(args.queries))
    exact = GpuLuceneSearcher(folder / "collection", device="cpu")
    chosen = {each: SYSTEMS[each] for each in args.systems}
    (folder / "queries.json").write_text(json.dumps([text for text in texts if exact.search(text, 1)]))
    build_missing(chosen, folder)
    results = keep_to_cores(args.cores) | {"collections": {name: compare(folder, chosen, args.queries, exact)}}
    args.output.write_text(json.dumps(results) + "\n")
    print(markdown(results))


if __name__ == "__main__":
    run_main(main)
