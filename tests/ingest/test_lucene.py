"""Converting Lucene indexes, by hand and through the cache."""

import json
import logging
import os
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, update_index
from support.commands import ROOT, disk_full_after, run_python
from support.indexes import TOY
from support.lucene import build_lucene_index, edit_lucene_index, index_fields, java_home
from support.sources import as_jsonl, converted, read_collection, snapshot

needs_pyserini = pytest.mark.pyserini


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return build_lucene_index(tmp_path_factory.mktemp("original") / "lucene", TOY)


@pytest.fixture
def lucene(original, tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSPARSE_CACHE", str(tmp_path / "cache"))
    return shutil.copytree(original, tmp_path / "lucene")


def cache_entry(lucene):
    """Search once, and return the only index in the cache."""
    with GpuImpactSearcher(lucene, device="cpu") as searcher:
        searcher.search("x")
    (entry,) = Path(os.environ["GPUSPARSE_CACHE"]).glob("[!.]*/")
    return entry


@needs_pyserini
def test_converting_changes_neither_the_source_nor_the_callers_process(tmp_path):
    """A process gets one JVM, so the user's own Pyserini must find none started. The path is outside the locale."""
    terms = ["'", '"', "#", "##ing", "{", "\\", "[SEP]", "null", "NaN", "中", "😀", "é", "e\u0301"]
    collection = [(f"文書{number}", {term: 1 + number}) for number, term in enumerate(terms)]
    lucene = build_lucene_index(tmp_path / "lucene", collection)
    (lucene / "write.lock").unlink(missing_ok=True)
    source, home = lucene.rename(tmp_path / "é [1] 文書"), java_home()
    before = snapshot(source)
    script = """
import os, sys
import gpusparse_pyserini
environment = dict(os.environ)
gpusparse_pyserini.convert_index(*sys.argv[1:3])
assert "jnius" not in sys.modules and os.environ == environment
"""
    environment = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "JAVA_HOME": str(home)}
    if "jdk.incubator.vector" in (home / "release").read_text():  # Pyserini by itself needs a full JDK
        script += "import pyserini.pyclass as p; p.autoclass('io.anserini.search.SimpleImpactSearcher')"
    else:
        script += "import jnius_config as c; assert (c.vm_running, c.options, c.classpath) == (False, [], None)"
    done = run_python("-c", script, source, tmp_path / "index", env=environment)
    assert done.returncode == 0, done.stderr
    assert snapshot(source) == before
    assert read_collection(tmp_path / "index") == collection


@needs_pyserini
def test_a_full_disk_stops_the_exporter_and_leaves_nothing(tmp_path):
    collection = [(str(number), {f"t{term}": 1 + number % 2 for term in range(400)}) for number in range(2000)]
    lucene = build_lucene_index(tmp_path / "lucene", collection)
    with disk_full_after(70_000):
        assert_refused(lucene, tmp_path, "Cannot write .* free space")


@needs_pyserini
def test_the_cache_converts_once_and_again_only_after_a_change(lucene, tmp_path, caplog):
    caplog.set_level(logging.INFO, "gpusparse_pyserini")
    with ThreadPoolExecutor(3) as pool:
        (entry,) = set(pool.map(cache_entry, [lucene] * 3))
    (tmp_path / "link").symlink_to(lucene)
    for file in lucene.iterdir():
        os.utime(file, (0, 0))
    assert cache_entry(tmp_path / "link") == entry
    assert caplog.text.count("Converting") == 1

    edit_lucene_index(lucene, delete=["é"])
    assert [hit.docid for hit in GpuImpactSearcher(lucene, None, -1, device="cpu").search("x")] == ["10", "9"]
    assert caplog.text.count("Converting") == 2
    assert cache_entry(lucene) == entry


@needs_pyserini
def test_an_old_cache_entry_is_upgraded_and_converted_again_only_for_bm25(lucene):
    """It has other documents than its Lucene index, which shows where the hits come from."""
    source = json.loads((manifest := cache_entry(lucene) / "gpusparse.json").read_bytes())["source"]
    shutil.rmtree(manifest.parent)
    shutil.copytree(ROOT / "tests/data/index-v1", manifest.parent)
    manifest.write_text(json.dumps(json.loads(manifest.read_bytes()) | {"source": source}))
    assert GpuImpactSearcher(lucene).search("solar")[0].docid == "é"
    assert json.loads(manifest.read_bytes())["version"] == 4
    assert [hit.docid for hit in LuceneSearcher(lucene).search(["z"])] == ["é"]


@needs_pyserini
def test_the_cache_drops_only_the_unchanged_entries_whose_lucene_index_is_gone(lucene, tmp_path):
    others = {name: shutil.copytree(lucene, tmp_path / name) for name in ("gone", "emptied", "updated", "kept")}
    for each in others.values():
        GpuImpactSearcher(each, device="cpu").search("x")
    update_index(next((cache := tmp_path / "cache").glob("updated-*/")), delete=["9"])
    convert_index(others["gone"], cache / "mine-0123456789abcdef")
    for name in ("gone", "emptied", "updated"):
        shutil.rmtree(others[name])
    others["emptied"].mkdir()
    GpuImpactSearcher(others["kept"], device="cpu")
    assert sorted(path.name.split("-")[0] for path in cache.iterdir()) == ["kept", "kept", "mine", "updated", "updated"]


@needs_pyserini
def test_lists_that_several_threads_export_keep_their_order(tmp_path):
    """There are more terms and more postings than one of Java's tasks takes."""
    collection = [
        (str(doc), {f"t{(doc * 37 + at * 67) % 40_009}": 1 + at % 2 for at in range(600)}) for doc in range(1200)
    ]
    assert converted(build_lucene_index(tmp_path / "lucene", collection, segments=2), tmp_path) == collection


@needs_pyserini
def test_the_cache_recovers_from_damage(lucene):
    entry = cache_entry(lucene)
    next(entry.glob("segment-*")).write_bytes(bytes(14))
    assert read_collection(cache_entry(lucene)) == TOY
    (entry / "gpusparse.json").rename(entry / "stray")
    assert read_collection(cache_entry(lucene)) == TOY


@needs_pyserini
def test_running_out_of_descriptors_never_costs_the_cache_its_entry(lucene):
    entry, limits, outcomes = cache_entry(lucene), resource.getrlimit(resource.RLIMIT_NOFILE), set()
    before = snapshot(entry)
    with Path(os.devnull).open() as lowest_free:
        first = lowest_free.fileno()
    for room in range(6 + len(list(Path("/proc/self/fd").iterdir()))):  # the next ones may be taken
        resource.setrlimit(resource.RLIMIT_NOFILE, (first + room, limits[1]))
        try:
            outcomes.add(GpuImpactSearcher(lucene, device="cpu").num_docs)
        except GpuSparseError as error:
            outcomes.add("Too many open files" in str(error))
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert outcomes == {True, len(TOY)}
    assert snapshot(entry) == before


@needs_pyserini
@pytest.mark.parametrize(
    ("name", "options"), [("JAVA_TOOL_OPTIONS", "-Xms2g"), ("_JAVA_OPTIONS", "-Xms1g -XX:+UseParallelGC")]
)
def test_a_clusters_java_options_do_not_stop_a_conversion(lucene, tmp_path, monkeypatch, name, options):
    monkeypatch.setenv(name, options)
    assert converted(lucene, tmp_path) == TOY


@needs_pyserini
def test_a_cache_that_cannot_be_written_names_its_setting(lucene, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(GpuSparseError, match="Cannot write the cache .* Set GPUSPARSE_CACHE"):
        cache_entry(lucene)


def assert_refused(source, tmp_path, message):
    (tmp_path / "out").mkdir()
    with pytest.raises(GpuSparseError, match=f"^[^\n]*{message}[^\n]*$"):
        convert_index(source, tmp_path / "out/index")
    assert not list((tmp_path / "out").iterdir())


@needs_pyserini
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formats/index.lucene8", "only Lucene 9 and 10 indexes are supported|older than Lucene 9"),
        ("formats/index.dense-vectors", "it holds dense vectors"),
        pytest.param(
            "nfcorpus/index.lucene10",
            "its Lucene is newer than anserini-.* Upgrade Pyserini",
            marks=pytest.mark.pyserini1,
        ),
    ],
)
def test_an_index_of_another_kind_or_age_is_refused(shared_data, tmp_path, name, message):
    assert_refused(shared_data / name, tmp_path, f"({message})")


@needs_pyserini
@pytest.mark.parametrize(
    ("fields", "message"), [({"contents": "x y"}, "no field `id`"), ({"id": "a"}, "no terms in the field `contents`")]
)
def test_an_index_that_anserini_did_not_build_is_refused(tmp_path, fields, message):
    assert_refused(index_fields(tmp_path / "lucene", fields), tmp_path, message)


@needs_pyserini
def test_a_text_index_converts(tmp_path):
    convert_index(index_fields(tmp_path / "lucene", {"id": "a", "contents": "x y x"}), tmp_path / "index")
    assert read_collection(tmp_path / "index") == [("a", {"x": 2, "y": 1})]


@needs_pyserini
def test_one_changed_bit_in_lucenes_postings_is_caught(lucene, tmp_path):
    (postings,) = lucene.glob("*.doc")
    content = bytearray(postings.read_bytes())
    content[-18] ^= 2  # just before the footer
    postings.write_bytes(content)
    assert_refused(lucene, tmp_path, "CorruptIndexException.* fetch it again")


@needs_pyserini
def test_a_java_that_does_not_start_is_named(lucene, tmp_path, monkeypatch):
    (tmp_path / "release").write_text('JAVA_VERSION="21"')
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    assert_refused(lucene, tmp_path, f"Java stopped with status 1 .* the Java in {tmp_path} works")


def test_vectors_in_files_called_segments_are_not_a_lucene_index(tmp_path):
    (tmp_path / "vectors").mkdir()
    (tmp_path / "vectors/segments_1.jsonl").write_text(as_jsonl(TOY), "utf-8")
    convert_index(tmp_path / "vectors", tmp_path / "index")
    assert read_collection(tmp_path / "index") == TOY
