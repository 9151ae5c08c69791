"""What a service needs: filters over HTTP, and an index that changes while it is served."""

import json
import os
import re
import shlex
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from gpusparse_pyserini import DocFilter, LuceneSearcher, convert_index, update_index
from support.commands import ROOT, wait_until
from support.examples import read_examples
from support.lucene import build_text_index
from support.server import serving
from support.sources import write_jsonl

pytestmark = pytest.mark.slow

NOTES = [
    {"id": f"d{n}", "contents": "power " * (1 + n % 7) + "wind " * (n % 3), "tenant": f"t{n % 4}", "year": 2000 + n}
    for n in range(40)
]


def new_index(folder, records=NOTES, store=True):
    convert_index(records, folder, bm25=True, store=store)
    return folder


def by_library(folder, query, k, where=None):
    hits = LuceneSearcher(folder, device="cpu").search(query, k, filter=where and DocFilter(where=where))
    return [(hit.docid, hit.score) for hit in hits]


def wait_for(client, **health):
    wait_until(lambda: health.items() <= client.health().items())


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return new_index(tmp_path_factory.mktemp("serving") / "notes")


@pytest.fixture(scope="module")
def client(notes):
    with serving(notes, "--max-filter-bytes", 20_000, "--max-comparisons", 5) as client:
        yield client


def test_a_filter_for_the_request_for_each_query_and_on_the_get_route(client, notes):
    wheres = [{"tenant": "t1", "year": {"$gte": 2020}}, None, {"tenant": {"$in": ["t0", "t2"]}}]
    expected = [by_library(notes, "power", 4, where) for where in wheres]
    assert client.retrieve(["power"] * 3, 4, where=wheres) == expected
    assert client.retrieve(["power"] * 2, 4, where=wheres[0]) == expected[:1] * 2
    assert client.retrieve(["power"], 4, where=None) == expected[1:2]
    _, answer = client.get("/v1/notes/search", query="power", hits=4, where=json.dumps(wheres[0]))
    assert [(hit["docid"], hit["score"]) for hit in answer["candidates"]] == expected[0]


def test_many_new_filters_are_spread_over_batches_and_stay_with_their_queries(client):
    before, years = client.health()["batches"], range(1800, 2040)
    found = client.retrieve(["power"] * len(years), 2, where=[{"year": year} for year in years])
    assert [[docid for docid, _ in hits] for hits in found] == [[f"d{year - 2000}"] * (year >= 2000) for year in years]
    assert client.health()["batches"] - before > 1


def test_clients_with_different_filters_get_only_their_own_documents(client):
    def tenants(number):
        where = {"tenant": f"t{number % 5}"} if number % 5 < 4 else {"tenat": "t0"}
        status, answer = client.post("/retrieve", queries=["power"], topk=40, where=where)
        return {document["tenant"] for document in answer["result"][0]} if status == 200 else status

    with ThreadPoolExecutor(10) as threads:
        assert list(threads.map(tenants, range(100))) == [{"t0"}, {"t1"}, {"t2"}, {"t3"}, 400] * 20


@pytest.mark.parametrize(
    ("where", "status", "message"),
    [
        ("{}", 400, "a dict with one or more"),
        ('"t1"', 400, "a dict with one or more"),
        ("NaN", 400, "a dict with one or more"),
        ("false", 400, "a dict with one or more"),
        ('{"tenat": "t1"}', 400, "No document has the field 'tenat'"),
        ('{"year": "2020"}', 400, "holds numbers"),
        ('{"tenant": {"$like": "t"}}', 400, "unknown operator"),
        ('{"tenant": "t1", "tenant": {"$ne": ""}}', 400, "a key twice"),
        ('{"$and": [' * 17 + '{"year": 1}' + "]}" * 17, 400, "more than 16 deep"),
        (json.dumps({"$or": [{"year": year} for year in range(6)]}), 413, "--max-comparisons"),
        (json.dumps({"year": {"$in": [1] * 7000}}), 413, "--max-filter-bytes"),
    ],
)
def test_a_bad_filter_is_refused_wherever_it_is_given(client, where, status, message):
    answers = [
        client.ask("POST", "/retrieve", f'{{"queries": ["power"], "where": {where}}}'),
        client.ask("POST", "/retrieve", f'{{"queries": ["power", "wind"], "where": [null, {where}]}}'),
        client.get("/v1/notes/search", query="power", where=where),
    ]
    assert [(code, message in answer.get("error", "")) for code, answer in answers] == [(status, True)] * 3


def test_a_filter_is_never_ignored(client):
    where = '{"tenant": "t1"}'
    answers = [
        client.get("/v1/notes/search", query="power", where=""),
        client.get("/v1/notes/search", query="power", where="null"),
        client.ask("GET", "/v1/notes/search?query=power&where=%7B%22year%22:1%7D&where=%7B%22year%22:2001%7D"),
        client.get("/v1/notes/doc/d0", where=where),
        client.post("/v1/indexes/notes/search", query="power", where=json.loads(where)),
        client.post("/retrieve", queries=["power"], where=[]),
        client.post("/retrieve", queries=["power", "wind"], where=[json.loads(where)]),
    ]
    assert [status for status, _ in answers] == [400] * len(answers)


def test_every_answer_during_updates_is_that_of_one_commit(tmp_path):
    folder, where, done = new_index(tmp_path / "notes"), {"tenant": {"$ne": "t0"}}, threading.Event()
    queries, commits = ["power", "wind"] * 1100, []  # more than fit in a batch

    def keep_asking():
        answers = []
        while not done.is_set():
            answers.append(client.retrieve(queries, 3, where=where))
        return answers

    with serving(folder) as client, ThreadPoolExecutor(2) as threads:
        asking = [threads.submit(keep_asking) for _ in range(2)]
        try:
            for step in range(6):
                commits.append([by_library(folder, query, 3, where) for query in queries[:2]] * 1100)
                new = {"id": f"n{step}", "contents": "power wind " * (9 + step), "tenant": "t1"}
                commit = update_index(folder, add=[new], delete_where={"year": 2006 + step}, merge=step == 3)
                wait_for(client, commit=commit, status="ok")
        finally:
            done.set()
        commits.append(client.retrieve(queries, 3, where=where))
        assert commits[-1][0] == by_library(folder, "power", 3, where)
        assert [client.get(f"/v1/notes/doc/{docid}")[0] for docid in ("d6", "n5")] == [404, 200]
        for seen in ([commits.index(answer) for answer in each.result()] for each in asking):
            assert seen == sorted(seen)
        maps = Path(f"/proc/{client.process.pid}/maps")
        wait_until(lambda: not re.search(r"segment-\w+\.bin \(deleted\)", maps.read_text()))


def test_a_commit_that_cannot_be_loaded_leaves_the_old_one_served(tmp_path):
    newer, link = new_index(tmp_path / "newer", NOTES[:3]), tmp_path / "notes"
    link.symlink_to(new_index(tmp_path / "older"))
    damaged = shutil.copytree(newer, tmp_path / "damaged")
    [segment] = damaged.glob("segment-*")
    segment.write_bytes(b"x" + segment.read_bytes()[1:])
    convert_index({"v": {"power": 1}}, tmp_path / "vectors")

    def point_at(name):
        (tmp_path / "next").symlink_to(tmp_path / name)
        (tmp_path / "next").replace(link)

    with serving(link) as client:
        commit, hits = client.health()["commit"], client.retrieve(["power"], 5)
        for name, reason in [
            ("damaged", "does not match its checksum"),
            ("gone", "notes"),
            ("vectors", "no document le"),
        ]:
            point_at(name)
            wait_for(client, status="stale", commit=commit)
            assert re.search(f"Still serving the earlier commit.*{reason}", client.log.read_text())
            assert client.retrieve(["power"], 5) == hits
            point_at("older")
            wait_for(client, status="ok", commit=commit)
        point_at("newer")
        wait_until(lambda: client.retrieve(["power"], 5) == [by_library(newer, "power", 5)])


def test_a_corpus_follows_documents_that_a_merge_renumbers(tmp_path):
    folder = new_index(tmp_path / "notes", store=False)
    with serving(folder, "--corpus", write_jsonl(tmp_path / "corpus.jsonl", NOTES)) as client:
        wait_for(client, commit=update_index(folder, delete=["d0"], add={"new": "power"}, merge=True))
        [found] = client.post("/retrieve", queries=["power"], topk=50)[1]["result"]
        assert {each["id"]: each for each in found} == {each["id"]: each for each in [*NOTES[1:], {"id": "new"}]}
        assert client.post("/retrieve", queries=["power"], where={"tenant": "t1"})[0] == 400


@pytest.mark.pyserini
def test_a_lucene_index_is_followed_and_filtered_too(tmp_path):
    records = [{name: str(each[name]) for name in ("id", "contents", "tenant")} for each in NOTES]
    folder, newer = (build_text_index(tmp_path / name, records[at:], "-storeRaw") for name, at in [("a", 0), ("b", 32)])
    (link := tmp_path / "notes").symlink_to(folder)
    with serving(link) as client:
        commit = client.health()["commit"]
        (tmp_path / "next").symlink_to(newer)
        (tmp_path / "next").replace(link)
        wait_until(lambda: client.health()["commit"] != commit)
        [found] = client.post("/retrieve", queries=["power"], where={"tenant": "t1"})[1]["result"]
        assert found == [records[33], records[37]]


def test_the_guide(tmp_path, monkeypatch):
    pytest.importorskip("langchain_text_splitters")
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    page, names, port = ROOT / "docs/guide.md", {}, 0
    with ExitStack() as stack:
        for example in read_examples(page):
            if example.code.startswith("gpusparse serve "):
                _, _, _, index, *flags = shlex.split(example.code)
                port = stack.enter_context(serving(index, *flags)).port
            else:
                example._replace(code=example.code.replace("8081", str(port))).run(names)
    assert port
