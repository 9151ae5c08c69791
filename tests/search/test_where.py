"""Filters on documents' fields: in searches, in the search command, and in updates."""

import datetime
import enum
import json
import math
import pickle
import random
import shutil
from collections import namedtuple

import numpy as np
import pytest

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, update_index
from gpusparse_pyserini.search.lucene import querybuilder
from support import reference
from support.commands import ROOT, call, run_python, spawn
from support.engines import ENGINES, search_all, use_engine
from support.indexes import random_queries, rewrite_array
from support.lucene import build_lucene_index, build_text_index
from support.sources import convert_in_steps, snapshot, write_jsonl
from support.updates import add_segment, after_update
from support.where import matches, random_records, random_where

NOTES = [
    {"id": "a", "contents": "solar power", "tenant": "acme", "year": 2019, "tags": ["sun", "roof"], "groups": [7]},
    {"id": "b", "contents": "wind power", "metadata": {"tenant": "acme", "year": 2021, "draft": True, "id": "x"}},
    {"id": "c", "contents": "tidal power plant", "tenant": "bolt", "year": 2022.5, "tags": [], "empty": None},
    {"id": "d", "contents": "power and more power", "author": {"name": "Ada"}, "embedding": [0.5, 0.25]},
]


class Tenant(str, enum.Enum):  # noqa: UP042 - whose `str` is its name
    ACME = "acme"


@pytest.fixture
def notes(tmp_path):
    convert_index(NOTES, tmp_path / "notes", bm25=True, store=True)
    return tmp_path / "notes"


def found(searcher, where, query="power", **ids):
    return "".join(sorted(hit.docid for hit in searcher.search(query, filter=DocFilter(where=where, **ids))))


def allowed_by(records, where):
    return {each["id"] for each in records if matches(each, where)}.__contains__


def vectors(records):
    return [(each["id"], each["vector"]) for each in records]


def test_each_operator(notes):
    searcher = LuceneSearcher(notes)
    for where, expected in [
        ({"tenant": "acme"}, "ab"),
        ({"tenant": "acme", "year": {"$gte": 2020}}, "b"),
        ({"year": {"$gt": 2019, "$lte": 2022.5}}, "bc"),
        ({"year": {"$lt": math.inf}}, "abc"),
        ({"year": {"$gt": -(10**400)}}, "abc"),
        ({"tenant": {"$ne": "acme"}}, "cd"),
        ({"tenant": {"$in": ("bolt", "other")}}, "c"),
        ({"tenant": {"$in": []}}, ""),
        ({"tenant": Tenant.ACME, "year": np.int64(2019)}, "a"),
        ({"year": {"$in": np.array([2019, 2021])}}, "ab"),
        ({"tags": "roof"}, "a"),
        ({"tags": {"$nin": {"sun"}}}, "bcd"),
        ({"groups": {"$nin": [7]}}, "bcd"),
        ({"$or": [{"draft": True}, {"tenant": "bolt"}]}, "bc"),
        ({"metadata.tenant": "acme"}, "b"),
        ({"id": {"$gt": "b"}}, "cd"),
        ({"metadata.id": "x"}, "b"),
        ({"empty": "x"}, ""),
    ]:
        assert found(searcher, where) == expected, where
    assert (found(searcher, {"tenant": "acme"}, exclude=["a"]), found(searcher, {"year": 2019}, allow=[])) == ("b", "")
    copy = pickle.loads(pickle.dumps(DocFilter(where={"draft": True})))
    assert ([hit.docid for hit in searcher.search("power", filter=copy)], repr(copy)) == (
        ["b"],
        "<DocFilter: on draft>",
    )


@pytest.mark.parametrize("seed", range(4))
def test_random_filters_on_chunks_and_segments(tmp_path, seed):
    records, rng = random_records(seed, 150), random.Random(seed)
    convert_in_steps(records[:100], tmp_path, {"metadata_docs": 32, "metadata_bytes": 1 << 14}, store=True)
    searcher, queries = GpuImpactSearcher(tmp_path, device="cpu"), random_queries(seed, 60, 4)
    wheres = [random_where(rng) for _ in queries]
    filters, live = [DocFilter(where=where) for where in wheres], records[:100]
    replaced = [new | {"id": old["id"]} for old, new in zip(records[20:30], records[140:], strict=True)]
    for changes in [{}, {"add": records[100:140], "delete": [records[50]["id"]]}, {"add": replaced}, {"merge": True}]:
        add_segment(tmp_path, **changes)
        searcher.refresh()
        live = after_update(live, changes.get("add", ()), changes.get("delete", ()))
        for query, where, hits in zip(queries, wheres, search_all(searcher, queries, 20, filter=filters), strict=True):
            expected = reference.search(vectors(live), query, 20, allowed_by(live, where))
            assert [hit[:2] for hit in hits] == [hit[:2] for hit in expected], where


@pytest.mark.parametrize("engine", ENGINES)
def test_filters_of_every_breadth_on_every_engine(tmp_path, engine):
    """The broad ones become bits, of which this GPU engine keeps fewer than there are."""
    records = [each | {"n": number % 100} for number, each in enumerate(random_records(0, 4300, 3))]
    convert_index(records, tmp_path, store=True)
    options = {} if engine == "cpu" else {"shards": 2, "tile": 1024, "most_filters": 2}
    searcher, queries = (
        use_engine(GpuImpactSearcher(tmp_path, device="cpu"), engine, **options),
        [{"t0": 2, "t1": 3}] * 5,
    )
    wheres = [{"n": 3}, {"n": {"$lt": 60}}, {"n": {"$ne": 3}}, {"n": {"$gte": 30}}, {"n": {"$lt": 60}}]
    expected = [reference.search(vectors(records), queries[0], 7, allowed_by(records, where)) for where in wheres]
    assert search_all(searcher, queries, 7, filter=[DocFilter(where=where) for where in wheres]) == expected
    assert search_all(searcher, queries[:1], 7, filter=DocFilter(where=wheres[1])) == expected[1:2]


@pytest.mark.parametrize("limit", [2, 90])
def test_feedback_and_boolean_queries_see_what_a_list_of_docids_allows(tmp_path, limit):
    rng, words = random.Random(0), [f"w{number}" for number in range(300)]
    records = [{"id": str(n), "contents": " ".join(rng.choices(words, k=9)), "n": n % 100} for n in range(3000)]
    convert_index(records[:2900], tmp_path, bm25=True, store=True)
    add_segment(tmp_path, add=records[2900:], delete=["1"])
    searcher, builder = LuceneSearcher(tmp_path), querybuilder.get_boolean_query_builder()
    for word, occur in [("w1", "should"), ("w2", "should"), ("w3", "must_not")]:
        builder.add(querybuilder.get_term_query(word), querybuilder.JBooleanClauseOccur[occur].value)
    filters = DocFilter(where={"n": {"$lt": limit}}), DocFilter(allow=[str(n) for n in range(3000) if n % 100 < limit])
    for query in (builder.build(), "w1 w2 w3"):
        by_field, by_id = (searcher.search(query, 200, filter=each) for each in filters)
        assert by_field == by_id != searcher.search(query, 200)
        searcher.set_rm3()


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({}, "a dict with one or more"),
        ('{"tenant": "acme"}', "a dict with one or more"),
        ({"$and": []}, "a list of one or more filters"),
        ({"$or": {"tenant": "acme"}}, "a list of one or more filters"),
        ({"$or": [{"tenant": "acme"}, {}]}, "a dict with one or more"),
        ({"$not": {"tenant": "acme"}}, "needs a field's name"),
        ({1: 2}, "needs a field's name"),
        ({"year": {"gte": 2020}}, "unknown operator 'gte'"),
        ({"year": {}}, "Give a string, a number or a boolean"),
        ({"tenant": None}, "has the value None"),
        ({"year": {"$ne": math.nan}}, "has the value nan"),
        ({"year": {"$gt": datetime.date(2020, 1, 1)}}, "a date is a string"),
        ({"tenant": ["acme"]}, r"\$in and \$nin take a list"),
        ({"tenant": {"$nin": "acme"}}, r"\$in and \$nin take a list"),
        ({"year": {"$in": [2020, "2021"]}}, "mixed types"),
        ({"draft": {"$gt": False}}, "Give a number, or a string"),
        ({"tenant": {"$lt": "x" * 65}}, "up to 64 characters"),
        ({"tenat": {"$ne": "acme"}}, "No document has the field 'tenat'. Filter on one such as tenant,"),
        ({"$or": [{"tenant": "acme"}, {"absent": {"$nin": []}}]}, "No document has the field 'absent'"),
        ({"contents": "wind power"}, "a document's text"),
        ({"year": {"$ne": "2020"}}, "with the string '2020', but that field holds numbers"),
        ({"draft": 1}, "that field holds booleans"),
        ({"id": 1}, "that field holds strings"),
        ({"author": {"$ne": "Ada"}}, "holds objects or lists of floats"),
        ({"embedding": {"$ne": 0.5}}, "holds objects or lists of floats"),
    ],
)
def test_a_doubtful_filter_fails_closed(notes, where, message):
    before = snapshot(notes)
    with pytest.raises(GpuSparseError, match=message):
        found(LuceneSearcher(notes), where, "no such word")
    with pytest.raises(GpuSparseError, match=message):
        update_index(notes, add={"e": "more"}, delete_where=where)
    assert snapshot(notes) == before


def test_nesting_has_a_limit(notes):
    where = {"tenant": "bolt"}
    for _ in range(16):
        where = {"$or": [where]}
    assert found(LuceneSearcher(notes), where) == "c"
    with pytest.raises(GpuSparseError, match="more than 16 deep"):
        DocFilter(where={"$and": [where]})


def test_an_index_needs_stored_documents_unless_it_has_none_at_all(tmp_path):
    convert_index(NOTES, tmp_path / "bare", bm25=True)
    with pytest.raises(GpuSparseError, match="no fields to filter on. Convert it again with --store"):
        found(LuceneSearcher(tmp_path / "bare"), {"tenant": "acme"})
    convert_index([], tmp_path / "empty", bm25=True, store=True)
    assert found(LuceneSearcher(tmp_path / "empty"), {"tenant": "acme"}) == ""
    update_index(tmp_path / "empty", delete_where={"tenant": "acme"}, add=NOTES)
    assert found(LuceneSearcher(tmp_path / "empty"), {"tenant": "acme"}) == "ab"


def test_a_record_that_python_wrote_with_nan_keeps_its_fields(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"id": "a", "text": "power \\ud83d", "tenant": "acme", "price": NaN}\n')
    convert_index(tmp_path / "c.jsonl", tmp_path / "index", bm25=True, store=True)
    assert found(LuceneSearcher(tmp_path / "index"), {"tenant": "acme", "price": {"$ne": 1}}) == "a"


def test_the_dates_and_missing_values_of_pandas_and_numpy(tmp_path):
    pd = pytest.importorskip("pandas")
    times = [
        pd.Timestamp("2021-05-01 12:00"),
        np.datetime64("2021-05-01T12:00", "ns"),
        pd.NaT,
        pd.NA,
        np.datetime64("NaT", "s"),
    ]
    records = [{"id": docid, "text": "power", "time": time} for docid, time in zip("abcde", times, strict=True)]
    convert_index(records, tmp_path, bm25=True, store=True)
    assert found(LuceneSearcher(tmp_path), {"time": {"$gte": "2021-05-01T08:00"}}) == "ab"


@pytest.mark.parametrize("name", ["index-v3/text", "index-v4"])
def test_an_index_that_was_stored_without_columns(tmp_path, name):
    folder = shutil.copytree(ROOT / "tests/data" / name, tmp_path / "index")
    before, searcher = snapshot(folder), LuceneSearcher(folder)
    assert (found(searcher, {"year": 2011}, ["meer"]), snapshot(folder)) == ("é", before)
    update_index(folder, delete_where={"year": {"$lt": 2012}})
    assert LuceneSearcher(folder).doc("é") is None


@pytest.mark.pyserini
def test_a_lucene_index_is_filtered_by_the_documents_that_it_stores(tmp_path):
    records = [{"id": name, "contents": "power", "tenant": tenant} for name, tenant in zip("abcd", "xyxx", strict=True)]
    lucene = build_text_index(tmp_path / "lucene", records, "-storeRaw", segments=2, deleted=["a"])
    assert found(LuceneSearcher(lucene), {"tenant": "x"}) == "cd"
    with pytest.raises(GpuSparseError, match="no fields to filter on"):
        found(GpuImpactSearcher(build_lucene_index(tmp_path / "bare", [("a", {"power": 1})])), {"tenant": "x"})


@pytest.mark.parametrize("change", [np.zeros_like, lambda data: np.where(np.arange(len(data)) % 400 > 40, 1, data)])
def test_damaged_columns_are_an_error(notes, change):
    rewrite_array(notes, "metadata", change)
    with pytest.raises(GpuSparseError, match="is damaged"):
        found(LuceneSearcher(notes), {"tenant": "acme"})


def test_deleting_by_a_range_of_damaged_docids_is_an_error(notes):
    rewrite_array(notes, "docid_starts", lambda starts: starts << 28)
    before = snapshot(notes)
    with pytest.raises(GpuSparseError, match="is damaged"):
        update_index(notes, delete_where={"id": {"$gt": "b"}})
    assert snapshot(notes) == before


def test_a_document_gives_its_fields_and_is_found_by_them(notes):
    update_index(notes, delete=["a"], add=[{"id": "e", "text": "x", "tenant": "top", "metadata": {"tenant": "inner"}}])
    searcher = LuceneSearcher(notes)
    asked = [("b", "year"), ("b", "draft"), ("c", "tags"), ("d", "tenant"), ("e", "tenant"), ("e", "metadata.tenant")]
    assert [searcher.doc(docid).get(name) for docid, name in asked] == [2021, True, [], None, "top", "inner"]
    assert (searcher.doc("b").docid(), searcher.doc("b").get("metadata.id")) == ("b", "x")
    asked = [("tenant", "acme"), ("year", 2021), ("year", "2021"), ("draft", True), ("metadata.tenant", "inner")]
    assert [searcher.doc_by_field(*each).docid() for each in asked] == [*"bbbbe"]
    assert searcher.doc_by_field("tags", "sun") is searcher.doc_by_field("tenant", "inner") is None


def test_an_update_deletes_by_fields_before_it_adds(notes):
    new = {"id": "e", "contents": "new power", "tenant": "acme"}
    commits = [update_index(notes, delete_where={"tenant": "acme"}, delete=["d"], add=[new]) for _ in range(2)]
    assert sorted(hit.docid for hit in LuceneSearcher(notes).search("power")) == ["c", "e"]
    assert update_index(notes, delete_where={"tenant": "nobody"}) == commits[1]
    call("update", "--index", notes, "--delete-where", '{"tenant": "bolt"}', "--merge")
    assert [hit.docid for hit in LuceneSearcher(notes).search("power")] == ["e"]
    assert not any(b"bolt" in path.read_bytes() for path in notes.iterdir())


def test_the_search_command(notes, tmp_path):
    (tmp_path / "topics.tsv").write_text("1\tpower\n2\tsolar\n")
    flags = ["--index", notes, "--topics", tmp_path / "topics.tsv", "--output", tmp_path / "run", "--hits", 1]
    call("search", *flags, "--where", '{"tenant": "acme"}', "--where", json.dumps({"year": {"$gte": 2020}}))
    assert [line.split()[:3] for line in (tmp_path / "run").read_text().splitlines()] == [["1", "Q0", "b"]]
    for where, message in [
        ("", "--where: The filter is not JSON"),
        ("null", "a dict with one or more"),
        ("{'tenant': 'acme'}", "not JSON"),
        ('{"year": {"$gt": 1}, "year": {"$lt": 3000}}', "a key twice"),
        ("[" * 100_000, "not JSON"),
    ]:
        with pytest.raises(GpuSparseError, match=message):
            call("search", *flags, "--where", where)
    done = spawn("search", *flags, "--where", '{"tenat": "acme"}')
    assert (done.returncode, done.stderr.count("\n"), "'tenat'" in done.stderr) == (1, 1, True)
    assert (tmp_path / "run").read_text().startswith("1 Q0 b")


@pytest.mark.slow
def test_filtering_does_not_import_pandas(tmp_path):
    """Arrow's own conversions do, which takes longer than a small job."""
    script = f"""
import sys, gpusparse_pyserini as g
g.convert_index({str(write_jsonl(tmp_path / "c.jsonl", NOTES))!r}, {str(tmp_path / "i")!r}, bm25=True, store=True)
where = {{"tenant": {{"$in": ["acme", "x"]}}, "year": {{"$gt": 2020}}}}
hits = g.LuceneSearcher({str(tmp_path / "i")!r}).search("power", filter=g.DocFilter(where=where))
print(len(hits), "pandas" in sys.modules)
"""
    assert run_python("-c", script).stdout == "1 False\n"


def test_a_named_tuple_with_a_field_node_id_is_a_plain_record(tmp_path):
    row = namedtuple("Row", "id text node_id")("a", "power", 7)
    convert_index([row], tmp_path, bm25=True, store=True)
    assert found(LuceneSearcher(tmp_path), {"node_id": 7}) == "a"
