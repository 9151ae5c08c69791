"""An updated index is the one that converting the final collection gives."""

import json
import random
import shutil
import subprocess
import sys
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gpusparse_pyserini import (
    GpuImpactSearcher,
    GpuSparseError,
    LuceneSearcher,
    convert_index,
    export_index,
    update_index,
)
from gpusparse_pyserini._formats.corpus.roles import Reading
from gpusparse_pyserini._index.sizes import StepSizes
from gpusparse_pyserini._ingest.additions import Request
from gpusparse_pyserini._ingest.deletions import read_deletions
from gpusparse_pyserini._ingest.options import Options
from gpusparse_pyserini._ingest.update import update
from support.commands import ROOT, call, disk_full_after, spawn
from support.indexes import TOY, random_collection
from support.lucene import build_lucene_index, build_text_index, pyserini
from support.reference import triples
from support.sources import as_jsonl, as_objects, content_of, convert_in_steps, read_collection, snapshot, write_jsonl
from support.texts import random_corpus, random_documents, random_texts, write_text_index

ANCHOR = {"id": "stays", "contents": "solar", "vector": {"t0": 1}}


def follow_updates(folder, seed, draw, sizes, **options):
    """`draw(seed, size)` makes records, whose ids often repeat those of other draws."""
    rng, final = random.Random(seed), {each["id"]: each for each in [ANCHOR, *draw(seed, 12)]}
    convert_in_steps(final.values(), folder / "updated", sizes, overwrite=True, **options)
    for step in range(3):
        added = [each for _ in range(rng.randint(0, 2)) for each in draw(rng.randrange(99), rng.randint(1, 12))]
        deleted = rng.sample(sorted(final.keys() - {"stays"}), rng.randint(0, len(final) - 1))
        source, request = (
            write_jsonl(folder / "more", added) if step else added,
            Request(Options(sizes=StepSizes(**sizes)), None, False),
        )
        update(folder / "updated", source, read_deletions(deleted, Reading()), request)
        for docid in deleted:
            del final[docid]
        for each in added:
            final.pop(each["id"], None)
            final[each["id"]] = each
        convert_index(final.values(), folder / "fresh", **options)
        ours, fresh = content_of(folder / "updated"), content_of(folder / "fresh")
        for fields in [*(ours["stored"] or ()), *(fresh["stored"] or ())]:
            fields["raw"] = fields["raw"].replace('": ', '":').replace(', "', ',"')  # a file's JSON has spaces
        assert ours == fresh


@settings(max_examples=40)
@given(seed=st.integers(0, 999), task=st.integers(1, 60), block=st.integers(1, 400), store=st.booleans())
def test_any_updates_of_vectors(tmp_path, seed, task, block, store):
    def draw(seed, size):
        vectors = random_collection(seed, size, 3 + seed % 20, weights=[1, 2, 70_000][: 2 + seed % 2])
        return as_objects((str(int(docid) % 30), vector) for docid, vector in vectors)

    follow_updates(tmp_path, seed, draw, {"merge_postings": task, "store_block_bytes": block}, store=store)


@pytest.mark.pyserini
@settings(max_examples=15)
@given(seed=st.integers(0, 999), task=st.integers(1, 200), language=st.sampled_from(["en", "de"]))
def test_any_updates_of_texts(tmp_path, seed, task, language):
    sizes = {"merge_postings": task, "store_block_bytes": 300}
    follow_updates(tmp_path, seed, random_corpus, sizes, bm25=True, language=language, store=True)


@pytest.mark.pyserini
def test_an_index_from_lucene_then_gives_pyserinis_hits_on_the_final_collection(tmp_path):
    first, more = random_corpus(0, 90), random_corpus(1, 40)
    gone, deleted = ([each["id"] for each in first[start::9]] for start in (0, 1))
    convert_index(build_text_index(tmp_path / "first", first, segments=2, deleted=gone), tmp_path / "index")
    with pytest.raises(GpuSparseError, match="does not record how its texts were analysed. .* --language en"):
        update_index(tmp_path / "index", add=more, delete=deleted)
    update_index(tmp_path / "index", add=more, delete=deleted, language="en")
    update_index(tmp_path / "index", add=more)
    removed = {*gone, *deleted, *(each["id"] for each in more)}
    final = build_text_index(
        tmp_path / "final", [e for e in first if e["id"] not in removed] + more, "-storeDocvectors"
    )
    ours, theirs = LuceneSearcher(tmp_path / "index"), pyserini("search.lucene").LuceneSearcher(str(final))
    for setting in ("set_bm25", "set_qld"):
        getattr(ours, setting)(), getattr(theirs, setting)()
        for query in random_texts(0, 20):
            assert triples(ours.search(query, 50)) == triples(theirs.search(query, 50))
    with pytest.raises(GpuSparseError, match="or was updated since"):  # Lucene's numbers are no longer ours
        ours.doc(0)


@pytest.mark.pyserini
def test_an_impact_index_from_lucene_becomes_the_conversion_of_the_final_one(tmp_path):
    convert_index(build_lucene_index(tmp_path / "first", TOY[:3], deleted=["9"]), tmp_path / "index")
    update_index(tmp_path / "index", add=TOY[3:])
    convert_index(build_lucene_index(tmp_path / "final", TOY[1:]), tmp_path / "fresh")
    assert content_of(tmp_path / "index") == content_of(tmp_path / "fresh")


def test_an_index_with_fields_can_lose_a_whole_field_and_gain_it_again(tmp_path):
    documents = random_documents(0, 60)
    final = [each for each in documents[5:] if "anchor" not in each]
    write_text_index(tmp_path / "index", documents, deleted=[documents[0]["id"]])
    update_index(tmp_path / "index", delete=[each["id"] for each in documents if each not in final])
    assert content_of(tmp_path / "index") == content_of(write_text_index(tmp_path / "fresh", final))
    more = [{"id": "new", "text": "solar", "title": "wind wind", "anchor": "tidal"}]
    update_index(tmp_path / "index", add=more, pretokenized=True)
    final.append({"id": "new", "contents": "solar", "title": "wind wind", "anchor": "tidal"})
    assert content_of(tmp_path / "index") == content_of(write_text_index(tmp_path / "fresh", final))


def test_a_text_index_takes_the_export_of_another(tmp_path):
    index = shutil.copytree(ROOT / "tests/data/index-v3/text", tmp_path / "index")
    before = content_of(index)
    export_index(index, vectors=tmp_path / "exported")
    update_index(index, add=tmp_path / "exported")
    assert content_of(index) | {"stored": None} == before | {"stored": None}
    (tmp_path / "french").write_bytes((tmp_path / "exported").read_bytes().replace(b'"de"', b'"fr"'))
    with pytest.raises(GpuSparseError, match="is in the language de, and .*french is not"):
        update_index(index, add=tmp_path / "french")


def test_an_index_of_the_first_release(tmp_path):
    index = Path(shutil.copytree(ROOT / "tests/data/index-v1", tmp_path / "index"))
    update_index(index, add={"b": {"coal": 3}}, delete=["9", "10"])
    assert read_collection(index) == [("é", {"solar": 5, "潮": 300}), ("c", {"潮": 1}), ("b", {"coal": 3})]


def test_the_scale_and_the_columns_are_remembered(tmp_path):
    csr_array = pytest.importorskip("scipy.sparse").csr_array
    convert_index(csr_array([[0.5, 0]]), index := tmp_path / "index", vocabulary=["x", "y"], docids=["a"], scale=10)
    update_index(index, add=csr_array([[0, 0.7]]), docids=["b"])
    update_index(index, add={"c": {"y": 3}}, scale=1)
    update_index(index, add={"d": {"y": 0.2}})
    assert read_collection(index) == [("a", {"x": 5}), ("b", {"y": 7}), ("c", {"y": 3}), ("d", {"y": 2})]
    assert GpuImpactSearcher(index).search(csr_array([[0, 1]]))[0].docid == "b"


@pytest.mark.parametrize(
    "content",
    [
        "9\né\n",
        "\ufeff9\r\n\r\né",
        " 9 \né\t\n",
        '"9"\n"é",,\n,,\n',
        "docid\n9\né",
        'why,id\nold,9\n"a, b",é',
        '{"_id": 9}\n{"_id": "é"}',
    ],
)
def test_a_file_of_docids_as_people_save_it(tmp_path, toy_index, caplog, content):
    (tmp_path / "gone").write_bytes(content.encode())
    call("update", "--index", toy_index, "--delete", tmp_path / "gone")
    assert read_collection(toy_index) == [TOY[1], TOY[3]]
    assert "ignored" not in caplog.text


def test_docids_that_the_index_lacks_are_named(tmp_path, toy_index, caplog):
    (gone := tmp_path / "gone").write_text("\nlost\n9 10\n")
    before = snapshot(toy_index)
    with pytest.raises(GpuSparseError, match=f"has none of the docids to delete. The first is 'lost' .{gone}, line 2"):
        update_index(toy_index, delete=gone)
    update_index(toy_index, delete=["lost"], add=[])
    assert snapshot(toy_index) == before
    gone.write_text("lost\n9\n")
    update_index(toy_index, delete=gone)
    assert caplog.text.count("lacks are ignored: 1. The first is 'lost'") == 2
    assert read_collection(toy_index) == TOY[1:]


def test_a_file_of_several_columns_and_no_header_must_say_which_has_the_docids(tmp_path, toy_index):
    (gone := tmp_path / "gone").write_text("10\nold,9\n")
    with pytest.raises(GpuSparseError, match="gone, line 2: 'old,9' is no docid .* has several columns"):
        update_index(toy_index, delete=gone)
    gone.write_text("old,9\nspam,10\n")
    call("update", "--index", toy_index, "--delete", gone, "--id-field", 2)
    assert read_collection(toy_index) == TOY[2:]


def test_an_empty_document_deletes_its_namesake_and_is_counted_so(toy_index, caplog):
    caplog.set_level("INFO")
    update_index(toy_index, add=[("9", {}), ("b", {}), ("b", {"x": 1}), ("new", {})])
    assert read_collection(toy_index) == [*TOY[1:3], ("b", {"x": 1})]
    assert "Documents deleted: 1. Added: 1. Replaced by those: 1." in caplog.text


def test_one_id_many_times_over_takes_memory_in_proportion(tmp_path):
    many = [("same", {"x": 1})] * 8000
    convert_index([*many, ("other", {"x": 1})], tmp_path, repeated_ids="all")
    tracemalloc.start()
    update_index(tmp_path, add=many, delete=["same"] * 8000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read_collection(tmp_path) == [("other", {"x": 1}), many[0]]
    assert peak < 8000 * 8000 * 4


def test_an_export_is_not_scaled_a_second_time(tmp_path):
    convert_index({"a": {"solar": 1.2}, "b": {"wind": 1}}, index := tmp_path / "index", scale=100)
    expected = [("a", {"solar": 120}), ("b", {"wind": 100})]
    export_index(index, vectors=(exported := tmp_path / "exported"))
    records = list(map(json.loads, exported.read_text().splitlines()))
    for add, options in ((exported, {}), (records, {}), (exported, {"scale": 1})):
        update_index(index, add=add, **options)
        assert read_collection(index) == expected
    with pytest.raises(GpuSparseError, match="has only whole weights, .* add --scale 1, and otherwise --scale 100"):
        update_index(index, add=expected)
    update_index(index, add=[*records, {"id": "c", "vector": {"tidal": 2}}])
    assert read_collection(index) == [*expected, ("c", {"tidal": 200})]


@pytest.mark.pyserini
def test_a_pretokenized_index_from_lucene_keeps_its_analysis_and_its_documents(tmp_path):
    first, more = [{"id": "a", "contents": "Running dogs"}], [{"id": "b", "contents": "the Running Dogs"}]
    flags = "-pretokenized", "-storeContents"
    convert_index(build_text_index(tmp_path / "first", first, *flags), index := tmp_path / "index")
    call("update", "--index", index, "--add", write_jsonl(tmp_path / "more", more), "--pretokenized")
    convert_index(build_text_index(tmp_path / "final", first + more, *flags), tmp_path / "fresh")
    assert content_of(index)["fields"] == content_of(tmp_path / "fresh")["fields"]
    searcher = LuceneSearcher(index)
    assert [searcher.doc(hit.docid).contents() for hit in searcher.search("dogs")] == ["Running dogs"]


@pytest.mark.pyserini
def test_stored_documents_that_cannot_be_copied_from_lucene_stop_the_update(tmp_path):
    lucene = build_text_index(tmp_path / "lucene", [{"id": docid, "contents": "dogs"} for docid in "ab"], "-storeRaw")
    convert_index(lucene, index := tmp_path / "index")
    for path in lucene.glob("_*"):
        path.write_bytes(path.read_bytes()[:20])
    with pytest.raises(GpuSparseError, match="was not updated, since it would lose its stored documents. Cannot conv"):
        update_index(index, delete=["a"])
    assert content_of(index)["docids"] == ["a", "b"]


@pytest.mark.pyserini
def test_one_record_is_one_document_and_an_added_one_needs_an_id(tmp_path):
    convert_index({"id": "x", "contents": "hello"}, tmp_path, bm25=True)
    update_index(tmp_path, add={"_id": "y", "title": "Sun", "text": "hello", "year": 2020})
    with pytest.raises(GpuSparseError, match="Document 0: the document has no id"):  # 0 could replace another
        update_index(tmp_path, add={"text": "hello"})
    assert content_of(tmp_path)["docids"] == ["x", "y"]


def test_converting_onto_an_updated_index_needs_overwrite(toy_index):
    update_index(toy_index, add={"id": "new", "vector": {"x": 1}})
    with pytest.raises(GpuSparseError, match="has been updated since it was converted.* --overwrite"):
        convert_index(TOY, toy_index)
    assert read_collection(toy_index) == [*TOY, ("new", {"x": 1})]
    convert_index(TOY, toy_index, overwrite=True)
    assert read_collection(toy_index) == TOY


def test_an_open_searcher_keeps_its_view(tmp_path):
    convert_index(as_objects(TOY), index := tmp_path / "index", store=True)
    searcher = GpuImpactSearcher(index)
    expected = GpuImpactSearcher(index).search("x y")
    update_index(index, add={"new": {"x": 99}}, delete=["é", "9"])
    assert searcher.search("x y") == expected
    assert (searcher.doc("new"), searcher.doc("é").docid()) == (None, "é")
    assert GpuImpactSearcher(index).search("x y")[0].docid == "new"


@pytest.mark.slow
def test_updates_at_the_same_time_lose_nothing_and_a_searcher_opens_throughout(tmp_path, toy_index):
    script = """
import sys
from gpusparse_pyserini import update_index
for n in range(15):
    update_index(sys.argv[1], add={f"{sys.argv[2]}{n}": {"x": 1}})
"""
    (tmp_path / "link").symlink_to(toy_index)
    children = [
        subprocess.Popen([sys.executable, "-c", script, *each]) for each in [(toy_index, "p"), (tmp_path / "link", "q")]
    ]
    counts, deadline = [], time.monotonic() + 120
    with ThreadPoolExecutor(2) as threads:
        updates = [threads.submit(update_index, toy_index, add={f"t{n}": {"x": 1}}) for n in range(15)]
        while any(child.poll() is None for child in children):
            assert time.monotonic() < deadline
            counts.append(GpuImpactSearcher(toy_index, device="cpu").num_docs)
    assert (len({update.result(120) for update in updates}), [child.poll() for child in children]) == (15, [0, 0])
    assert counts == sorted(counts)
    assert dict(read_collection(toy_index)) == dict(TOY) | {f"{who}{n}": {"x": 1} for who in "pqt" for n in range(15)}


def test_additions_are_not_merged_into_an_index_that_was_made_anew_in_another_way(toy_index):
    def documents():
        convert_index(TOY, toy_index, scale=2)
        yield "new", {"x": 1}

    with pytest.raises(GpuSparseError, match="was made anew in another way"):
        update_index(toy_index, add=documents())
    assert len(read_collection(toy_index)) == len(TOY)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Give documents to add, docids to delete, or both"),
        ({"delete": "9"}, "Give `delete` a list of docids"),
        ({"delete": [9]}, "Give `delete` a list of docids"),
        ({"delete": Path("lost")}, "Cannot read lost"),
        ({"delete": ["9"], "add": "lost"}, "lost does not exist"),
        (
            {"delete": ["9"], "add": [("a", {"x": 1}), ("b", {"x": 0.5})]},
            "Document 1: the token 'x' has the weight 0.5",
        ),
        ({"add": [("a", "solar")]}, "names no model for texts"),
        ({"add": TOY, "language": "de"}, "has no language"),
        ({"add": ROOT / "tests/data/index-v1"}, "is an index. Add its documents as JSON vectors"),
    ],
)
def test_a_bad_update_changes_nothing(toy_index, arguments, message):
    before = snapshot(toy_index)
    with pytest.raises(GpuSparseError, match=message):
        update_index(toy_index, **arguments)
    assert snapshot(toy_index) == before
    assert not list(toy_index.parent.glob("*.partial"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"add": TOY}, "BM25 and models take texts, not vectors"),
        ({"add": torch.ones(1, 1), "docids": ["a"], "vocabulary": ["x"]}, "is an index of texts. Add texts to it"),
        ({"add": [("a", "Haus")], "language": "fr"}, "is in the language de"),
        ({"add": [("a", "Haus")], "encoder": "splade"}, "has no model"),
    ],
)
@pytest.mark.pyserini
def test_what_does_not_fit_a_text_index_is_refused(tmp_path, arguments, message):
    index = shutil.copytree(ROOT / "tests/data/index-v3/text", tmp_path / "index")
    with pytest.raises(GpuSparseError, match=message):
        update_index(index, **arguments)


def test_folders_that_cannot_be_updated(tmp_path):
    (tmp_path / "lucene").mkdir()
    (tmp_path / "lucene/segments_1").touch()
    for name, message in (("lucene", "is never written to"), ("lost", "does not exist")):
        with pytest.raises(GpuSparseError, match=message):
            update_index(tmp_path / name, delete=["9"])


def test_a_full_disk_leaves_the_index_whole(tmp_path):
    convert_index(random_collection(0, 900), index := tmp_path / "index")
    before = snapshot(index)
    with disk_full_after(2000), pytest.raises(GpuSparseError, match=f"Cannot write {index}"):
        update_index(index, add=TOY)
    assert snapshot(index) == before


@pytest.mark.slow
def test_the_command_takes_a_pipe_and_says_what_it_did(tmp_path, toy_index):
    (tmp_path / "gone").write_text("9\n")
    added = [("b", {"x": 4}), ("new", {"w": 1})]
    done = spawn("update", "--index", toy_index, "--add", "-", "--delete", tmp_path / "gone", input=as_jsonl(added))
    assert done.stderr.startswith("Documents deleted: 1. Added: 2. Replaced by those: 1.")
    assert read_collection(toy_index) == TOY[1:3] + added
