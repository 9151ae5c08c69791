"""The adapters inside the real packages, on local files."""

import gzip
import json
from collections import Counter

import numpy as np
import pytest
import torch

from gpusparse_pyserini import (
    GpuImpactSearcher,
    GpuSparseError,
    convert_index,
    read_qrels,
    read_topics,
)
from gpusparse_pyserini.beir import GpuSearch
from gpusparse_pyserini.mteb import GpuSearchBackend
from support.indexes import ENERGY, write_index
from support.models import small_sparse_encoder, texts

sparse = pytest.importorskip("scipy.sparse")

CORPUS = {f"d{number}": {"title": "", "text": text} for number, text in enumerate(texts(0, 60))}
QUERIES = {f"q{number}": text for number, text in enumerate(texts(1, 8))}
QRELS = {qid: {f"d{doc}": 1 for doc in range(number, 60, 7)} for number, qid in enumerate(QUERIES)}


def read_jsonl(path):
    with gzip.open(path) as lines:
        return list(map(json.loads, lines))


def mteb_scores(model, corpus, queries, qrels, top_ranked=None):
    """Of MTEB's NFCorpus task, with these data in place of a download."""
    mteb, datasets = pytest.importorskip("mteb"), pytest.importorskip("datasets")
    task = mteb.get_task("NFCorpus")
    split = {
        "corpus": datasets.Dataset.from_list([{"id": docid, **document} for docid, document in corpus.items()]),
        "queries": datasets.Dataset.from_list([{"id": qid, "text": text} for qid, text in queries.items()]),
        "relevant_docs": qrels,
        "top_ranked": top_ranked,
    }
    task.dataset, task.data_loaded = {"default": {"test": split}}, True
    results = mteb.evaluate(model, task, cache=None, co2_tracker=False, show_progress_bar=False)
    return results.task_results[0].scores["test"][0]


def with_backend(model):
    return pytest.importorskip("mteb.models").SearchEncoderWrapper(model, index_backend=GpuSearchBackend())


@pytest.mark.slow
@pytest.mark.parametrize("top_ranked", [None, {qid: list(CORPUS)[50:5:-2] for qid in QUERIES}])
def test_mteb_scores_a_sparse_encoder_as_it_does_by_itself(tmp_path, top_ranked):
    model = pytest.importorskip("mteb.models").SparseEncoderWrapper(small_sparse_encoder(tmp_path / "model"))
    ours, theirs = (mteb_scores(each, CORPUS, QUERIES, QRELS, top_ranked) for each in (with_backend(model), model))
    names = ["ndcg_at_1", "ndcg_at_10", "map_at_20", "recall_at_20"]
    assert [ours[name] for name in names] == [theirs[name] for name in names]
    assert 0 < ours["ndcg_at_10"] < 1


@pytest.mark.slow
def test_mteb_gives_the_published_ndcg_on_nfcorpus(shared_data, tmp_path):
    """The model's place is taken by the vectors that SPLADE-v3 made, as floats."""
    folder, columns = shared_data / "nfcorpus", {}
    vectors = {each["id"]: each["vector"] for each in read_jsonl(folder / "vectors.splade-v3.jsonl.gz")}
    encoded = read_topics(folder / "topics.splade-v3.tsv.gz")
    vectors |= {qid: Counter(text.split()) for qid, text in encoded.items()}

    class Recorded(pytest.importorskip("mteb.models").SparseEncoderWrapper):
        def encode(self, inputs, **ignored):
            rows = [vectors[name] for batch in inputs for name in batch["id"]]
            places = [(row, columns.setdefault(token, len(columns))) for row, each in enumerate(rows) for token in each]
            weights = [weight / 51.2 for each in rows for weight in each.values()]
            return torch.sparse_coo_tensor(torch.tensor(places).T, weights, (len(rows), 30522), check_invariants=True)

    corpus = {docid: {"title": "", "text": docid} for docid in vectors.keys() - encoded.keys()}
    model = with_backend(Recorded(small_sparse_encoder(tmp_path / "model")))
    scores = mteb_scores(model, corpus, read_topics(folder / "topics.tsv"), read_qrels(folder / "qrels.txt"))
    assert scores["ndcg_at_10"] == pytest.approx(0.3624, abs=2e-4)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "form", [np.asarray, sparse.csr_matrix, torch.tensor, lambda x: torch.tensor(x).half().to_sparse()]
)
def test_the_backend_ranks_by_dot_product_across_several_additions(form, device):
    rng = np.random.default_rng(0)
    documents, queries = (rng.integers(1, 999, (n, 30)) * (rng.random((n, 30)) < 0.2) / 8 for n in (200, 9))
    documents[3] = queries[0] = 0
    backend, products = GpuSearchBackend(device=device), queries @ documents.T
    backend.add_documents(form(documents[:50]), map(str, range(50)))
    backend.add_documents(form(documents[50:]), map(str, range(50, 200)))
    for row, scores, places in zip(products, *backend.search(form(queries), 20, lambda a, b: a @ b.T), strict=True):
        assert scores == pytest.approx(np.sort(row[row > 0])[::-1][:20])
        assert scores == pytest.approx(row[places])
    found = backend.search(form(queries[:2]), 2, None, {"b": ["3", "7", "9"]}, {0: "a", 1: "b"})
    assert found[0] == [[], sorted(products[1, [3, 7, 9]], reverse=True)[:2]]
    backend.clear()
    with pytest.raises(GpuSparseError, match="no documents"):
        backend.search(form(queries), 20)


def test_the_backend_refuses_what_it_would_rank_wrongly():
    backend = GpuSearchBackend(device="cpu")
    with pytest.raises(GpuSparseError, match="negative.*sparse models"):
        backend.add_documents(np.array([[0.5, -0.5]]), ["d"])
    with pytest.raises(GpuSparseError, match="1 embeddings and 2 ids"):
        backend.add_documents(np.ones((1, 2)), ["d", "e"])
    backend.add_documents(np.ones((1, 2)), ["d"])
    with pytest.raises(GpuSparseError, match="dot product"):
        backend.search(np.ones((1, 2)), 1, torch.cosine_similarity)


@pytest.mark.slow
@pytest.mark.pyserini
def test_beir_gives_the_published_ndcg_on_nfcorpus(shared_data, tmp_path):
    folder = shared_data / "nfcorpus"
    documents = [
        {"_id": each["id"], "title": "", "text": each["contents"]} for each in read_jsonl(folder / "docs.jsonl.gz")
    ]
    topics = [{"_id": qid, "text": text} for qid, text in read_topics(folder / "topics.tsv").items()]
    for name, records in [("corpus", documents), ("queries", topics)]:
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    rows = [
        (qid, docid, grade) for qid, row in read_qrels(folder / "qrels.txt").items() for docid, grade in row.items()
    ]
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text(
        "".join("{}\t{}\t{}\n".format(*row) for row in [("q", "d", "score"), *rows])
    )
    corpus, queries, qrels = pytest.importorskip("beir.datasets.data_loader").GenericDataLoader(str(tmp_path)).load()

    def ndcg(retriever, queries):
        evaluation = pytest.importorskip("beir.retrieval.evaluation").EvaluateRetrieval(retriever)
        return evaluation.evaluate(qrels, evaluation.retrieve(corpus, queries), [10])[0]["NDCG@10"]

    assert ndcg(GpuSearch(), queries) == pytest.approx(0.3218, abs=5e-5)
    encoded = read_topics(folder / "topics.splade-v3.tsv.gz")
    assert ndcg(GpuSearch(folder / "index.lucene9"), encoded) == pytest.approx(0.3624, abs=5e-5)


@pytest.mark.slow
def test_beir_with_a_model_indexes_its_corpus_and_leaves_nothing(tmp_path, monkeypatch):
    model = small_sparse_encoder(tmp_path / "model")
    convert_index(CORPUS, tmp_path / "index", encoder=model, device="cpu")
    expected = GpuImpactSearcher(tmp_path / "index", model, device="cpu").retrieve(QUERIES, 5).to_dict()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    before = set(tmp_path.iterdir())
    evaluation = pytest.importorskip("beir.retrieval.evaluation").EvaluateRetrieval
    assert evaluation(GpuSearch(encoder=model, device="cpu"), [1, 5]).retrieve(CORPUS, QUERIES) == expected
    assert set(tmp_path.iterdir()) == before


def test_beirs_hits_are_of_the_corpus_given_and_never_the_query(tmp_path):
    retriever = GpuSearch(GpuImpactSearcher(write_index(tmp_path / "index", ENERGY), device="cpu"))
    assert retriever.search({}, {"d2": "wind", "q": "wind"}, 1) == {"d2": {"d3": 20}, "q": {"d2": 150}}
    assert retriever.search({"d1": {}, "d3": {}}, {"q": "wind"}, 5) == {"q": {"d3": 20}}
    assert retriever.search({}, {"q": "wind"}, 5, min_idf=9) == {"q": {}}
    with pytest.raises(GpuSparseError, match="A model is `encoder=`"):
        GpuSearch(object())
