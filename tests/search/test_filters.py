"""DocFilter as a user meets it, on the default device."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError
from support import reference
from support.indexes import TOY, random_collection, random_queries, write_index
from support.lucene import build_lucene_index


def docids(hits):
    return [hit.docid for hit in hits]


@pytest.fixture
def searcher(toy_index):
    return GpuImpactSearcher(toy_index)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"allow": ["9"]}, ["9"]),
        ({"allow": ["9", "9", "absent", "é"]}, ["é", "9"]),
        ({"allow": []}, []),
        ({"allow": ["absent"]}, []),
        ({"exclude": {"b"}}, ["é", "10"]),
        ({"exclude": {"b": 1, "10": 0}}, ["é", "9"]),
        ({"exclude": np.array(["é"])}, ["b", "10"]),
        ({"exclude": []}, ["b", "é"]),
    ],
)
def test_the_filter_acts_before_the_top_k_are_chosen(searcher, options, expected):
    assert docids(searcher.search("x y", 2, filter=DocFilter(**options))) == expected


def test_an_allowed_document_must_still_match(searcher):
    assert docids(searcher.search("z", filter=DocFilter(allow=["b", "é"]))) == ["é"]


def test_one_filter_for_the_batch_or_one_for_each_query(searcher):
    no_b = DocFilter(exclude=(docid for docid in ["b"]))
    assert searcher.search_arrays(["y", "x y"], 1, filter=no_b).docids.tolist() == ["10", "é"]
    results = searcher.batch_search(["y"] * 4, range(4), 1, filter=[no_b, None, DocFilter(allow=["9"]), no_b])
    assert list(map(docids, results.values())) == [["10"], ["b"], ["9"], ["10"]]
    assert searcher.batch_search([], [], filter=[]) == searcher.batch_search([], [], filter=no_b) == {}


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from(["allow", "exclude"]), st.lists(st.integers(0, 40).map(str))), max_size=6))
def test_filters_that_are_looked_up_together_stay_apart(tmp_path, choices):
    collection = [(str(number % 30), vector) for number, (_, vector) in enumerate(random_collection(0, 50))]
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), min_idf=-1)
    queries, filters = random_queries(0, len(choices)), [DocFilter(**{kind: ids}) for kind, ids in choices]
    results = searcher.batch_search(queries, range(len(queries)), 5, filter=filters)
    for query, (kind, ids), hits in zip(queries, choices, results.values(), strict=True):
        allowed = set(ids) if kind == "allow" else {docid for docid, _ in collection} - set(ids)
        assert reference.triples(hits) == reference.search(collection, query, 5, allowed.__contains__)


def test_a_filter_serves_several_indexes_and_survives_pickling(searcher, tmp_path):
    only_b, reordered = DocFilter(allow=["b"]), GpuImpactSearcher(write_index(tmp_path / "other", TOY[::-1]))
    assert docids(searcher.search("y", filter=only_b)) == docids(reordered.search("y", filter=only_b)) == ["b"]
    copy = pickle.loads(pickle.dumps(only_b))
    assert docids(searcher.search("y", filter=copy)) == ["b"]
    assert repr(copy) == "<DocFilter: allow 1 docids>"


@pytest.mark.pyserini
def test_a_deleted_document_is_unknown_to_filters_and_to_score(tmp_path):
    searcher = GpuImpactSearcher(build_lucene_index(tmp_path / "lucene", TOY, deleted=["10"]), min_idf=-1)
    assert docids(searcher.search("x", filter=DocFilter(allow=["9", "10"]))) == ["9"]
    with pytest.raises(GpuSparseError, match="no document '10'"):
        searcher.score(["x"], [["10"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either `allow` or `exclude`"),
        ({"allow": [], "exclude": []}, "either `allow` or `exclude`"),
        ({"allow": "10"}, "a collection of docids"),
        ({"allow": 10}, "a collection of docids"),
        ({"exclude": [10]}, "each a string"),
    ],
)
def test_a_bad_filter_is_refused(options, message):
    with pytest.raises(GpuSparseError, match=message):
        DocFilter(**options)


@pytest.mark.parametrize("filters", [["9", "10"], {"9"}, [None], {"p": None, "q": None}, "pq"])
def test_filter_takes_only_doc_filters_in_the_right_number(searcher, filters):
    with pytest.raises(GpuSparseError, match="a DocFilter or None for each query"):
        searcher.batch_search(["x", "y"], ["p", "q"], filter=filters)
