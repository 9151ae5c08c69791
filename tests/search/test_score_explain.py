"""Scores of chosen pairs, and each term's share of them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, convert_index
from support import reference
from support.indexes import TOY, random_collection, random_queries, write_index

WEIGHTS = st.sampled_from([range(1, 300), range(1, 2**31)])


@settings(max_examples=20)
@given(st.integers(0, 999), WEIGHTS, WEIGHTS | st.just([0, 0.001, 0.3, 2.7]))
def test_scores_and_shares_agree_with_brute_force_and_with_search(tmp_path, seed, doc_weights, query_weights):
    collection = random_collection(seed, 150, weights=doc_weights)
    queries, vectors = random_queries(seed, 4, weights=query_weights), dict(collection)
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), min_idf=-1, fractional_weights=True)

    for query, scores in zip(queries, searcher.score(queries, [list(vectors)] * 4), strict=True):
        assert scores.dtype == np.float32
        assert scores.tolist() == [reference.raw_score(query, vector) for vector in vectors.values()]
        hits, by_docid = searcher.search(query, 10), dict(zip(vectors, scores, strict=True))
        assert reference.separate_ties([by_docid[hit.docid] for hit in hits]) == [hit.score for hit in hits]
        for hit in hits:
            shares = searcher.explain(query, hit.docid)
            assert shares.keys() == query.keys() & vectors[hit.docid].keys()
            assert list(shares.values()) == sorted(shares.values(), reverse=True)
            assert np.float32(sum(shares.values())) == by_docid[hit.docid]


def test_lists_of_any_length_and_documents_that_do_not_match(toy_index):
    searcher = GpuImpactSearcher(toy_index)
    scores = searcher.score(["x x z", "y", "unknown"], [["é", "b", "9", "é"], [], np.array(["9"])])
    assert [row.tolist() for row in scores] == [[310, 0, 4, 310], [], [0]]
    assert searcher.score([], []) == []
    assert list(searcher.explain("x x z y", "é").items()) == [("z", 300), ("x", 10)]
    assert searcher.explain("x", "b") == {}


def test_a_closed_searcher_refuses_every_call_and_lets_go_of_its_files(tmp_path):
    def is_mapped():
        return str(tmp_path) in Path("/proc/self/maps").read_text()

    convert_index(TOY, tmp_path, store=True)
    with GpuImpactSearcher(tmp_path, device="cpu") as searcher:
        searcher.set_rm3()
        assert searcher.search("z")
        assert is_mapped()
    searcher.close()
    assert not is_mapped()
    for name, arguments in {"score": (["z"], [["é"]]), "explain": ("z", "é"), "doc": ("é",), "search": ("z",)}.items():
        with pytest.raises(GpuSparseError, match="This searcher is closed"):
            getattr(searcher, name)(*arguments)
    with GpuImpactSearcher(tmp_path, device="cpu") as searcher:
        [hit] = searcher.search("z")
    assert hit.lucene_document.get("id") == "é"  # as Pyserini's hits do


def test_queries_follow_the_rules_of_search(tmp_path):
    class Encoder:
        def encode(self, text):
            return {"everywhere": 5, text: 2.7}

    collection = [(docid, {"everywhere": 1, **vector}) for docid, vector in TOY]
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), Encoder())
    assert searcher.explain("y", "b") == {"y": 14}
    assert searcher.score(["y"], [["b"]])[0][0] == searcher.search("y")[0].score == 14


def test_a_repeated_docid_means_its_first_document(tmp_path):
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", [*TOY, ("b", {"y": 99})]))
    assert searcher.explain("y", "b") == {"y": 7}
    assert searcher.score(["y"], [["b", "9"]])[0].tolist() == [7, 1]
    with pytest.raises(GpuSparseError, match="no document 'absent'"):
        searcher.score(["y"], [["b", "absent"]])


def test_enough_docids_for_several_tasks(tmp_path):
    collection = [(f"a long common prefix {number}", {"x": number + 1}) for number in range(3000)]
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection, {collection[0][0]}), min_idf=-1)
    numbers = np.random.default_rng(0).integers(1, 3000, (3, 3001))
    scores = searcher.score(["x"] * 3, [[collection[number][0] for number in row] for row in numbers])
    assert np.array_equal(scores, numbers + 1)
    with pytest.raises(GpuSparseError, match="no document 'a long common prefix 0'"):
        searcher.score(["x"], [[docid for docid, _ in collection]])


@pytest.mark.parametrize(
    ("queries", "docids", "message"),
    [
        (["x"], [["9", "absent"]], "no document 'absent'"),
        (["x"], [[9]], "must be strings"),
        (["x"], ["9"], "one list of docids for each"),
        (["x", "y"], [["9"]], "one list of docids for each"),
        ("x", [["9"]], "a list of queries"),
    ],
)
def test_bad_pairs_are_refused(toy_index, queries, docids, message):
    with pytest.raises(GpuSparseError, match=message):
        GpuImpactSearcher(toy_index).score(queries, docids)


def test_explaining_an_unknown_document_is_refused(toy_index):
    with pytest.raises(GpuSparseError, match="no document 'absent'"):
        GpuImpactSearcher(toy_index).explain("x", "absent")
