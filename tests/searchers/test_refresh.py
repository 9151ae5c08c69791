"""`refresh` takes up the newest commit, and until then a searcher keeps its view."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index, update_index
from gpusparse_pyserini._engines import choice
from gpusparse_pyserini._engines.cpu.engine import CpuEngine
from gpusparse_pyserini._engines.gpu.load.residency import Shards
from support.engines import ENGINES, engine_of, index_of, small_engine
from support.indexes import TOY, random_collection
from support.lucene import build_lucene_index
from support.sources import as_objects
from support.texts import random_corpus
from support.updates import add_segment

RECORDS = [{"id": str(n), "contents": f"text {n}", "vector": {"x": 1 + n}} for n in range(200)]


@pytest.fixture
def index(tmp_path):
    convert_index(RECORDS, tmp_path / "index", store=True)
    return tmp_path / "index"


def best(searcher, **options):
    [hit] = searcher.search({"x": 1}, 1, **options)
    return hit.docid, hit.contents


def test_a_searcher_and_its_hits_keep_their_view_whatever_is_merged_or_deleted(index):
    searcher, only = GpuImpactSearcher(index), DocFilter(allow=["new", "7"])
    face, [hit] = searcher.object, searcher.search({"x": 1}, 1)
    assert not searcher.refresh()
    update_index(
        index, add={"id": "new", "contents": "news", "vector": {"x": 999, "y": 1}}, delete=["0", "199"], merge=True
    )
    assert [best(searcher), best(searcher, filter=only)] == [("199", "text 199"), ("7", "text 7")]
    assert (searcher.doc("new"), searcher.num_docs, list(searcher.idf)) == (None, 200, ["x"])
    assert (searcher.refresh(), searcher.refresh()) == (True, False)
    assert best(searcher) == best(searcher, filter=only) == ("new", "news")
    assert (searcher.doc("199"), searcher.num_docs, list(searcher.idf)) == (None, 199, ["x", "y"])
    assert (hit.contents, face.doc_contents("new")) == ("text 199", "news")


def test_only_new_segments_are_loaded_and_those_that_are_gone_are_freed(index):
    searcher = GpuImpactSearcher(index)
    first, first_segment = weakref.ref(engine_of(searcher)), weakref.ref(index_of(searcher).segments[0])
    gc.disable()
    try:
        for number in range(3):
            earlier = searcher._pipeline.engine.engines
            add_segment(index, add=[RECORDS[number]])
            searcher.refresh()
            assert list(searcher._pipeline.engine.engines[:-1]) == list(earlier)
            best(searcher)
        del earlier
        update_index(index, merge=True)
        searcher.refresh()
        assert (first(), first_segment()) == (None, None)
    finally:
        gc.enable()


def test_a_commit_that_cannot_be_loaded_leaves_the_searcher_as_it_was(index):
    searcher, files = GpuImpactSearcher(index), set(index.iterdir())
    add_segment(index, add={"new": {"x": 999}})
    [new] = set(index.iterdir()) - files
    sound = new.read_bytes()
    new.write_bytes(bytes([sound[0] ^ 1]) + sound[1:])
    with pytest.raises(GpuSparseError, match=f"{new.name} does not match its checksum"):
        searcher.refresh()
    assert best(searcher)[0] == "199"
    new.write_bytes(sound)
    assert searcher.refresh()
    assert best(searcher)[0] == "new"
    searcher.close()
    with pytest.raises(GpuSparseError, match="closed"):
        searcher.refresh()


def test_an_engine_that_is_in_the_way_goes_first_and_the_cpu_serves_meanwhile(index, monkeypatch):
    class Large(CpuEngine):
        def leaves_room(self):
            return False

    def open_engine(get_segment, placement):
        if placement.device == "cpu":
            return CpuEngine(get_segment(), range(get_segment().num_docs))
        loads.append([each() for each in large])
        if len(loads) == 2:
            raise GpuSparseError("Out of memory.")
        large.append(weakref.ref(engine := Large(get_segment(), range(get_segment().num_docs))))
        return engine

    loads, large = [], []
    monkeypatch.setattr(choice, "_open", open_engine)
    searcher = GpuImpactSearcher(index, device="cuda")
    update_index(index, delete=["199"], merge=True)
    with pytest.raises(GpuSparseError, match="Out of memory"):
        searcher.refresh()
    assert (best(searcher)[0], type(engine_of(searcher))) == ("198", CpuEngine)
    searcher.refresh()
    assert (loads, type(engine_of(searcher))) == ([[], [None], [None]], Large)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_each_call_of_other_threads_sees_one_commit(index, device):
    """Every commit replaces two documents with a pair whose text and weight are its number."""

    def commit(number):
        pair = [{"id": docid, "contents": str(number), "vector": {"y": number}} for docid in "ab"]
        update_index(index, add=pair, merge=number % 7 == 0)

    def keep_searching():
        seen = []
        while not is_done.is_set():
            lists = searcher.batch_search([{"y": 1}] * 3, range(3)).values()
            [number] = {(round(hit.score), int(hit.contents)) for hits in lists for hit in hits}
            assert [len(hits) for hits in lists] == [2] * 3
            seen.append(number[0])
        return seen

    commit(1)
    searcher, is_done = GpuImpactSearcher(index, device=device), threading.Event()
    with ThreadPoolExecutor(3) as threads:
        searches = [threads.submit(keep_searching) for _ in range(3)]
        try:
            for number in range(2, 17):
                commit(number)
                searcher.refresh()
        finally:
            is_done.set()
    assert all(each.result() == sorted(each.result()) for each in searches)
    assert len({number for each in searches for number in each.result()}) > 2


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_bm25_is_quantised_again_only_when_the_mean_length_has_moved_far(tmp_path, monkeypatch, engine):
    records, requantised, requantise = random_corpus(0, 400), [], Shards.requantise
    monkeypatch.setattr(Shards, "requantise", lambda *arguments: requantised.append(1) or requantise(*arguments))
    convert_index(records, tmp_path, bm25=True)
    with monkeypatch.context() as patch:
        patch.setattr(choice, "_open", lambda get_segment, _: small_engine(get_segment(), engine))
        searcher = LuceneSearcher(tmp_path, device="cpu")
    for length, count in [(40, 0), (1, 0), (9000, 1)]:
        add_segment(tmp_path, add={str(length): "solar " * length})
        searcher.refresh()
        assert searcher.search("solar wind", 50) == LuceneSearcher(tmp_path, device="cpu").search("solar wind", 50)
        assert len(requantised) == count


@pytest.mark.gpu
@pytest.mark.parametrize("gpu_memory", [None, "40M"])
def test_large_later_segments_go_to_the_gpu_too(tmp_path, monkeypatch, gpu_memory):
    monkeypatch.setattr(choice, "_POSTINGS_WORTH_A_GPU", 10_000)
    collection, queries = random_collection(0, 90_000, weights=[1, 2, 3]), [{"t0": 1, f"t{n}": 2} for n in range(1, 12)]
    convert_index(as_objects(collection[:60_000]), tmp_path)
    searcher = GpuImpactSearcher(tmp_path, gpu_memory=gpu_memory)
    for added, devices in [(collection[55_000:89_000], "cuda cuda"), (collection[89_000:], "cuda cuda cpu")]:
        add_segment(tmp_path, add=added)
        searcher.refresh()
        assert [str(each)[:4] for each in searcher._pipeline.engine.engines] == devices.split()
        on_cpu = GpuImpactSearcher(tmp_path, device="cpu")
        assert searcher.batch_search(queries, range(11), 1000) == on_cpu.batch_search(queries, range(11), 1000)
    update_index(tmp_path, merge=True)
    searcher.refresh()
    assert str(engine_of(searcher)).startswith("cuda")


def test_a_searcher_in_memory_has_nothing_to_take_up():
    assert not GpuImpactSearcher.from_vectors(dict(TOY)).refresh()


@pytest.mark.pyserini
@pytest.mark.parametrize("is_converted", [False, True])
def test_a_lucene_index_that_was_built_again_is_converted_again(tmp_path, is_converted):
    searcher = GpuImpactSearcher(lucene := build_lucene_index(tmp_path / "lucene", TOY[:2]), min_idf=-1)
    if is_converted:
        searcher.search("x")
    assert not searcher.refresh()
    lucene.rename(tmp_path / "old")
    build_lucene_index(tmp_path / "new", TOY).rename(lucene)
    assert searcher.refresh()
    assert (searcher.search("x")[0].docid, searcher.num_docs) == ("é", 4)
