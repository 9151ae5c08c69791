"""Hit for hit and bit for bit against live Pyserini, on Lucene indexes that Anserini builds here."""

import pytest

from gpusparse_pyserini import GpuImpactSearcher
from support import reference
from support.commands import call
from support.engines import ENGINES, use_engine
from support.indexes import random_collection, random_queries, write_topics
from support.lucene import AsGiven, build_lucene_index, pyserini_searcher, run_pyserini_search

pytestmark = pytest.mark.pyserini

ODD_DOCIDS = ["9", "é", "10", "b", "😀", "B", "～", "z", "2", "文書1", "doc-long-prefix-2", "doc-long-prefix-10", "9"]
TIED = [(docid, vector) for docid, vector in random_collection(1, 300, weights=[1, 2]) if vector]
HEAVY = [(docid, vector) for docid, vector in random_collection(2, 60, weights=range(5_000, 70_000)) if vector]
EVERYWHERE = [(docid, {**vector, "all": 3}) for docid, vector in TIED[:50]]

# name: (collection, how to index it, queries)
CASES = {
    "heavy ties": (TIED, {}, random_queries(1, 6, weights=[1, 2, 40])),
    "odd docids": ([(docid, {"x": 3}) for docid in ODD_DOCIDS] + [("0", {"y": 1})], {"segments": 3}, [{"x": 1}]),
    "sums above 2^24": (HEAVY, {}, random_queries(2, 4, weights=range(100, 900))),
    "sums above 2^31": (HEAVY, {}, random_queries(3, 4, weights=range(20_000, 90_000))),
    "zero weights": (TIED, {}, [{"t5": 0}, {"t9": 2, "t3": 0}, {"t0": 0, "t1": 0}]),
    "truncated weights": (TIED, {}, [{"t1": 2.7, "t2": 0.5}, {"t3": "3", "t4": True}, {"t5": -0.5}]),
    "a term in every document": (EVERYWHERE, {}, [{"all": 5}, {"all": 5, "t2": 1}, {}, {"unknown": 1}]),
    "segments": (TIED, {"segments": 4}, random_queries(4, 4)),
    "deletions": (TIED, {"segments": 2, "deleted": [docid for docid, _ in TIED[::3]]}, random_queries(5, 6)),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    collection, options, queries = CASES[request.param]
    index = build_lucene_index(tmp_path_factory.mktemp("case") / "lucene", collection, **options)
    return index, pyserini_searcher(index), queries


@pytest.mark.parametrize("engine", ENGINES)
def test_hits_equal_pyserinis(case, engine):
    index, theirs, queries = case
    ours = use_engine(GpuImpactSearcher(index, AsGiven(), device="cpu"), engine)
    qids = [str(number) for number in range(len(queries))]
    for k, min_idf in [(1, 0), (7, 1), (1000, 0), (1000, -1)]:
        ours.min_idf = theirs.min_idf = min_idf
        expected, found = theirs.batch_search(queries, qids, k, 1), ours.batch_search(queries, qids, k, 1)
        for qid in qids:
            assert reference.triples(found[qid]) == reference.triples(expected[qid])
    assert any(found.values())


def test_attributes_equal_pyserinis(case):
    index, theirs, _ = case
    ours = GpuImpactSearcher(str(index), None, device="cpu")
    for name in ["index_dir", "num_docs", "idf", "encoder_type", "prebuilt_index_name"]:
        assert getattr(ours, name) == getattr(theirs, name)


def test_the_brute_force_reference_equals_pyserini(tmp_path):
    theirs = pyserini_searcher(build_lucene_index(tmp_path / "lucene", HEAVY + TIED))
    queries = random_queries(6, 8, weights=[0, 1, 3, 700, 50_001])
    expected = [reference.triples(theirs.search(query, 1000)) for query in queries]
    assert [reference.search(HEAVY + TIED, query, 1000) for query in queries] == expected
    assert max(score for hits in expected for _, score, _ in hits) > 2**31


@pytest.fixture(scope="module")
def tied_index(tmp_path_factory):
    return build_lucene_index(tmp_path_factory.mktemp("tied") / "lucene", TIED)


@pytest.mark.parametrize("qids", [["10", "9", "200"], ["10", "9", "q1"], ["-5", "-10", "3"]])
@pytest.mark.parametrize("flags", ["", "--hits 7 --batch 2 --thr 2", "--min-idf 1 --output-format msmarco"])
def test_the_command_writes_pyserinis_bytes(tied_index, tmp_path, qids, flags):
    topics = write_topics(tmp_path / "topics.tsv", dict(zip(qids, random_queries(7, 3), strict=True)))
    arguments = ["--index", tied_index, "--topics", topics, "--impact", *flags.split(), "--output"]
    run_pyserini_search(*arguments, tmp_path / "theirs")
    call("search", *arguments, tmp_path / "ours")
    assert (tmp_path / "ours").read_bytes() == (tmp_path / "theirs").read_bytes() != b""
