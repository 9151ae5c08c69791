"""The systems that eval.peers.impact compares, each used through its own package. They are imported only when used."""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from gpusparse_pyserini import GpuImpactSearcher, convert_index
from gpusparse_pyserini._index.index import Index
from gpusparse_pyserini._java.bridge import import_pyserini, java_class

Queries = list[dict[str, int]]

BMP_BLOCK = 16
BMP_SETTINGS = [(1.0, 1.0), (0.8, 1.0), (0.8, 0.5)]  # alpha, beta
# Seismic's guide gives 3,000 postings a list for MS MARCO's 8.8 million documents, and the rest as here.
SEISMIC_BUILD = {"n_postings": 1000, "centroid_fraction": 0.2, "summary_energy": 0.5, "max_fraction": 6}
SEISMIC_SETTINGS = [(3, 0.9), (10, 0.8), (20, 0.7)]  # query_cut, heap_factor
_JAVA_WARM_UP_SECONDS = 8  # a small collection alone gives Java's JIT compiler too little to warm up on


class Trial(NamedTuple):
    """One way to search. Only `search` is timed; `docids` reads its answer as a list for each query."""

    setting: str
    search: Callable[[], Any]
    docids: Callable[[Any], list[list[str]]]


@dataclass(frozen=True)
class System:
    label: str
    package: str
    build: Callable[[Index, Path], None] | None  # None searches the collection as it is
    load: Callable[[Path, Any, int], Callable[[int], list[Trial]]]  # load(folder, queries, threads)(k)


def qids_of(queries: Sequence[Any]) -> list[str]:
    return list(map(str, range(len(queries))))


def texts_of(queries: Queries) -> list[str]:
    """Queries as Pyserini's topics files hold them."""
    return ["".join(f"{term} " * weight for term, weight in query.items()).rstrip() for query in queries]


def _hit_docids(hits: dict[str, list]) -> list[list[str]]:
    return [[hit.docid for hit in hits[str(number)]] for number in range(len(hits))]


def documents_of(index: Index) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each document's id, term numbers and weights."""
    lists = index.postings.read(np.arange(len(index.terms)))
    rows = csc_array((lists.weights, lists.docs, lists.starts), (index.num_docs, len(index.terms))).tocsr()
    for docid, start, stop in zip(index.docids.tolist(), rows.indptr, rows.indptr[1:], strict=False):
        yield docid, rows.indices[start:stop], rows.data[start:stop]


def convert_pyserinis(index: Index, folder: Path) -> None:
    convert_index(index.path.with_name("pyserini") / "lucene", folder / "collection")


def _load_ours(device: str, folder: Path, queries: Queries, threads: int) -> Callable[[int], list[Trial]]:
    return our_trials(GpuImpactSearcher(folder / "collection", None, device=device), texts_of(queries), queries)


def our_trials(searcher: Any, texts: list[str], queries: Sequence[Any]) -> Callable[[int], list[Trial]]:
    qids = qids_of(queries)

    def docids(arrays: Any) -> list[list[str]]:
        return [row.tolist() for row in np.split(arrays.docids, arrays.offsets[1:-1])]

    return lambda k: [
        Trial("batch_search", partial(searcher.batch_search, texts, qids, k), _hit_docids),
        Trial("search_arrays", partial(searcher.search_arrays, queries, k), docids),
    ]


def _build_pyserini(index: Index, folder: Path) -> None:
    flags = ["--index", index.path, "--output", folder / "lucene"]
    subprocess.run([sys.executable, "-m", "eval.synthetic.to_lucene", *flags], check=True)


def _load_pyserini(folder: Path, queries: Queries, threads: int) -> Callable[[int], list[Trial]]:
    searcher = import_pyserini("search.lucene").LuceneImpactSearcher(str(folder / "lucene"), None)
    texts, qids = texts_of(queries), qids_of(queries)
    java_queries, java_qids = java_class("java.util.ArrayList")(), java_class("java.util.ArrayList")()
    for qid, query in zip(qids, queries, strict=True):
        weights = java_class("java.util.HashMap")()
        for term, weight in query.items():
            weights.put(term, java_class("java.lang.Integer")(weight))
        java_queries.add(weights)
        java_qids.add(qid)
    return pyserini_trials(searcher, texts, java_queries, java_qids, threads)


def pyserini_trials(
    searcher: Any, texts: list[str], java_queries: Any, java_qids: Any, threads: int
) -> Callable[[int], list[Trial]]:
    qids = java_qids.toArray()
    warm_at = time.perf_counter() + _JAVA_WARM_UP_SECONDS
    while time.perf_counter() < warm_at:
        for k in (10, 1000):
            searcher.object.batch_search(java_queries, java_qids, k, threads)

    def docids(answer: Any) -> list[list[str]]:
        return _hit_docids({qid: answer.get(qid) for qid in qids})

    return lambda k: [
        Trial("batch_search", partial(searcher.batch_search, texts, qids, k, threads), _hit_docids),
        Trial("Java call alone", partial(searcher.object.batch_search, java_queries, java_qids, k, threads), docids),
    ]


def _build_pisa(index: Index, folder: Path) -> None:
    build_pisa(index, folder, np.ones(index.num_docs), _load_pisa)  # no lengths are scored


def build_pisa(index: Index, folder: Path, lengths: np.ndarray, load: Callable[..., Any]) -> None:
    """Write PISA's plain input format, as its CIFF importer does, and let it compress that for `load`."""
    from pyterrier_pisa import _pisathon

    order, lists = index.terms.whole().byte_order(), index.postings.read(np.arange(len(index.terms)))
    for suffix, values in [("docs", lists.docs), ("freqs", lists.weights)]:
        with (folder / f"inv.{suffix}").open("wb") as file:
            if suffix == "docs":
                file.write(np.array([1, index.num_docs], "<u4"))
            for start, stop in zip(lists.starts[order], lists.starts[order + 1], strict=True):
                file.write(np.array([stop - start], "<u4"))
                file.write(values[start:stop].astype("<u4"))
    np.append(index.num_docs, lengths).astype("<u4").tofile(folder / "inv.sizes")
    for name, lexicon, strings in [
        ("terms", "termlex", index.terms.take(order)),
        ("documents", "doclex", index.docids),
    ]:
        (folder / f"fwd.{name}").write_text("".join(f"{string}\n" for string in strings.tolist()), "utf-8")
        _pisathon.build_binlex(str(folder / f"fwd.{name}"), str(folder / f"fwd.{lexicon}"))
    (folder / "pt_meta.json").write_text(json.dumps({"type": "sparse_index", "format": "pisa", "stemmer": "none"}))
    load(folder, [], 1)(1)
    for path in folder.glob("inv.*"):  # not read again, so they do not count towards its size
        path.unlink()


def _load_pisa(folder: Path, queries: Queries, threads: int) -> Callable[[int], list[Trial]]:
    def retrievers(index: Any, k: int) -> dict[str, Any]:
        return {"MaxScore": index.quantized(num_results=k, query_algorithm="maxscore", toks_scale=1)}

    return pisa_trials(folder, queries, threads, retrievers)


def pisa_trials(
    folder: Path, queries: Queries, threads: int, retrievers: Callable[[Any, int], dict[str, Any]]
) -> Callable[[int], list[Trial]]:
    """`retrievers(index, k)` gives PISA's transformers, by setting."""
    import pandas as pd
    import pyterrier_pisa

    index = pyterrier_pisa.PisaIndex(str(folder), stops="none", threads=threads)
    frame = pd.DataFrame({"qid": qids_of(queries), "query_toks": queries})

    def docids(answer: pd.DataFrame) -> list[list[str]]:
        by_qid = answer.groupby("qid")["docno"].agg(list)
        return [by_qid.get(qid, []) for qid in frame["qid"]]

    return lambda k: [
        Trial(name, partial(each.transform, frame), docids) for name, each in retrievers(index, k).items()
    ]


def _build_bmp(index: Index, folder: Path) -> None:
    import bmp

    terms = np.array(index.terms.tolist(), object)
    largest = index.postings.largest_weight()
    eight_bits = np.rint(np.arange(largest + 1) * min(1, 255 / largest)).clip(1).astype(int)
    indexer = bmp.Indexer(str(folder / "index.bmp"), bsize=BMP_BLOCK, compress_range=False)
    for docid, numbers, weights in documents_of(index):
        indexer.add_document(docid, dict(zip(terms[numbers], eight_bits[weights].tolist(), strict=True)))
    indexer.finish()


def _load_bmp(folder: Path, queries: Queries, threads: int) -> Callable[[int], list[Trial]]:
    import bmp

    searcher = bmp.Searcher(str(folder / "index.bmp"))

    def search(k: int, alpha: float, beta: float) -> list[list[str]]:
        return [searcher.search(query, k=k, alpha=alpha, beta=beta)[0] for query in queries]

    return lambda k: [
        Trial(f"alpha {alpha:g}, beta {beta:g}", partial(search, k, alpha, beta), list) for alpha, beta in BMP_SETTINGS
    ]


def _build_seismic(index: Index, folder: Path) -> None:
    import seismic

    terms = np.array(index.terms.tolist(), seismic.get_seismic_string())
    dataset = seismic.SeismicDataset()
    for docid, numbers, weights in documents_of(index):
        dataset.add_document(docid, terms[numbers], weights.astype(np.float32))
    seismic.SeismicIndex.build_from_dataset(dataset, **SEISMIC_BUILD, num_threads=1).save(str(folder / "index"))


def _load_seismic(folder: Path, queries: Queries, threads: int) -> Callable[[int], list[Trial]]:
    import seismic

    index = seismic.SeismicIndex.load(str(folder / "index.index.seismic"))
    qids = np.array(qids_of(queries), seismic.get_seismic_string())
    terms = [np.array(list(query), seismic.get_seismic_string()) for query in queries]
    weights = [np.array(list(query.values()), np.float32) for query in queries]

    def docids(answer: list[list[tuple[str, float, str]]]) -> list[list[str]]:
        by_qid = {hits[0][0]: [docid for _, _, docid in hits] for hits in answer if hits}
        return [by_qid.get(qid, []) for qid in qids]

    search = partial(index.batch_search, qids, terms, weights, num_threads=threads)
    return lambda k: [
        Trial(f"cut {cut}, heap {heap:g}", partial(search, k, cut, heap), docids) for cut, heap in SEISMIC_SETTINGS
    ]


# In the order of building: `converted` reads the index of `pyserini`.
SYSTEMS = {
    "pyserini": System("Pyserini", "pyserini", _build_pyserini, _load_pyserini),
    "converted": System("gpusparse, CPU", "gpusparse_pyserini", convert_pyserinis, partial(_load_ours, "cpu")),
    "cpu": System("gpusparse, CPU", "gpusparse_pyserini", None, partial(_load_ours, "cpu")),
    "cuda": System("gpusparse, GPU", "gpusparse_pyserini", None, partial(_load_ours, "cuda")),
    "pisa": System("PISA", "pyterrier_pisa", _build_pisa, _load_pisa),
    "bmp": System("BMP", "bmp", _build_bmp, _load_bmp),
    "seismic": System("Seismic", "pyseismic_lsr", _build_seismic, _load_seismic),
}
