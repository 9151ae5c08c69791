"""The verify command passes a sound index, and catches a damaged one."""

import json
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import GpuSparseError, convert_index
from support.commands import call, spawn
from support.indexes import TOY, random_collection, random_queries, rewrite_array, write_index, write_topics
from support.lucene import build_lucene_index

QUERIES = {"1": {"x": 2}, "2": {"y": 1}, "3": {"z": 3, "unknown": 1}}


@pytest.fixture
def topics(tmp_path):
    return write_topics(tmp_path / "topics.tsv", QUERIES)


@pytest.fixture
def verify(topics, capsys):
    def verify(index, *flags, topics=topics):
        capsys.readouterr()
        status = call("verify", "--index", index, "--topics", topics, "--device", "cpu", *flags)
        return status, capsys.readouterr().out

    return verify


@pytest.fixture(scope="module")
def lucene(tmp_path_factory):
    wide = ("wide", {f"w{number}": 1 for number in range(1025)})
    return build_lucene_index(tmp_path_factory.mktemp("verify") / "lucene", [*TOY, wide])


@pytest.mark.pyserini
def test_a_sound_index_equals_pyserini(verify, lucene):
    status, report = verify(lucene)
    assert status == 0
    assert report.startswith("3 of 3 queries are identical to Pyserini (7 hits).\nQueries a second: gpusparse ")
    assert "identical to brute force" in verify(lucene, "--brute-force")[1]
    assert "(1 hits)" in verify(lucene, "--min-idf", 1)[1]


@pytest.mark.pyserini
def test_one_damaged_posting_is_caught(verify, lucene, tmp_path):
    write_index(tmp_path / "index", [*TOY[:3], ("b", {"y": 8})])
    status, report = verify(tmp_path / "index", "--lucene", lucene)
    assert status == 1
    assert report.splitlines()[:4] == [
        "2 of 3 queries are identical to Pyserini (7 hits).",
        "The first difference is in query 2, at rank 1:",
        "  gpusparse: docid 'b' (number 3), score 8.0",
        "  Pyserini: docid 'b' (number 3), score 7.0",
    ]


@pytest.mark.pyserini
def test_a_source_that_moved_can_be_named(verify, lucene, tmp_path, caplog):
    convert_index(shutil.copytree(lucene, tmp_path / "before"), tmp_path / "index")
    (tmp_path / "before").rename(tmp_path / "after")
    assert "identical to brute force" in verify(tmp_path / "index")[1]
    assert "--lucene" in caplog.text
    assert "identical to Pyserini" in verify(tmp_path / "index", "--lucene", tmp_path / "after")[1]
    with pytest.raises(GpuSparseError, match="not a Lucene index"):
        verify(tmp_path / "index", "--lucene", tmp_path / "before")
    assert not (tmp_path / "before").exists()


@pytest.mark.pyserini
def test_brute_force_takes_the_queries_that_lucene_cannot(verify, lucene, tmp_path):
    queries = {str(size): {f"w{number}": 1 for number in range(size)} for size in (1024, 1025)}
    status, report = verify(lucene, topics=write_topics(tmp_path / "long.tsv", queries))
    assert status == 0
    assert "1 of 1 queries are identical to Pyserini" in report
    assert "1 of 1 queries are identical to brute force" in report


@pytest.mark.pyserini
def test_both_sides_get_an_encoders_vectors(verify, lucene, tmp_path):
    (tmp_path / "text.tsv").write_text("1\twhat is it\n")
    (tmp_path / "table.jsonl").write_text(json.dumps({"contents": "what is it", "vector": {"x": 2.7, "y": 0.5}}))
    status, report = verify(lucene, "--encoder", tmp_path / "table.jsonl", topics=tmp_path / "text.tsv")
    assert (status, report.splitlines()[0]) == (0, "1 of 1 queries are identical to Pyserini (4 hits).")


def test_without_a_lucene_source_brute_force_catches_a_wrong_order(verify, toy_index, topics):
    assert verify(toy_index)[0] == 0
    rewrite_array(toy_index, "tie_order", lambda order: order[::-1])
    result = spawn("verify", "--index", toy_index, "--topics", topics, "--device", "cpu")
    assert result.returncode == 1
    assert result.stdout.startswith("1 of 3 queries are identical to brute force")


def test_the_seed_chooses_the_sample(verify, toy_index):
    first_lines = [verify(toy_index, "--sample", 1, "--seed", seed)[1].splitlines()[0] for seed in [*range(8)] * 2]
    assert first_lines[:8] == first_lines[8:]
    assert set(first_lines) == {f"1 of 1 queries are identical to brute force ({hits} hits)." for hits in (1, 3)}


def test_queries_without_hits_prove_nothing(verify, toy_index, tmp_path):
    with pytest.raises(GpuSparseError, match="nothing was verified"):
        verify(toy_index, topics=write_topics(tmp_path / "other.tsv", {"1": {"unknown": 1}}))


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), weights=st.sampled_from([[1, 2], range(1, 70_000)]), k=st.integers(1, 50))
def test_brute_force_passes_any_sound_index(verify, tmp_path, seed, weights, k):
    """The engine tests show that the searcher is right, so this shows that brute force is."""
    index = write_index(tmp_path / "index", random_collection(seed, 40, weights=weights))
    queries = random_queries(seed, 4, 4, weights=[0, 1, 3, 50_001])
    (tmp_path / "vectors").write_text("".join(json.dumps({"id": n, "vector": q}) + "\n" for n, q in enumerate(queries)))
    status, report = verify(index, "--hits", k, "--min-idf", -1, topics=tmp_path / "vectors")
    assert (status, report[:43]) == (0, "4 of 4 queries are identical to brute force")
