"""`LuceneSearcher` beside Pyserini's, on Lucene indexes that Anserini builds."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpusparse_pyserini import GpuSparseError, LuceneSearcher
from support.engines import ENGINES, use_engine
from support.lucene import build_lucene_index, build_text_index, java_class, pyserini
from support.reference import triples
from support.texts import random_documents, random_texts

pytestmark = pytest.mark.pyserini

DOCUMENTS = random_documents(0, 400)
QUERIES = [*random_texts(0, 25), "", "the of", "unknown", "solar solar SOLAR wind", "😀 潮汐 naïve"]
QIDS = list(map(str, range(len(QUERIES))))
SETTINGS = {
    "default": lambda searcher: None,
    "tuned": lambda searcher: searcher.set_bm25(0.82, 0.68),
    "k1 of 0": lambda searcher: searcher.set_bm25(0, 1),
    "b of 0": lambda searcher: searcher.set_bm25(4.46, 0),
    "qld": lambda searcher: searcher.set_qld(),
    "small mu": lambda searcher: searcher.set_qld(12.3),
}
FIELDS = [
    {},
    {"title": 1.0},
    {"contents": 1.0, "title": 1.0},
    {"contents": 0.3, "title": 1.0, "anchor": 2.7},
    {"contents": 1.1, "title": 0.0, "absent": 3.0},
]
FEEDBACK = {
    "rm3": lambda searcher: searcher.set_rm3(),
    "deep rm3": lambda searcher: searcher.set_rm3(4, 70, 0.2, filter_terms=False),
    "rm3 on qld": lambda searcher: (searcher.set_qld(), searcher.set_rm3()),
    "rocchio": lambda searcher: searcher.set_rocchio(),
    "negative": lambda searcher: searcher.set_rocchio(gamma=0.4, use_negative=True),
    "rocchio after rm3": lambda searcher: (searcher.set_rm3(), searcher.set_rocchio(gamma=0.2, use_negative=True)),
    "analyzer after rm3": lambda searcher: (searcher.set_rm3(), searcher.set_language("sw")),
    "analyzer after rocchio": lambda searcher: (searcher.set_rocchio(), searcher.set_language("sw")),
    "unset": lambda searcher: (searcher.set_rm3(), searcher.unset_rm3()),
}


def generator(name, *arguments):
    return java_class(f"io.anserini.search.query.{name}QueryGenerator")(*arguments)


@pytest.fixture(scope="module")
def lucene(tmp_path_factory):
    folder, deleted = tmp_path_factory.mktemp("text") / "lucene", [document["id"] for document in DOCUMENTS[::9]]
    return build_text_index(folder, DOCUMENTS, "-storeDocvectors", "-storeRaw", segments=3, deleted=deleted)


@pytest.fixture
def pair(lucene):
    with LuceneSearcher(lucene) as ours:
        theirs = pyserini("search.lucene").LuceneSearcher(str(lucene))
        yield ours, theirs
        theirs.close()


def assert_same_hits(ours, theirs, k=20, queries=QUERIES, **options):
    found, expected = (
        searcher.batch_search(queries, QIDS[: len(queries)], k, **options) for searcher in (ours, theirs)
    )
    assert {qid: triples(hits) for qid, hits in found.items()} == {qid: triples(expected[qid]) for qid in expected}
    assert any(found.values())


@pytest.mark.parametrize("setting", SETTINGS)
def test_each_similarity_on_each_choice_of_fields(pair, setting):
    for searcher in pair:
        SETTINGS[setting](searcher)
    assert_same_hits(*pair, 1000, QUERIES[:5])
    for fields in FIELDS:
        assert_same_hits(*pair, fields=fields)
    assert len({searcher.get_similarity().toString() for searcher in pair}) == 1


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_the_gpu_engine(pair, engine):
    use_engine(pair[0], engine)
    for setting in ("tuned", "small mu"):
        for searcher in pair:
            SETTINGS[setting](searcher)
        assert_same_hits(*pair, 20, QUERIES[:2], fields=FIELDS[3])


def test_the_generators_that_make_a_bag_of_words(pair):
    query_side = generator("QuerySideBm25", 1.2, 0.75, pair[0].index_reader.reader)
    for fields in FIELDS:
        assert_same_hits(*pair, query_generator=query_side, fields=fields)
    assert_same_hits(*pair, query_generator=generator("BagOfWords"))


@pytest.mark.parametrize("setting", FEEDBACK)
def test_feedback(pair, setting):
    for searcher in pair:
        FEEDBACK[setting](searcher)
    query_side = generator("QuerySideBm25", 0.9, 0.4, pair[1].index_reader.reader)
    assert_same_hits(*pair, 4)
    # Pyserini fails if a feedback document has no contents, so these queries have many hits that do.
    common = [f"solar wind {query}" for query in QUERIES[:8]]
    assert_same_hits(*pair, 60, common, fields={"contents": 1.3, "title": 0.001}, query_generator=query_side)
    for query in ["balking unknown solar solar", QUERIES[0]]:
        assert pair[0].get_feedback_terms(query) == pair[1].get_feedback_terms(query)
    assert len({(bool(searcher.is_using_rm3()), bool(searcher.is_using_rocchio())) for searcher in pair}) == 1


def test_analyzers_and_languages(pair, tmp_path):
    unstemmed = pyserini("analysis").get_lucene_analyzer(stemming=False, stopwords=False)
    for searcher in pair:
        searcher.set_analyzer(unstemmed)
    assert_same_hits(*pair)
    with pytest.raises(GpuSparseError, match="cannot be pickled"):
        pickle.dumps(pair[0])

    texts = ["太阳能和风能", "潮汐能发电站", "风能发电", "solar 风"]
    documents = [{"id": str(number), "contents": text} for number, text in enumerate(texts)]
    chinese = build_text_index(tmp_path / "zh", documents, "-language", "zh")
    ours, theirs = LuceneSearcher(chinese), pyserini("search.lucene").LuceneSearcher(str(chinese))
    for searcher in (ours, theirs):
        searcher.set_language("zh")
    assert_same_hits(pickle.loads(pickle.dumps(ours)), theirs, queries=["风能发电厂", "Solar 太阳"])
    with pytest.raises(GpuSparseError, match="no analyzer for the language 'chinese'"):
        ours.set_language("chinese")


def test_one_search_with_its_options_and_from_threads(pair):
    ours, theirs = pair
    for options in [(False, False), (True, False), (True, True)]:
        expected = triples(theirs.search("solar wind", 90, None, FIELDS[2], *options))
        assert triples(ours.search("solar wind", 90, None, FIELDS[2], *options)) == expected
    assert len(expected) < 50
    with ThreadPoolExecutor(4) as threads:
        assert list(map(triples, threads.map(ours.search, QUERIES))) == [triples(theirs.search(q)) for q in QUERIES]


def test_analysed_terms_give_the_hits_of_their_text(pair):
    analyzer = pyserini("analysis").Analyzer(pyserini("analysis").get_lucene_analyzer())
    for query in QUERIES:
        assert triples(pair[0].search(analyzer.analyze(query))) == triples(pair[1].search(query))


def test_explain_gives_the_weights_of_pyserinis_index_reader(pair):
    ours, theirs = pair
    hit = ours.search("solar winds")[0]
    shares = {term: theirs.index_reader.compute_bm25_term_weight(hit.docid, term, None) for term in ("solar", "wind")}
    assert ours.explain("solar winds", hit.docid) == pytest.approx(shares, abs=1e-6)


def test_stored_documents_and_the_java_searcher(pair):
    ours, theirs = pair
    docids = [hit.docid for hit in ours.search("solar", 3)]
    assert ours.doc(docids[0]).raw() == theirs.doc(docids[0]).raw()
    assert {docid: doc.raw() for docid, doc in ours.batch_doc([*docids, "none"], 2).items()} == {
        docid: doc.raw() for docid, doc in theirs.batch_doc([*docids, "none"], 2).items()
    }
    assert ours.index_reader.stats() == theirs.index_reader.stats()
    fields, queries = java_class("java.util.HashMap")(), java_class("java.util.ArrayList")()
    fields.put("title", java_class("java.lang.Float")(2.0))
    queries.add("wind")

    def through_java(java):
        java.set_bm25(1.5, 0.2)
        batches = java.batch_search(queries, queries, 5, 1), java.batch_search_fields(queries, queries, 5, 1, fields)
        hit_lists = java.search("wind", 5), java.search_fields("wind", fields, 5), *(b.get("wind") for b in batches)
        return list(map(triples, hit_lists)), java.get_total_num_docs(), java.reader.numDocs()

    assert through_java(ours.object) == through_java(theirs.object)


def test_it_has_every_public_member_of_pyserinis_with_the_same_arguments(pair):
    ours, theirs = pair
    for name in (name for name in dir(theirs) if not name.startswith("_")):
        member = getattr(ours, name)
        if inspect.isroutine(member):
            expected = list(inspect.signature(getattr(theirs, name)).parameters)
            assert list(inspect.signature(member).parameters)[: len(expected)] == expected


def test_what_cannot_be_given_exactly_is_refused(pair, tmp_path):
    ours = pair[0]
    other = build_text_index(tmp_path / "other", DOCUMENTS[:9])
    elsewhere = generator("QuerySideBm25", 1, 1, pyserini("index.lucene").LuceneIndexReader(str(other)).reader)
    for attempt, message in [
        (lambda: ours.search(pyserini("search.lucene.querybuilder").get_term_query("wind")), "A Java query cannot"),
        (lambda: ours.search("wind", 9, generator("DisjunctionMax", 0.1)), "DisjunctionMaxQueryGenerator is not"),
        (lambda: ours.search("wind", 9, generator("Sdm")), "SdmQueryGenerator is not supported"),
        (lambda: ours.search("wind", 9, elsewhere), "reads another index"),
        (lambda: ours.search("wind \ud800"), "is not valid Unicode"),
    ]:
        with pytest.raises(GpuSparseError, match=message):
            attempt()


def test_bm25_on_an_impact_index_is_pyserinis_with_a_warning(tmp_path, caplog):
    lucene = build_lucene_index(tmp_path / "lucene", [("a", {"x": 30, "y": 2}), ("b", {"x": 7}), ("c", {"z": 400})])
    assert_same_hits(LuceneSearcher(lucene), pyserini("search.lucene").LuceneSearcher(str(lucene)), queries=["x y z"])
    assert "looks like an impact index" in caplog.text
