"""Our classes where Pyserini's stood: signatures, stored documents, and Pyserini's own consumers."""

import inspect
import json
import os
import re
import runpy
import shutil
import sys

import numpy as np
import pytest

import gpusparse_pyserini
from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, convert_index
from support.commands import ROOT, call, run_python
from support.lucene import (
    build_lucene_index,
    edit_lucene_index,
    java_class,
    pyserini,
    pyserini_searcher,
    run_pyserini_search,
)
from support.models import word_collection
from support.reference import triples

pytestmark = pytest.mark.pyserini

COLLECTION = [*word_collection(1, 40), ("文書😀", {"rare": 3})]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return str(build_lucene_index(tmp_path_factory.mktemp("stored") / "lucene", COLLECTION, "-storeRaw"))


@pytest.fixture
def searchers(index):
    return GpuImpactSearcher(index, None, device="cpu"), pyserini("search.lucene").LuceneImpactSearcher(index, None)


def public_methods(owner):
    return {name for name in dir(owner) if not name.startswith("_") or name == "__init__"}


@pytest.mark.parametrize("class_name", ["LuceneImpactSearcher", "SlimSearcher"])
def test_every_call_that_pyserini_accepts_fits_our_signature(class_name):
    ours, theirs = (getattr(m, class_name) for m in (gpusparse_pyserini, pyserini("search.lucene._impact_searcher")))
    for name in public_methods(theirs) - {"fast_rerank"}:  # SLIM's own step, which takes Java's hits
        our_list, their_list = (list(inspect.signature(getattr(c, name)).parameters.values()) for c in (ours, theirs))
        assert type(inspect.getattr_static(ours, name)) is type(inspect.getattr_static(theirs, name))
        for our, their in zip(our_list[: len(their_list)], their_list, strict=True):
            assert (our.name, our.kind) == (their.name, their.kind)
            stands_for_theirs = our.default is None and (their.default == {} or our.name == "min_idf")
            assert their.default in (their.empty, our.default) or stands_for_theirs
        assert all(our.kind in (our.KEYWORD_ONLY, our.VAR_KEYWORD) for our in our_list[len(their_list) :])


def fields_of(document):
    return document and (document.docid(), document.id(), document.raw(), document.contents(), document.get("x"))


def test_documents_are_pyserinis(searchers):
    ours, theirs = searchers
    for docid in ["7", 7, "文書😀", 40, "absent", 41, -1]:
        assert fields_of(ours.doc(docid)) == fields_of(theirs.doc(docid))
    for field, value in [("id", "7"), ("contents", "rare"), ("id", "absent"), ("absent", "7")]:
        assert fields_of(ours.doc_by_field(field, value)) == fields_of(theirs.doc_by_field(field, value))
    assert public_methods(ours.doc(7)) == public_methods(theirs.doc(7))
    assert json.loads(ours.doc(np.int32(40)).raw())["vector"] == {"rare": 3}
    assert ours.search("rare")[0].lucene_document.get("raw") == theirs.search("rare")[0].lucene_document.get("raw")


@pytest.mark.parametrize("feedback", [False, True])
def test_the_java_object_gives_pyserinis_hits(tmp_path, feedback):
    collection = [(docid, {**vector, "all": 1 + len(vector)}) for docid, vector in word_collection(2, 150)]
    lucene = build_lucene_index(tmp_path / "lucene", collection, "-storeRaw")
    ours, theirs = GpuImpactSearcher(lucene, device="cpu"), pyserini_searcher(lucene)
    if feedback:
        ours.set_rm3()
        theirs.set_rm3()
    queries = {"1": {"all": 3, "kac": 2, "unknown": 4}, "2": {"kad": 1}}
    java_queries, java_qids = java_class("java.util.ArrayList")(), java_class("java.util.ArrayList")()
    for qid, query in queries.items():
        weights = java_class("java.util.HashMap")()
        for term, weight in query.items():
            weights.put(term, java_class("java.lang.Integer")(weight))
        java_queries.add(weights)
        java_qids.add(qid)
        expected = triples(theirs.object.search(weights, 20))
        assert triples(ours.object.search(weights, 20)) == triples(ours.object.search(query, 20)) == expected != []

    def batch(searcher, *lists):
        found = searcher.object.batch_search(*lists, 20, 2)
        assert triples(found.get("1")) != triples(found.get("2"))
        return {entry.getKey(): triples(entry.getValue()) for entry in found.entrySet().toArray()}

    expected = batch(theirs, java_queries, java_qids)
    assert batch(ours, java_queries, java_qids) == batch(ours, list(queries.values()), list(queries)) == expected
    for method, arguments in [("get_total_num_docs", []), ("use_rm3", []), ("doc_raw", ["7"])]:
        assert getattr(ours.object, method)(*arguments) == getattr(theirs.object, method)(*arguments)


def test_a_changed_or_missing_source_stops_only_documents(index, tmp_path):
    source = shutil.copytree(index, tmp_path / "lucene")
    convert_index(source, tmp_path / "converted")
    searcher = GpuImpactSearcher(tmp_path / "converted", device="cpu")
    edit_lucene_index(source, delete=["7"])
    with pytest.raises(GpuSparseError, match="has changed since it was converted"):
        searcher.doc("8")
    shutil.rmtree(source)
    with pytest.raises(GpuSparseError, match="lucene, which is gone"):
        searcher.doc("8")
    assert len(searcher.search("rare")) == 1
    assert not source.exists()


def test_hybrid_search_takes_ours_as_its_sparse_half(searchers, tmp_path):
    faiss = pytest.importorskip("faiss")
    vectors = faiss.IndexFlatIP(4)
    vectors.add(np.random.default_rng(1).random((len(COLLECTION), 4), np.float32))
    faiss.write_index(vectors, str(tmp_path / "index"))
    (tmp_path / "docid").write_text("".join(f"{number}\n" for number in range(len(COLLECTION))))

    class Lengths(pyserini("encode").QueryEncoder):
        def encode(self, query):
            return np.array([len(query), 1, 2, 3], np.float32)

    def hybrid_hits(sparse):
        hybrid = pyserini("search.hybrid").HybridSearcher(dense, sparse)
        lists = [hybrid.search("kab kac"), *hybrid.batch_search(["kad kad", "unknown"], ["1", "2"]).values()]
        return [sorted((hit.docid, hit.score) for hit in hits) for hits in lists]

    dense = pyserini("search.faiss").FaissSearcher(str(tmp_path), Lengths())
    ours, theirs = map(hybrid_hits, searchers)
    assert ours == theirs
    assert all(ours)


def test_fusion_takes_our_runs(index, tmp_path, monkeypatch):
    for number, query in enumerate(["kab kac", "kad"]):
        (tmp_path / "topics.tsv").write_text(f"1\t{query}\n2\tkaf\n")
        arguments = ["--index", index, "--topics", tmp_path / "topics.tsv", "--impact", "--output"]
        call("search", *arguments, tmp_path / f"ours{number}", "--device", "cpu")
        run_pyserini_search(*arguments, tmp_path / f"theirs{number}")
    for run in (tmp_path / "ours", tmp_path / "theirs"):
        monkeypatch.setattr(sys, "argv", ["fusion", "--runs", f"{run}0", f"{run}1", "--output", str(run)])
        runpy.run_module("pyserini.fusion", run_name="__main__")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""


@pytest.mark.pyserini2
def test_the_documented_lines_put_ours_behind_the_rest_server(index, tmp_path, monkeypatch):
    pytest.importorskip("faiss")
    server, factories = pyserini("server.rest.app"), pyserini("server.utils").SEARCHER_FACTORIES
    table, config = tmp_path / "table.jsonl", tmp_path / "config.yaml"
    table.write_text(json.dumps({"contents": "a question", "vector": {"kab": 2, "kac": 1}}))
    impact = {"path": index, "index_type": "impact", "encoder": str(table), "base_index": "text"}
    config.write_text(json.dumps({"indexes": {"text": index, "sparse": impact}}))

    def serve():
        app = server.create_app(str(config), no_prebuilt_indexes=True)
        with pytest.importorskip("fastapi.testclient").TestClient(app) as client:
            response = client.get("/v1/sparse/search", params={"query": "a question"})
            answers.append((response.json()["candidates"], type(app.state.search_backend.indexes["sparse"].searcher)))

    answers = []
    serve()
    monkeypatch.setitem(factories, "impact", factories["impact"])  # restored afterwards
    monkeypatch.setattr(server, "main", serve)
    page = (ROOT / "docs/pyserini.md").read_text("utf-8")
    exec(re.search(r"```python\n([^`]*SEARCHER_FACTORIES[^`]*)```", page)[1])
    (expected, _), (found, searcher_class) = answers
    assert found == expected != []
    assert searcher_class is GpuImpactSearcher


@pytest.mark.parametrize("pyserini_first", [True, False])
def test_pyserini_may_be_imported_before_or_after_us(index, full_jdk, pyserini_first):
    steps = [
        f"import pyserini.index.lucene as p; print(p.LuceneIndexReader({index!r}).doc('7').id())",
        f"import gpusparse_pyserini as g; print(g.GpuImpactSearcher({index!r}, device='cpu').doc('7').id())",
    ]
    environment = {"JAVA_HOME": os.fspath(full_jdk)} if pyserini_first else {}  # Pyserini by itself needs that
    result = run_python("-c", "\n".join(steps if pyserini_first else steps[::-1]), env=environment)
    assert result.stdout == "7\n7\n", result.stderr
