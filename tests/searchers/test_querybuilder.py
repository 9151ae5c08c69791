"""Boolean queries, beside Lucene's and a reference that can be checked by eye."""

import pickle
import random

import numpy as np
import pytest

from gpusparse_pyserini import DocFilter, GpuSparseError, LuceneSearcher
from gpusparse_pyserini.search.lucene import JQuery, querybuilder
from support.devices import HAS_GPU
from support.engines import ENGINES, keys_of, search_all, searchers_batch, use_engine
from support.lucene import build_text_index, java_class, pyserini
from support.reference import triples
from support.texts import WORDS, random_documents, write_text_index

DOCUMENTS = random_documents(2, 300)
DELETED = [document["id"] for document in DOCUMENTS[::11]]


def random_clauses(seed, count):
    """Lists of (occur, field, term, boosts). Few terms are drawn, so that many occur twice."""
    rng, terms = random.Random(seed), [*WORDS[:3], *WORDS[8:12], "unknown"]

    def clause():
        occur = rng.choices(["should", "must", "must_not", "filter"], [8, 3, 1, 2])[0]
        field, term = rng.choices(["contents", "title"], [5, 1])[0], rng.choices(terms, [6] * 3 + [2] * 4 + [1])[0]
        return occur, field, term, rng.choices([1.0, 0.37, 2.0, 1234.5, 0.0], [2, 4, 2, 4, 1], k=rng.randrange(3))

    return [[clause() for _ in range(rng.randrange(8))] for _ in range(count)]


def built(clauses, module=querybuilder):
    builder = module.get_boolean_query_builder()
    for occur, field, term, boosts in clauses:
        query = module.JTermQuery(module.JTerm(field, term))
        for boost in boosts:
            query = module.get_boost_query(query, boost)
        builder.add(query, module.JBooleanClauseOccur[occur].value)
    return builder.build()


def matching_docids(clauses):
    def matches(document):
        has = {occur: [] for occur in ("should", "must", "must_not", "filter")}
        for occur, field, term, _ in clauses:
            has[occur].append(term in document.get(field, "").split())
        required = has["must"] + has["filter"]
        return (all(required) if required else any(has["should"])) and not any(has["must_not"])

    return {document["id"] for document in DOCUMENTS if matches(document)}.difference(DELETED)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_text_index(tmp_path_factory.mktemp("text") / "index", DOCUMENTS, DELETED)


@pytest.fixture
def searcher(index):
    return LuceneSearcher(index, device="cpu")


@pytest.mark.pyserini
def test_hits_and_unrounded_scores_are_lucenes(tmp_path):
    flags = "-pretokenized", "-keepStopwords"
    lucene = build_text_index(tmp_path / "lucene", DOCUMENTS, *flags, segments=2, deleted=DELETED)
    ours, theirs = LuceneSearcher(lucene, device="cpu"), pyserini("search.lucene").LuceneSearcher(str(lucene))
    unrounded = java_class("org.apache.lucene.search.IndexSearcher")(theirs.object.reader)
    for setter in ("set_bm25", "set_qld"):
        for each in (ours, theirs):
            getattr(each, setter)()
        unrounded.setSimilarity(theirs.get_similarity())
        for clauses in random_clauses(setter, 150):
            query, in_java = built(clauses), built(clauses, pyserini("search.lucene.querybuilder"))
            assert triples(hits := ours.search(query, 30)) == triples(theirs.search(in_java, 30)), str(query)
            scores = ours.score([query], [[hit.docid for hit in hits]])[0].tolist()
            assert scores == [hit.score for hit in unrounded.search(in_java, 30).scoreDocs], str(query)


def test_the_hits_are_the_documents_that_match_and_pass_a_filter(searcher):
    all_clauses, docids = random_clauses(0, 200), [document["id"] for document in DOCUMENTS]
    queries, some = list(map(built, all_clauses)), set(docids[::2])
    for filter, kept in [(None, docids), (DocFilter(allow=some), some), (DocFilter(exclude=some), docids[1::2])]:
        found = [{docid for docid, *_ in hits} for hits in search_all(searcher, queries, 1000, filter=filter)]
        assert found == [matching_docids(clauses).intersection(kept) for clauses in all_clauses]


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("options", [{"row_cost": 1 << 20}, {"shards": 2}], ids=["groups", "shards"])
def test_the_gpu_finds_the_keys_of_the_cpu(searcher, index, engine, options):
    gpu = use_engine(LuceneSearcher(index, device="cpu"), engine, **options)
    twice = [("must", "contents", "the", [0.37]), ("should", "contents", "the", [2.0]), ("should", "title", "of", [])]
    clauses = random_clauses(1, 300 if HAS_GPU else 3)
    batch = searchers_batch(searcher, [["the", "solar"], built(twice), *map(built, clauses)], None)
    assert np.array_equal(keys_of(gpu, batch, 9), keys_of(searcher, batch, 9))


def test_a_built_query_acts_as_its_text_does(searcher):
    solar, balk = querybuilder.get_term_query("Solar"), querybuilder.get_term_query("balking")
    should, must_not = (querybuilder.JBooleanClauseOccur[name].value for name in ("should", "must_not"))
    query = querybuilder.get_boolean_query_builder().add(solar, should).add(querybuilder.JBoostQuery(balk, 2), should)
    assert isinstance(query := pickle.loads(pickle.dumps(query.build())), JQuery)
    assert query.toString() == "contents:solar (contents:balk)^2.0"
    assert search_all(searcher, [query, solar], 9) == search_all(searcher, ["solar balk balks", "solar"], 9)

    docid = searcher.search(query)[0].docid
    assert searcher.explain(query, docid) == searcher.explain("solar balk balk", docid)
    without = querybuilder.get_boolean_query_builder().add(solar, should).add(balk, must_not).build()
    assert (searcher.explain(without, docid), searcher.score([without], [[docid]])[0].tolist()) == ({}, [0])


def test_what_is_refused(searcher):
    builder, term = querybuilder.get_boolean_query_builder(), querybuilder.get_term_query("solar")
    must = querybuilder.JBooleanClauseOccur["must"]
    refused = {
        "nested Boolean queries, use Pyserini": lambda: builder.add(builder.build(), must.value),
        "A boost query can hold only": lambda: querybuilder.get_boost_query(builder.build(), 2),
        "Say how the clause occurs": lambda: builder.add(term, "must"),
        "setMinimumNumberShouldMatch is not supported": lambda: builder.setMinimumNumberShouldMatch(2),
        "A boost must be a number of at least 0": lambda: querybuilder.get_boost_query(term, -1),
        "may be a stop word": lambda: querybuilder.get_term_query("the"),
        "cannot be searched with feedback": lambda: searcher.retrieve({"q": term}, rm3=True),
        "`fields` or query-side": lambda: searcher.search(term, fields={"title": 1}),
        "The field `id` cannot": lambda: searcher.search(querybuilder.get_term_query("7", "id")),
    }
    for message, call in refused.items():
        with pytest.raises(GpuSparseError, match=message):
            call()
