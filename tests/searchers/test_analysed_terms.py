"""`LuceneSearcher` on analysed terms, against brute force. Nothing here needs Java."""

import copy
import pickle
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError, LuceneSearcher
from support.engines import search_all, use_engine
from support.reference import separate_ties, triples
from support.texts import QUERY_SIDE, WORDS, by_brute_force, random_documents, random_texts, write_text_index

DOCUMENTS = random_documents(1, 300)
QUERIES = [text.split() for text in random_texts(1, 12)] + [[], ["unknown"]]
FIELDS = {"contents": 0.3, "title": 1, "anchor": 2.7}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_text_index(tmp_path_factory.mktemp("text") / "index", DOCUMENTS, [DOCUMENTS[3]["id"]])


@pytest.fixture
def searcher(index):
    return use_engine(LuceneSearcher(index, device="cpu"), "cpu")


def test_a_score_that_was_worked_out_by_hand(tmp_path):
    documents = [{"id": "a", "contents": "x x y"}, {"id": "b", "contents": "y"}]
    [hit] = LuceneSearcher(write_text_index(tmp_path / "index", documents)).search(["x"])
    idf, damping = np.log(1 + 1.5 / 1.5), 0.9 * (1 - 0.4 + 0.4 * 3 / 2)
    assert (hit.docid, hit.score) == ("a", pytest.approx(idf * 2 / (2 + damping), abs=5e-5))


@settings(max_examples=60)
@given(
    queries=st.lists(st.dictionaries(st.sampled_from(WORDS[:40]), st.sampled_from([1, 2, 0.37, 1e6]), max_size=9)),
    k=st.sampled_from([1, 7, 1000]),
    bm25=st.none() | st.tuples(st.sampled_from([0, 0.9, 4.46]), st.sampled_from([0, 0.4, 1])),
    query_side=st.sampled_from([None, QUERY_SIDE]),
    fields=st.dictionaries(st.sampled_from(list(FIELDS)), st.sampled_from([0, 0.1, 1, 3.3])),
    shards=st.sampled_from([None, 3]),
)
def test_any_search_equals_brute_force(index, queries, k, bm25, query_side, fields, shards):
    searcher = LuceneSearcher(index, device="cpu", shards=shards)
    searcher = searcher if shards else use_engine(searcher, "cpu")
    searcher.set_bm25(*bm25) if bm25 else searcher.set_qld()
    found = search_all(searcher, queries, k, query_generator=query_side, fields=fields)
    assert found == by_brute_force(index, queries, k, bm25, query_side, fields)


@pytest.mark.parametrize("use_qld", [False, True])
def test_score_and_explain_agree_with_search(searcher, use_qld):
    if use_qld:
        searcher.set_qld()
    hit_lists = search_all(searcher, QUERIES, 30, fields=FIELDS)
    docids = [[docid for docid, _, _ in hits] for hits in hit_lists]
    scores = searcher.score(QUERIES, docids, fields=FIELDS)
    assert list(map(separate_ties, scores)) == [[score for _, score, _ in hits] for hits in hit_lists]
    shares = searcher.explain(QUERIES[0], docids[0][0], fields=FIELDS)
    assert sum(shares.values()) == pytest.approx(scores[0][0])
    assert any(name.startswith("anchor:") for name in shares)


def test_a_filter_acts_before_the_best_are_chosen(searcher):
    query = ["solar", "balk"]
    ranked = [hit.docid for hit in searcher.search(query, 1000, fields=FIELDS)]
    for only in (DocFilter(allow=ranked[1::2]), DocFilter(exclude=ranked[::2])):
        assert [hit.docid for hit in searcher.search(query, 9, fields=FIELDS, filter=only)] == ranked[1::2][:9]


@pytest.mark.parametrize("method", ["set_rm3", "set_rocchio"])
def test_feedback_searches_with_the_terms_that_it_reports(index, searcher, method):
    assert searcher.get_feedback_terms(["balk"]) is None
    getattr(searcher, method)()
    expanded = list(map(searcher.get_feedback_terms, QUERIES))
    assert all(terms.keys() > set(query) for terms, query in zip(expanded[:12], QUERIES, strict=False))
    assert search_all(searcher, QUERIES, 10) == by_brute_force(index, expanded, 10)


def test_a_copy_and_a_pickle_have_settings_of_their_own(index, searcher):
    searcher.set_bm25("2", np.float32(1))
    twins = copy.copy(searcher), pickle.loads(pickle.dumps(searcher))
    searcher.set_qld()
    for twin in twins:
        assert search_all(twin, QUERIES, 5) == by_brute_force(index, QUERIES, 5, (2, 1))


def test_a_list_counts_its_terms(searcher):
    terms = ["solar", "of", "solar"]
    assert searcher.search(terms) == searcher.search(tuple(terms)) == searcher.search(Counter(terms))
    assert searcher.search(terms) != searcher.search(terms[:2])


def test_a_field_that_the_index_lacks_matches_nothing_and_is_named_once(searcher, caplog):
    assert searcher.search(["solar"], fields={"titel": 1}) == []
    assert searcher.search(["solar"], fields={"titel": 2, "contents": "1"}) == searcher.search(["solar"])
    assert caplog.messages == [
        "The field 'titel' matches nothing: the index has terms only in contents, anchor, title."
    ]


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda s: s.set_bm25(-1, 0.4), "k1 must be a number from 0"),
        (lambda s: s.set_bm25(1, 1.5), "b must be a number from 0 to 1"),
        (lambda s: s.set_qld(float("nan")), "mu must be"),
        (lambda s: s.set_rm3(use_python=True), "`use_python` is not supported"),
        (lambda s: s.set_rocchio(use_python=True), "`use_python` is not supported"),
        (lambda s: s.set_analyzer("english"), "Give a Lucene analyzer"),
        (lambda s: s.set_language(None), "no analyzer for the language None"),
        (lambda s: s.search(7), "must be text, a list of terms or a dict of term weights, not int"),
        (lambda s: s.search([7]), "term 7 is not a string"),
        (lambda s: s.search([["solar"]]), "must hold terms"),
        (lambda s: s.search({"of": 1, "solar": -2}), "'solar' has the weight -2"),
        (lambda s: s.search({"unknown": float("inf")}), "'unknown' has the weight inf"),
        (lambda s: s.search(["solar"], fields=["title"]), "`fields` must be a dict"),
        (lambda s: s.search(["solar"], fields={"title": -1}), "boost of the field 'title' must be"),
        (lambda s: s.search(["solar"], fields={"title": "high"}), "boost of the field 'title' must be"),
        (lambda s: s.search(["solar"], fields={"id": 1}), "`id` cannot be searched"),
        (lambda s: s.search(["solar"], 10, {"title": 1}), "query generator dict is not supported"),
        (lambda s: s.batch_search("solar", ["1"]), "Give a list of queries"),
    ],
)
def test_a_wrong_argument_is_named(searcher, attempt, message):
    with pytest.raises(GpuSparseError, match=message):
        attempt(searcher)


def test_an_index_of_vectors_is_refused(toy_index):
    with pytest.raises(GpuSparseError, match="has no document lengths.* add --impact"):
        LuceneSearcher(toy_index)


def test_impact_search_of_text_reads_only_contents_and_warns(tmp_path, caplog):
    documents = [{"id": "a", "contents": "x x y", "title": "x z"}, {"id": "b", "contents": "y", "title": "x"}]
    searcher = GpuImpactSearcher(write_text_index(tmp_path / "index", documents), device="cpu")
    assert triples(searcher.search({"x": 3, "z": 1})) == [("a", 6, 0)]
    assert searcher.idf.keys() == {"x", "y"}
    assert "was not built with --impact" in caplog.text
