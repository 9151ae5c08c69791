"""Each route answers with the library's hits, in the form that its clients read."""

import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuLuceneSearcher, convert_index
from support import reference
from support.commands import ROOT
from support.examples import read_examples
from support.indexes import TOY, as_text, random_collection, random_queries, write_index
from support.lucene import build_text_index, pyserini
from support.models import save_small_masked_model, texts
from support.server import serving
from support.sources import convert_in_steps
from support.texts import QUERY_SIDE, by_brute_force, random_documents, random_texts, write_text_index

pytestmark = pytest.mark.slow

COLLECTION, QUERIES = random_collection(0, 3000), random_queries(1, 40)
TEXTS = [
    {"id": "d1", "title": "Solar power", "contents": "Panels turn sunlight into power.", "year": 2020},
    {"id": "a/b é?", "contents": "Turbines turn the wind into <power>."},
    {"id": "d3", "title": "Tides", "contents": "A tidal turbine turns under water.", "tags": ["sea", {"a": None}]},
]


def pairs(hits):
    return [(hit.docid, hit.score) for hit in hits]


@pytest.fixture(scope="module")
def impact(tmp_path_factory):
    with serving(write_index(tmp_path_factory.mktemp("serving") / "splade", COLLECTION), "--min-idf", -1) as client:
        yield client


@pytest.fixture(scope="module")
def lucene_index(tmp_path_factory):
    return build_text_index(tmp_path_factory.mktemp("serving") / "wiki", TEXTS, "-storeRaw")


@pytest.fixture(scope="module")
def text(lucene_index):
    with serving(lucene_index) as client:
        yield client


def test_every_route_gives_the_reference_hits_for_text_and_for_weights(impact):
    expected = [[hit[:2] for hit in reference.search(COLLECTION, query, 7)] for query in QUERIES]
    assert impact.retrieve([*QUERIES, *map(as_text, QUERIES), "", {}], 7) == [*expected, *expected, [], []]
    for query in (as_text(QUERIES[0]), json.dumps(QUERIES[0])):
        candidates = [
            {"docid": docid, "score": score, "rank": rank, "doc": None}
            for rank, (docid, score) in enumerate(expected[0], 1)
        ]
        answer = {"api": "v1", "index": "splade", "query": {"text": query}, "candidates": candidates}
        assert impact.get("/v1/splade/search", query=query, hits=7) == (200, answer)
    _, answer = impact.post("/v1/indexes/splade/search", query=QUERIES[0], hits=7)
    assert [(hit["docid"], hit["score"]) for hit in answer["candidates"]] == expected[0]


def test_a_large_request_is_searched_in_several_batches(impact):
    before = impact.health()["batches"]
    assert impact.retrieve(QUERIES * 60, 3) == impact.retrieve(QUERIES, 3) * 60
    assert impact.health()["batches"] - before == 2 + 1


def test_search_r1s_defaults(impact):
    documents = [{"id": docid} for docid, *_ in reference.search(COLLECTION, {"t3": 1}, 3)]
    for options in ({}, {"topk": None}, {"topk": 0}, {"topk": "3"}):
        assert impact.post("/retrieve", queries=["t3"], **options) == (200, {"result": [documents]})
    assert impact.post("/retrieve", queries=[]) == (200, {"result": []})
    assert len(impact.get("/v1/splade/search", query="{t3 t3", hits="", k1="")[1]["candidates"]) == 10


@pytest.mark.parametrize(
    ("method", "path", "body", "status", "message"),
    [
        ("POST", "/retrieve", b"", 400, "truncated"),
        ("POST", "/retrieve", b"queries=a", 400, "JSON is malformed"),
        ("POST", "/retrieve", b'{"queries": ["\xff"]}', 400, "Cannot use"),
        ("POST", "/retrieve", b'{"queries": ["a"], "filter": {}}', 400, "unknown field `filter`"),
        ("POST", "/retrieve", b'{"queries": ["a"], "top_k": 1}', 400, "unknown field `top_k`"),
        ("POST", "/retrieve?tenant=a", b'{"queries": ["a"]}', 400, "no parameter 'tenant'"),
        ("POST", "/v1/indexes/splade/search", b'{"query": "a", "where": 1}', 400, "unknown field `where`"),
        ("GET", "/v1/splade/search?query=a&tenant=", None, 400, "no parameter 'tenant'"),
        ("GET", "/v1/splade/doc/1?tenant=a", None, 400, "no parameter 'tenant'"),
        ("GET", "/v1/indexes/splade/documents/1?tenant=a", None, 400, "no parameter 'tenant'"),
        ("GET", "/v1/splade/search?query=a&retriever=bm25qs", None, 400, "impact index"),
        ("POST", "/retrieve", b'{"queries": [], "x": ' + b"[" * 100_000, 400, "Cannot use"),
        ("POST", "/retrieve", b"{}", 400, "missing required field `queries`"),
        ("POST", "/retrieve", b'{"queries": "a"}', 400, "Expected `array`"),
        ("POST", "/retrieve", b'{"queries": ["a", 5]}', 400, "queries[1]"),
        ("POST", "/retrieve", b'{"queries": [{"t1": -1}]}', 400, ">= 0"),
        ("POST", "/retrieve", b'{"queries": [{"t1": "nan"}]}', 400, "queries[0]"),
        ("POST", "/retrieve", b'{"queries": [{"t1": 1e10}]}', 400, "< 2147483648"),
        ("POST", "/retrieve", b'{"queries": ["a"], "topk": -1}', 400, "topk"),
        ("POST", "/retrieve", b'{"queries": ["a"], "topk": 1001}', 400, "limit of 1,000 (--max-k)"),
        ("POST", "/v1/indexes/splade/search", b'{"query": "a", "encoder": "/etc"}', 400, "encoder"),
        ("GET", "/v1/splade/search?query=" + "a" * 2**16, None, 400, "limit of 64 KB"),
        ("GET", "/retrieve", None, 405, "POST /retrieve"),
        ("GET", "/v1/splade/search", None, 400, "`query`"),
        ("GET", "/v1/splade/search?query=+", None, 400, "`query`"),
        ("GET", "/v1/splade/search?query=a&hits=0", None, 400, "hits"),
        ("GET", "/v1/splade/search?query=a&hits=many", None, 400, "hits"),
        ("GET", "/v1/splade/search?query=a&parse=perhaps", None, 400, "parse"),
        ("GET", "/v1/splade/search?query=a&parse=false&max_doc_length=3", None, 400, "parse=false"),
        ("GET", "/v1/splade/search?query=a&k1=1", None, 400, "both k1 and b"),
        ("GET", "/v1/splade/search?query=a&k1=1&b=0.5", None, 400, "impact index"),
        ("GET", "/v1/splade/search?query=" + quote('{"t1":"x"}'), None, 400, "object of weights"),
        ("GET", "/v1/splade/search?query=" + quote('{"t1":') + "[" * 5000, None, 400, "object of weights"),
        ("GET", "/v1/other/search?query=a", None, 400, "This server has 'splade'"),
        ("GET", "/v1/splade/doc/absent", None, 404, "Document not found: absent"),
        ("GET", "/v1/splade/doc/%ff%00", None, 404, "Document not found"),
        ("GET", "/", None, 404, "/docs"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_request_gets_its_reason(impact, method, path, body, status, message):
    found, answer = impact.ask(method, path, body)
    assert (found, list(answer)) == (status, ["error"])
    assert message in answer["error"]


def test_what_real_clients_send_passes(impact):
    [[(docid, score)]] = impact.retrieve(["t3"], 1)
    assert impact.retrieve(["t3 \ud83d", {"t3": 0.5}], 1) == [[(docid, score)], [(docid, score / 2)]]
    logged = {"dataset": "nq", "qid": "1", "question": "Why?", "run_id": "r", "agent": "a", "model": "m", "step": 0}
    assert impact.get("/v1/splade/search", query="t3", **logged) == impact.get("/v1/splade/search", query="t3")
    assert impact.post("/v1/indexes/splade/search", query="t3", ef_search=None, instruction_config=None)[0] == 200


def test_the_page_of_routes_needs_nothing_from_another_host(impact):
    with impact.connect() as connection:
        connection.request("GET", "/docs")
        page = connection.getresponse().read().decode()
    assert "POST /retrieve" in page
    assert not re.search("<script|<link|https?:", page)


def test_no_path_names_an_index(impact, toy_index):
    for name in (str(toy_index), quote(str(toy_index), safe=""), "..", "../splade"):
        assert impact.get(f"/v1/{name}/search", query="x")[0] in (400, 404)


def test_the_description_covers_each_route_and_resolves(impact):
    description = impact.get("/openapi.json")[1]
    pytest.importorskip("fastapi.openapi.models").OpenAPI.model_validate(description)
    assert len(description["paths"]) == 6
    parameters = description["paths"]["/v1/{index}/search"]["get"]["parameters"]
    assert {each["name"] for each in parameters} == {
        "index",
        "query",
        "hits",
        "parse",
        "k1",
        "b",
        "retriever",
        "max_doc_length",
        "where",
    }
    references = {part.partition('"')[0] for part in json.dumps(description).split("#/components/schemas/")[1:]}
    assert "RetrieveRequest" in references
    assert references <= set(description["components"]["schemas"])


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_many_clients_get_the_librarys_hits_with_feedback(tmp_path, device):
    """Rocchio's last hits depend on k."""
    index, rng = write_index(tmp_path / "index", COLLECTION), random.Random(0)
    searcher = GpuImpactSearcher(index, device="cpu")
    searcher.set_rocchio(gamma=0.15, use_negative=True, top_fb_docs=3)
    requests = [(rng.sample(QUERIES, rng.choice([1, 1, 9])), rng.choice([4, 30])) for _ in range(300)]
    flags = ["--rocchio", "--rocchio-use-negative", "--rocchio-top-fb-docs", 3, "--device", device]
    with serving(index, *flags) as client, ThreadPoolExecutor(16) as threads:
        answers = list(threads.map(lambda request: client.retrieve(*request), requests))
    assert answers == [[pairs(searcher.search(query, k)) for query in queries] for queries, k in requests]


def test_an_index_of_text_gets_bm25_with_the_flags_and_each_requests_own_k1_and_b(tmp_path):
    index, queries = write_text_index(tmp_path / "index", random_documents(0, 300)), random_texts(1, 6)
    searcher, fields = GpuLuceneSearcher(index, device="cpu"), {"contents": 1, "title": 2}
    with serving(index, "--pretokenized", "--k1", 2, "--b", 0.1, "--fields", "contents=1", "title=2") as client:
        for options in ({}, {"k1": 0.5, "b": 1}, {}):
            searcher.set_bm25(**(options or {"k1": 2, "b": 0.1}))
            for query in queries:
                found = client.get("/v1/index/search", query=query, **options)[1]["candidates"]
                expected = searcher.search(query.split(), fields=fields)
                assert [(hit["docid"], hit["score"]) for hit in found] == pairs(expected)


def test_an_index_named_like_a_prebuilt_one_gets_the_usual_k1_and_b_and_may_weigh_queries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    documents = [*random_documents(0, 50), {"id": "a\nb", "contents": "solar"}]
    index, terms = write_text_index(Path("msmarco-v1-passage"), documents), ["solar", "solar", "the"]
    with serving(index, "--pretokenized") as client:
        for options, bm25, query_side in [
            ({"retriever": "bm25"}, (0.9, 0.4), None),
            ({}, (0.9, 0.4), None),
            ({"retriever": "bm25qs", "k1": 1.2, "b": 0.75}, (1.2, 0.75), QUERY_SIDE),
        ]:
            found = client.get(f"/v1/{index}/search", query=" ".join(terms), **options)[1]["candidates"]
            [expected] = by_brute_force(index, [terms], 10, bm25, query_side)
            assert [(hit["docid"], hit["score"]) for hit in found] == [hit[:2] for hit in expected]
        assert client.get(f"/v1/{index}/doc/a%0Ab")[1]["docid"] == "a\nb"


def test_a_corpus_gives_its_texts_to_an_index_that_stores_none(toy_index, tmp_path):
    (tmp_path / "corpus").write_text("key,words\n" + "".join(f"{docid},About {docid}\n" for docid, _ in TOY[::-1]))
    with serving(toy_index, "--corpus", tmp_path / "corpus", "--id-field", "key", "--text-fields", "words") as client:
        [[document]] = client.post("/retrieve", queries=["z"])[1]["result"]
    assert document == {"id": "é", "contents": "About é", "key": "é", "words": "About é"}


def test_a_model_encodes_text_and_stored_documents_come_with_their_hits(tmp_path):
    model, queries = f"splade:{save_small_masked_model(tmp_path / 'model')}", texts(1, 5)
    corpus = [{"_id": f"d{n}", "title": f"Title {n}", "text": text} for n, text in enumerate(texts(0, 50))]
    convert_index(corpus, tmp_path / "index", encoder=model, store=True, device="cpu")
    searcher = GpuImpactSearcher(tmp_path / "index", model, device="cpu")
    with serving(tmp_path / "index", "--encoder", model) as client:
        assert client.retrieve(queries, 5) == [pairs(searcher.search(query, 5)) for query in queries]
        [documents] = client.post("/retrieve", queries=queries[:1], topk=50)[1]["result"]
    assert documents
    for document in documents:
        record = corpus[int(document["id"][1:])]
        assert document == record | {"id": record["_id"], "contents": f"{record['title']}\n{record['text']}"}
    with serving(tmp_path / "index") as client:
        assert "With no --encoder, this server will refuse plain text" in client.log.read_text()
        status, answer = client.post("/retrieve", queries=["plain words"])
    assert (status, "--encoder" in answer["error"]) == (400, True)


def test_an_empty_index_is_served(tmp_path):
    convert_index([], tmp_path / "index", bm25=True, store=True)
    with serving(tmp_path / "index") as client:
        assert client.post("/retrieve", queries=["solar"]) == (200, {"result": [[]]})


def test_an_answer_with_documents_from_many_blocks(tmp_path):
    records = {docid: {"id": docid, "vector": vector, "contents": f"Text {docid}"} for docid, vector in COLLECTION}
    convert_in_steps(records.values(), tmp_path / "index", {"store_block_bytes": 50}, store=True)
    with serving(tmp_path / "index") as client:
        result = client.post("/retrieve", queries=["t1", "t2", "t1"], topk=500)[1]["result"]
    expected = [reference.search(COLLECTION, {term: 1}, 500) for term in ("t1", "t2", "t1")]
    assert result == [[records[docid] for docid, *_ in hits] for hits in expected]


@pytest.mark.pyserini
def test_texts_come_from_a_lucene_index(text):
    assert text.post("/retrieve", queries=["the winds"])[1] == {"result": [[TEXTS[1]]]}
    assert text.get(f"/v1/wiki/doc/{quote(TEXTS[1]['id'])}")[1]["doc"] == TEXTS[1]["contents"]
    assert text.get("/v1/indexes/wiki/documents/d1") == (200, TEXTS[0])


@pytest.mark.pyserini
def test_the_example_in_the_docs(text):
    [example] = read_examples(ROOT / "docs/serving.md")
    example._replace(code=example.code.replace("8081", str(text.port))).run({})


@pytest.mark.pyserini
@pytest.mark.pyserini1
def test_pyserini_1s_types_read_the_answer_unchanged(text, lucene_index):
    _, answer = text.post("/v1/indexes/wiki/search", query="solar power", hits=2, qid="7")
    assert pyserini("server.models").Hits.model_validate(answer).model_dump() == answer
    hits = pyserini("search.lucene").LuceneSearcher(str(lucene_index)).search("solar power", 2)
    expected = [(hit.docid, hit.score, json.loads(hit.lucene_document.get("raw"))["contents"]) for hit in hits]
    assert [(each["docid"], each["score"], each["document_txt"]) for each in answer["candidates"]] == expected


@pytest.mark.pyserini
@pytest.mark.pyserini2
def test_pyserini_2s_server_gives_the_same_answers(text, lucene_index, tmp_path):
    (tmp_path / "config.yaml").write_text(json.dumps({"indexes": {"wiki": str(lucene_index)}}))
    app = pyserini("server.rest.app").create_app(str(tmp_path / "config.yaml"), no_prebuilt_indexes=True)
    options = ["", "parse=false", "parse=TRUE", "max_doc_length=9", "hits=1", "k1=2&b=0.9", "hits=0", "b=2&k1=1"]
    paths = ["/v1/wiki/search?query=turning+power&", "/v1/wiki/doc/d1?", "/v1/wiki/doc/d3?", "/v1/wiki/doc/d9?"]
    with pytest.importorskip("fastapi.testclient").TestClient(app) as theirs:
        for url in [path + option for path in [*paths, "/v1/other/search?query=a&"] for option in options]:
            (status, ours), expected = text.ask("GET", url), theirs.get(url)
            for hit in ours.get("candidates", ()):
                hit["score"] = round(hit["score"], 6)
            assert status == expected.status_code, url
            assert ours == expected.json() if status == 200 else list(ours) == list(expected.json()), url
