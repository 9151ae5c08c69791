"""What the comparison with other systems rests on: its recall, and its Lucene indexes."""

import gzip
import importlib
import json

import pytest

from gpusparse_pyserini import GpuImpactSearcher
from support import reference
from support.commands import ROOT, run_python
from support.indexes import random_collection, random_queries, write_index
from support.lucene import pyserini_searcher
from support.sources import write_jsonl

pytest.importorskip("matplotlib")
pytest.importorskip("scipy")


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return importlib.import_module


@pytest.mark.parametrize(
    ("found", "expected"), [(["é", "10"], 1), (["é", "9"], 1), (["é", "b"], 0.5), (["é", "é"], 0.5), ([], 0)]
)
def test_recall_counts_a_tie_at_the_cut_and_nothing_below(script, toy_index, found, expected):
    exact = GpuImpactSearcher(toy_index, None, device="cpu")
    assert script("eval.peers.impact").recall(exact, [{"x": 1}], 2, [found]) == expected


@pytest.mark.slow
def test_a_cached_collection_is_timed_and_reported(tmp_path):
    write_index(tmp_path / "independent-50/collection", random_collection(0, 50))
    (tmp_path / "independent-50/queries.json").write_text(json.dumps(random_queries(0, 3, terms=8)))
    places = ["--data", tmp_path, "--cache", tmp_path, "--output", tmp_path / "r.json", "--plot", tmp_path / "r.png"]
    result = run_python(
        "-m", "eval.peers.impact", *places, "--collections", "independent", "--docs", 50, "--systems", "cpu", cwd=ROOT
    )
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "r.json").read_text())["collections"]["independent"]["rows"]
    assert [(row["k"], row["recall"]) for row in rows] == [(10, 1), (10, 1), (1000, 1), (1000, 1)]
    assert "50 documents" in (tmp_path / "r.md").read_text()
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_real_passages_are_searched_with_queries_rebuilt_from_word_pieces(tmp_path):
    write_jsonl(tmp_path / "passages.jsonl", [{"id": "0", "contents": "Turbines"}, {"id": "1", "contents": "tides"}])
    topics = b"1\ttur tur ##bine [SEP]\n2\tcoal [SEP]\n"
    (tmp_path / "topics.msmarco-passage.dev-subset.unicoil.tsv.gz").write_bytes(gzip.compress(topics))
    places = ["--passages", tmp_path / "passages.jsonl", "--topics-dir", tmp_path, "--cache", tmp_path]
    result = run_python("-m", "eval.peers.text", *places, "--systems", "cpu", "--output", tmp_path / "r.json", cwd=ROOT)
    assert result.returncode == 0, result.stderr
    assert json.loads((tmp_path / "real/queries.json").read_text()) == ["turbine"]
    rows = json.loads((tmp_path / "r.json").read_text())["collections"]["real"]["rows"]
    assert [row["recall"] for row in rows] == [1] * 4


@pytest.mark.pyserini
def test_pyserini_finds_the_same_hits_in_a_written_lucene_index(tmp_path, full_jdk):
    collection = [("文書", {"é": 70_000}), *random_collection(0, 200)]
    places = ["--index", write_index(tmp_path / "index", collection), "--output", tmp_path / "lucene"]
    done = run_python("-m", "eval.synthetic.to_lucene", *places, cwd=ROOT, env={"JAVA_HOME": str(full_jdk)})
    assert done.returncode == 0, done.stderr
    searcher = pyserini_searcher(tmp_path / "lucene")
    for query in [{"é": 1}, *random_queries(0, 5)]:
        assert reference.triples(searcher.search(query, 50)) == reference.search(collection, query, 50)
