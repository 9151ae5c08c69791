"""RM3 and Rocchio against live Pyserini, bit for bit."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import DocFilter, GpuImpactSearcher
from support import reference, reference_feedback
from support.engines import ENGINES, engine_of, set_engine, use_engine
from support.indexes import write_index
from support.lucene import build_lucene_index, pyserini, pyserini_searcher
from support.models import WORDS, word_collection
from support.reference import triples

# Around each rule for which terms count: length in UTF-16 units, characters, and Java's order.
ODD_TERMS = ["a", "😀", "～～", "😀😀", "##ing", "Caps", "é1", "running", "runs", "w" * 20, "w" * 21, "😀" * 11, "42"]
COLLECTION = word_collection(1, 400, WORDS[:40] + ODD_TERMS + WORDS[40:]) + [
    ("tied", {"only": 5, "～～": 3, "😀😀": 3}),
    ("empty", {"q": 9}),
]
_rng = random.Random(2)
QUERIES = [{term: _rng.randint(1, 300) for term in _rng.sample(WORDS + ODD_TERMS, 4)} for _ in range(12)]
QUERIES += [{"only": 1}, {"q": 2}, {"running": 3, "runs": 1, "kab": 0, "unknown": 7}, {"unknown": 1}, {}]
QIDS = [str(number) for number in range(len(QUERIES))]
SETTINGS = [
    ("rm3", {}),
    ("rm3", {"fb_terms": 2, "fb_docs": 25, "original_query_weight": 0.3, "filter_terms": False}),
    ("rm3", {"fb_terms": 40, "original_query_weight": 1.0}),
    ("rm3", {"fb_terms": 0, "original_query_weight": 0.0}),
    ("rm3", {"fb_docs": 0}),
    ("rocchio", {}),
    ("rocchio", {"gamma": 0.15, "use_negative": True}),
    ("rocchio", {"top_fb_terms": 2, "top_fb_docs": 3, "alpha": 0.2, "beta": 1.3, "gamma": 0.9}),
    ("rocchio", {"bottom_fb_terms": 50, "bottom_fb_docs": 30, "gamma": 2.5, "use_negative": True}),
]


@pytest.fixture(scope="module")
def lucene_index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("feedback") / "lucene"
    return build_lucene_index(folder, COLLECTION, "-storeDocvectors", segments=2, deleted=["3", "30", "300"])


@pytest.fixture
def searchers(lucene_index):
    return GpuImpactSearcher(lucene_index, device="cpu"), pyserini_searcher(lucene_index)


def results(searcher, k, queries=QUERIES):
    hits = searcher.batch_search(queries, QIDS[: len(queries)], k)
    return [triples(hits[qid]) for qid in QIDS[: len(queries)]]


@pytest.mark.pyserini
@pytest.mark.parametrize(("method", "options"), SETTINGS)
def test_feedback_equals_pyserinis(searchers, method, options):
    ours, theirs = searchers
    plain = results(ours, 60)
    for searcher in searchers:
        getattr(searcher, f"set_{method}")(**options)
    for k in (4, 60):
        assert results(ours, k) == results(theirs, k) != plain


@pytest.mark.pyserini
@pytest.mark.parametrize("method", ["rm3", "rocchio"])
def test_stored_vectors_are_not_needed(tmp_path, method):
    raw = pyserini_searcher(build_lucene_index(tmp_path / "raw", COLLECTION, "-storeRaw"))
    ours = GpuImpactSearcher(write_index(tmp_path / "postings", COLLECTION), device="cpu")
    for searcher in (ours, raw):
        getattr(searcher, f"set_{method}")()
    assert results(ours, 30) == results(raw, 30)


@pytest.mark.pyserini
def test_setting_and_unsetting_follow_pyserini(searchers):
    ours, theirs = searchers
    for step in ["set_rm3", "set_rocchio", "unset_rm3", "set_rm3", "unset_rocchio", "set_rocchio", "unset_rocchio"]:
        for searcher in searchers:
            getattr(searcher, step)()
        assert (ours.is_using_rm3(), ours.is_using_rocchio()) == (theirs.is_using_rm3(), theirs.is_using_rocchio())
        assert results(ours, 5, QUERIES[:2]) == results(theirs, 5, QUERIES[:2])


@pytest.mark.pyserini
@pytest.mark.parametrize("method", ["set_rm3", "set_rocchio"])
def test_an_analyzer_acts_on_the_query_that_feedback_expands(searchers, method):
    ours, theirs = searchers
    stemmer = pyserini("analysis").get_lucene_analyzer()
    seen = []
    for step, arguments in [(method, []), ("set_analyzer", [stemmer]), (method, [])]:
        for searcher in searchers:
            getattr(searcher, step)(*arguments)
        seen.append(results(ours, 20))
        assert seen[-1] == results(theirs, 20)
    assert seen[0] != seen[2]


@pytest.mark.pyserini
@pytest.mark.parametrize("method", ["rm3", "rocchio"])
def test_the_reference_equals_pyserini(tmp_path, method):
    collection, queries = skewed_collection(0, range(1, 300)), skewed_queries(0)
    searcher = pyserini_searcher(build_lucene_index(tmp_path / "lucene", collection, "-storeDocvectors"))
    getattr(searcher, f"set_{method}")()
    expanded = [getattr(reference_feedback, method)(collection, query, 10, 10) for query in queries]
    assert results(searcher, 20, queries) == [reference.search(collection, query, 20) for query in expanded]


def skewed_collection(seed, weights):
    """Some terms are too common for feedback, and a few documents are long."""
    rng = random.Random(seed)
    sizes = rng.choices([1, 12, 40, 300], [2, 9, 9, 1], k=120)
    return [
        (str(number), {f"t{int(900 ** rng.random() ** 0.5)}": rng.choice(weights) for _ in range(size)})
        for number, size in enumerate(sizes)
    ]


def skewed_queries(seed):
    rng, terms = random.Random(seed), [f"t{term}" for term in range(20, 120)]
    return [{term: rng.randint(1, 300) for term in rng.sample(terms, size)} for size in (1, 3, 9, 70, 2, 33)]


@settings(max_examples=15)
@given(
    st.integers(0, 999),
    st.sampled_from([[1, 2], range(1, 300), range(1, 2**31)]),
    st.sampled_from([1, 10, 33, 10**30]),
    st.sampled_from([1, 3]),
)
def test_feedback_equals_the_reference(tmp_path, capsys, seed, weights, size, shards):
    collection, queries = skewed_collection(seed, weights), skewed_queries(seed)
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), device="cpu", shards=shards)
    set_engine(searcher, engine_of(searcher), feedback_task_hits=16)
    for method in ("rm3", "rocchio"):
        getattr(searcher, f"set_{method}")(size, 7, debug=True)
        expanded = [getattr(reference_feedback, method)(collection, query, size, 7) for query in queries]
        assert results(searcher, 20, queries) == [reference.search(collection, query, 20) for query in expanded]
        assert capsys.readouterr().out.splitlines()[1::2] == [f"Expanded query: {query}" for query in expanded]


@pytest.fixture(scope="module")
def converted(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("feedback") / "index", COLLECTION)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_batch_on_any_engine_equals_single_queries(converted, engine):
    single, batched = GpuImpactSearcher(converted, device="cpu"), GpuImpactSearcher(converted, device="cpu")
    for searcher in (single, use_engine(batched, engine)):
        searcher.set_rocchio(gamma=0.15, use_negative=True)
    queries = QUERIES * 9 if engine == "cpu" else QUERIES[:2]  # on the CPU, enough for several tasks
    assert list(batched.batch_search(queries, range(len(queries)), 12).values()) == [
        single.search(query, 12) for query in queries
    ]
    assert batched.batch_search([], []) == {}


def test_feedback_documents_give_the_same_terms_in_a_batch_of_any_size(tmp_path):
    collection = [(str(n), {f"t{n % 11}": n + 1, f"u{n % 13}": 2, f"rare{n % 900}": 3, "all": 1}) for n in range(6000)]
    searcher = GpuImpactSearcher(write_index(tmp_path / "index", collection), device="cpu")
    searcher.set_rm3(fb_docs=1, original_query_weight=0)
    queries = [{f"rare{number}": 1} for number in range(0, 900, 3)]
    for query, hits in zip(queries, searcher.batch_search(queries, range(len(queries)), 5).values(), strict=True):
        assert searcher.search(query, 5) == hits
    for query in queries[:5]:
        [(_, _, first)] = reference.search(collection, query, 1)
        terms = {term: weight for term, weight in collection[first][1].items() if term != "all"}
        expected = reference.search(collection, {term: w / sum(terms.values()) for term, w in terms.items()}, 5)
        hits = searcher.search(query, 5)
        assert [(hit.docid, hit.score) for hit in hits] == [(d, pytest.approx(s, rel=1e-5)) for d, s, _ in expected]


def test_a_filter_holds_in_both_passes(converted):
    searcher = GpuImpactSearcher(converted, device="cpu")
    searcher.set_rm3(filter_terms=False)
    assert len(searcher.search({"only": 1})) > 1
    assert searcher.search({"only": 1}, filter=DocFilter(exclude=["tied"])) == []
    assert [hit.docid for hit in searcher.search({"only": 1}, filter=DocFilter(allow=["tied"]))] == ["tied"]


def test_a_query_of_zero_weights_gets_zero_scores(converted):
    searcher = GpuImpactSearcher(converted, device="cpu")
    searcher.set_rm3()
    assert [(hit.docid, hit.score) for hit in searcher.search({"only": 0})] == [("tied", 0)]


def test_debug_prints_both_queries(converted, capsys):
    searcher = GpuImpactSearcher(converted, device="cpu")
    searcher.set_rm3(debug=True)
    searcher.search({"only": 4})
    assert capsys.readouterr().out == "Original query: {'only': 4.0}\nExpanded query: {'only': 1.0}\n"


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        ("rm3", "fb_terms", -1),
        ("rm3", "fb_docs", 2.5),
        ("rm3", "original_query_weight", 1.5),
        ("rocchio", "beta", float("nan")),
        ("rocchio", "gamma", "0.1"),
    ],
)
def test_bad_settings_are_refused_at_once(toy_index, method, name, value):
    searcher = GpuImpactSearcher(toy_index, device="cpu")
    with pytest.raises(ValueError, match=name):
        getattr(searcher, f"set_{method}")(**{name: value})
    assert not getattr(searcher, f"is_using_{method}")()
