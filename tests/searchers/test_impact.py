"""The searcher's Python interface and its errors, on converted indexes, with no Java."""

import pickle

import numpy as np
import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, Hit, convert_index, export_index, update_index
from support import reference
from support.engines import in_small_steps
from support.indexes import TOY, write_index
from support.lucene import AsGiven
from support.reference import triples
from support.sources import as_jsonl


@pytest.fixture
def searcher(toy_index):
    return GpuImpactSearcher(toy_index, device="cpu")


def test_text_and_weights_agree_with_the_reference(searcher):
    expected = reference.search(TOY, {"x": 2, "y": 1}, 10)
    assert triples(searcher.search(" x\ty x ")) == triples(searcher.search({"x": 2, "y": 1})) == expected
    assert searcher.encode("x y x X") == {"x": 2, "y": 1, "X": 1}


@pytest.mark.parametrize("weight", [3.5, "3", np.int32(3), np.int64(3), np.float32(3.5), np.float64(3)])
def test_a_weight_of_any_numeric_type_is_scored_as_given(searcher, weight):
    assert searcher.search({"z": weight})[0].score == 300 * float(weight)


def test_fractions_are_truncated_only_where_pyserini_would(toy_index, tmp_path, caplog):
    def score(searcher, query={"z": 1.5}):  # noqa: B006
        return searcher.search(query)[0].score

    (table := tmp_path / "table.jsonl").write_text('{"contents": "text", "vector": {"z": 1.5}}')
    assert score(GpuImpactSearcher(toy_index)) == score(GpuImpactSearcher(toy_index, table)) == 450
    assert score(GpuImpactSearcher.from_vectors(TOY, query_encoder=AsGiven())) == 450
    assert score(GpuImpactSearcher(toy_index, AsGiven(), fractional_weights=True)) == 450
    assert score(GpuImpactSearcher(toy_index, fractional_weights=False)) == 300
    assert "truncated" not in caplog.text
    own = GpuImpactSearcher(toy_index, AsGiven())
    assert [score(own), score(own)] == [300, 300]
    assert caplog.text.count("are truncated") == 1
    mixed = GpuImpactSearcher(toy_index, table).search_arrays(["text", {"z": 1.5}])
    assert mixed.scores.tolist() == [300, 450]


def test_a_term_in_every_document_is_dropped_only_in_an_index_that_stands_for_a_lucene_one(tmp_path):
    def hits(index, **options):
        return [hit.docid for hit in GpuImpactSearcher(index, **options).search({"solar": 1})]

    one = {"d1": {"solar": 5}}
    assert GpuImpactSearcher.from_vectors(one).search({"solar": 1}) == [Hit("d1", 5, 0)]
    convert_index(one, own := tmp_path / "own")
    export_index(own, vectors=tmp_path / "vectors", ciff=tmp_path / "ciff")
    assert (hits(own), hits(own, min_idf=0)) == (["d1"], [])
    for source in ("vectors", "ciff"):
        convert_index(tmp_path / source, index := tmp_path / f"from-{source}")
        assert (hits(index), hits(index, min_idf=-1)) == ([], ["d1"])
    for folder, expected in ((own, ["d1", "d2", "d3"]), (index, [])):
        for docid in ("d2", "d3"):
            update_index(folder, add={docid: {"solar": 1}})
        assert hits(folder) == expected


@pytest.mark.parametrize("k", [2.5, "2.5", 0.5])
def test_k_is_a_whole_number(searcher, k):
    assert searcher.search("x", 2.0) == searcher.search("x", "2") == searcher.search("x", 2)
    with pytest.raises(GpuSparseError, match="k must be a whole number"):
        searcher.search("x", k)


def test_a_query_mostly_outside_the_vocabulary_draws_one_warning(searcher, caplog):
    searcher.search({"x": 5, "▁a": 2, "▁b": 3})
    assert not caplog.text
    for _ in range(2):
        searcher.batch_search([{"x": 99}, {"x": 5, "▁c": 6}], ["1", "2"])
    assert caplog.text.count("terms that the index lacks, such as '▁c'") == 1


def test_every_qid_is_a_key_in_input_order(searcher):
    hits = searcher.batch_search(["", "zzz", "z"], [30, "2", 1, "surplus"], 1000, 8, {})
    assert list(hits.items()) == [(30, []), ("2", []), (1, [Hit("é", 300, 2)])]
    assert searcher.batch_search([], []) == {}


def test_a_term_in_every_document_counts_only_with_a_lower_min_idf(tmp_path):
    index = write_index(tmp_path / "index", [("a", {"x": 1}), ("b", {"x": 2})])
    assert GpuImpactSearcher(index, device="cpu").search("x") == []
    assert len(GpuImpactSearcher(index, None, -1, device="cpu").search("x")) == 2


def test_queries_beyond_lucenes_clause_limit_are_exact(tmp_path):
    terms = [f"t{number}" for number in range(30_522)]
    collection = [("a", dict.fromkeys(terms, 255)), ("b", dict.fromkeys(terms[::2], 3)), ("c", {"x": 1})]
    queries = [dict.fromkeys(terms[:size], 3574) for size in (1024, 1025, 1, len(terms))]
    hits = GpuImpactSearcher(write_index(tmp_path / "index", collection), device="cpu").batch_search(queries, range(4))
    assert list(map(triples, hits.values())) == [reference.search(collection, query, 10) for query in queries]


def test_arrays_hold_the_same_hits_however_the_batch_is_split(searcher):
    queries = ["x", "", "y z", "y"]
    expected = [hit for query in queries for hit in triples(searcher.search(query, 2))]
    in_small_steps(searcher, hits=3)
    arrays = searcher.search_arrays(queries, 2)
    assert arrays.offsets.tolist() == [0, 2, 2, 4, 6]
    assert list(zip(arrays.docids, arrays.scores, arrays.lucene_docids, strict=True)) == expected


def test_a_users_encoder_gets_each_query_untouched(toy_index):
    class Recorder(list):
        def encode(self, query):
            self.append(query)
            return {"z": 1}

    queries, seen = [" a ", {"x": 1}, None], Recorder()
    hits = GpuImpactSearcher(toy_index, seen, device="cpu").batch_search(queries, range(3))
    assert (seen, list(hits.values())) == (queries, [[Hit("é", 300, 2)]] * 3)


def test_hits_can_be_hashed_and_given_attributes(searcher):
    first, second = searcher.search("x", 2)
    ranks = {first: 1, second: 2}
    first.rank, first.score = 1, 0.5
    assert (ranks[first], first.rank, hasattr(second, "rank")) == (1, 1, False)
    assert len({*searcher.search("x"), *searcher.search("x")}) == 3
    assert (pickle.loads(pickle.dumps(first)).rank, first) == (1, Hit("é", 0.5, 2))


def test_the_repr_names_the_index_and_the_device(searcher, toy_index):
    assert repr(searcher) == f"<GpuImpactSearcher: {str(toy_index)!r}, 4 documents, on cpu>"
    searcher.close()
    assert repr(searcher).endswith("closed>")


def test_hits_can_be_changed_printed_and_pickled(searcher):
    (hit,) = searcher.search("z")
    hit.score = 1.5
    assert repr(hit) == "Hit(docid='é', score=1.5, lucene_docid=2)"
    assert pickle.loads(pickle.dumps(hit)) == hit != Hit("é", 300, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.search("x", 0), "k must be a whole number of at least 1, not 0"),
        (lambda s: s.search("x", -1), "k must be"),
        (lambda s: s.search("x", None), "k must be"),
        (lambda s: s.search({"x": -1}), "'x' has the weight -1"),
        (lambda s: s.search({"x": float("nan")}), "'x' has the weight nan"),
        (lambda s: s.search({"x": 2**31}), "below 2\\*\\*31"),
        (lambda s: s.search({"x": "many"}), "must be numbers"),
        (lambda s: s.search(None), "text or a dict"),
        (lambda s: s.search("x", fields={"title": 1.0}), "`fields` is not supported"),
        (lambda s: s.set_language("fr"), "not supported"),
        (lambda s: s.set_analyzer("english"), "Give a Lucene analyzer"),
        (lambda s: s.batch_search("x y", "123"), "Give a list of queries"),
        (lambda s: s.batch_search(["x", "y"], ["1", "1"]), "qid '1' is repeated"),
        (lambda s: s.batch_search(["x", "y"], "12"), "a list of qids, and not the one string '12'"),
        (lambda s: s.search({7: 2}), "term 7 is not a string"),
        (lambda s: s.search({"x": 1, np.int64(7): 2}), "is not a string.* tokenizer"),
        (lambda s: s.batch_search(["x", "y"], ["1"]), "only 1 qids"),
        (lambda s: s.batch_search(["x"], ["1"], threads=0), "threads must be"),
        (lambda s: s.doc(1.5), "A docid is a string"),
    ],
)
def test_a_bad_call_is_a_value_error_that_says_why(searcher, call, message):
    with pytest.raises(ValueError, match=message):
        call(searcher)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"query_encoder": "my-model"}, "Unknown query encoder 'my-model'. Give a model or folder with splade"),
        ({"query_encoder": 5}, "Unknown query encoder 5"),
        ({"query_encoder": "missing-splade.jsonl"}, "Cannot read missing-splade.jsonl"),
        ({"encoder_type": "jax"}, "Give 'pytorch' or 'onnx'"),
        ({"encoder_type": "onnx"}, "Unknown ONNX encoder None"),
        ({"min_idf": "high"}, "min_idf must be a number"),
        ({"max_query_length": 0}, "max_query_length must be"),
    ],
)
def test_bad_options_fail_at_construction(toy_index, options, message):
    with pytest.raises(ValueError, match=message):
        GpuImpactSearcher(toy_index, device="cpu", **options)


def test_a_missing_index_is_not_created(tmp_path):
    with pytest.raises(GpuSparseError, match="does not exist"):
        GpuImpactSearcher(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_closed_searcher_says_so(searcher):
    with searcher:
        searcher.close()
    with pytest.raises(GpuSparseError, match="is closed"):
        searcher.search("x")


def test_documents_need_a_lucene_source(searcher):
    for fetch in (lambda: searcher.doc("b"), lambda: searcher.search("x")[0].lucene_document):
        with pytest.raises(GpuSparseError, match="not converted from Lucene"):
            fetch()


@pytest.mark.slow
def test_a_query_may_have_as_many_terms_as_the_limit_and_no_more(tmp_path):
    query = {f"t{number}": 1 for number in range(262_144 + 1)}
    (tmp_path / "vectors").write_text(as_jsonl([("a", query), ("b", {"x": 1})]))
    convert_index(tmp_path / "vectors", tmp_path / "index")
    searcher = GpuImpactSearcher(tmp_path / "index", device="cpu")
    with pytest.raises(GpuSparseError, match="262,145 indexed terms. Prune it to 262,144 or fewer"):
        searcher.search(query)
    query.popitem()
    assert searcher.search(query)[0].score == 262_144


def test_k_has_no_limit(tmp_path):
    collection = [(str(number), {"x": number}) for number in range(1, 60_000)] + [("alone", {"y": 1})]
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), device="cpu")
    assert [hit.score for hit in searcher.search("x", 50_000)] == list(range(59_999, 9_999, -1))
    assert [hit.docid for hit in searcher.search("y", 10**30)] == ["alone"]
