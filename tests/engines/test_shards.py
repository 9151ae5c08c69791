"""However the documents are divided, among shards, devices or turns in memory, the hits are the same."""

import gc
import logging

import numpy as np
import pytest
import torch

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError
from gpusparse_pyserini._engines.choice import open_gpu_engine
from gpusparse_pyserini._engines.gpu.load.memory import gpu_bytes_needed, lay_out_shards
from gpusparse_pyserini._engines.multi.groups import SplitDocuments, SplitQueries
from gpusparse_pyserini._engines.placement import Placement, parse_size
from support import reference
from support.commands import call
from support.devices import free_bytes, gpu_memory_taken, new_gpu
from support.engines import ENGINES, segment_of, set_engine, use_engine
from support.indexes import random_collection, random_queries, write_index, write_topics

# Few distinct scores, so that ties cross every edge; and some rare terms, which feedback may add.
COLLECTION = random_collection(11, 420, terms=30, weights=[1, 2])
QUERIES = [{"t0": 1}, {"t1": 2, "t4": 1, "t20": 0}]
EXPECTED = [reference.search(COLLECTION, query, 9) for query in QUERIES]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("shards"), COLLECTION)


def search(searcher):
    return [reference.triples(hits) for hits in searcher.batch_search(QUERIES, range(2), 9).values()]


def assert_like_the_cpu(searcher, index):
    """In everything that reads rows."""
    assert search(searcher) == EXPECTED
    docids = [docid for docid, _ in COLLECTION[::9]]
    assert searcher.score(QUERIES[1:], [docids])[0].tolist() == [
        reference.raw_score(QUERIES[1], vector) for _, vector in COLLECTION[::9]
    ]
    cpu, options = GpuImpactSearcher(index, device="cpu"), {"filter": DocFilter(allow=docids)}
    for each in (searcher, cpu):
        each.set_rm3()
    assert searcher.search(QUERIES[1], **options) == cpu.search(QUERIES[1], **options) != []


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("feedback", [[], ["--rm3"], ["--rocchio", "--rocchio-use-negative"]])
def test_the_run_is_the_same_from_any_number_of_shards(index, tmp_path, device, feedback):
    topics = write_topics(tmp_path / "topics.tsv", dict(enumerate(random_queries(11, 6, weights=[1, 2]))))
    flags = ["--index", index, "--topics", topics, "--impact", "--hits", 25, *feedback, "--output"]
    call("search", *flags, tmp_path / "whole", "--device", "cpu")
    for shards in (1, 2, 7):
        call("search", *flags, tmp_path / "sharded", "--device", device, "--shards", shards)
        assert (tmp_path / "sharded").read_bytes() == (tmp_path / "whole").read_bytes() != b""


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("shards", [2, 7])
def test_the_gpu_engine_carries_thresholds_from_shard_to_shard(index, engine, shards):
    assert search(use_engine(GpuImpactSearcher(index, device="cpu"), engine, shards=shards)) == EXPECTED


def test_more_shards_than_documents(toy_index):
    assert [hit.docid for hit in GpuImpactSearcher(toy_index, device="cpu", shards=9).search("x")] == ["é", "10", "9"]


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize(("host_memory", "budget"), [(1 << 40, 9500), (0, 14_600)], ids=["from memory", "from a file"])
def test_an_index_over_the_budget_is_streamed(index, engine, host_memory, budget, caplog, monkeypatch):
    monkeypatch.setattr("gpusparse_pyserini._util.machine.memory_bytes", lambda: host_memory)
    with caplog.at_level(logging.INFO):
        searcher = use_engine(GpuImpactSearcher(index, device="cpu"), engine, budget=budget, most_pinned=host_memory)
    assert "will be streamed" in caplog.text
    assert ("stay in host memory" in caplog.text) == bool(host_memory)
    assert_like_the_cpu(searcher, index)


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_an_index_whose_lists_fit_is_not_streamed_for_its_rows(index, engine, caplog):
    searcher = GpuImpactSearcher(index, device="cpu")
    [layout] = lay_out_shards(segment_of(searcher), range(len(COLLECTION)), tile_size=128)
    with caplog.at_level(logging.INFO):
        use_engine(searcher, engine, budget=(layout.nbytes - layout.row_bytes) * 8 // 7)  # an eighth is for searching
    assert "stay in host memory" in caplog.text
    assert "streamed" not in caplog.text
    assert_like_the_cpu(searcher, index)


@pytest.mark.parametrize("engine", ENGINES[1:])
def test_a_hopeless_budget_says_what_is_needed(index, engine):
    with pytest.raises(GpuSparseError, match=r"needs [\d,]+ bytes of GPU memory, and 875 are free"):
        use_engine(GpuImpactSearcher(index, device="cpu"), engine, budget=1000)


@pytest.mark.parametrize(("shards", "kind"), [(None, SplitQueries), (3, SplitDocuments)])
@pytest.mark.slow
def test_several_gpus(index, shards, kind):
    """One device stands in for two."""
    searcher = GpuImpactSearcher(index, device="cpu")
    placement = Placement(gpu_memory="1G", shards=shards)
    layouts = lay_out_shards(segment_of(searcher), range(searcher.num_docs), shards or 1)
    engine = open_gpu_engine(segment_of(searcher), layouts, [new_gpu(), new_gpu()], placement)
    set_engine(searcher, engine)
    assert isinstance(engine, kind)
    assert search(searcher) == EXPECTED


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["all", "cuda:0", "cuda:0,cuda:0", torch.device("cuda")])
def test_device_names(index, device):
    assert search(GpuImpactSearcher(index, device=device)) == EXPECTED


@pytest.mark.gpu
def test_the_reported_size_is_what_the_gpu_holds_and_close_frees_it(large_index):
    def search_once():
        with GpuImpactSearcher(large_index) as searcher:
            held = free_bytes()
            searcher.search_arrays(["t0 t1"] * 50, 1000)
            return held, gpu_bytes_needed(segment_of(searcher))[0]

    search_once()  # loaded kernels stay
    gc.collect()  # or an earlier test's searcher might be freed meanwhile
    before = free_bytes()
    gc.disable()  # `close` must not leave it to the collector
    try:
        held, reported = search_once()
        assert free_bytes() == before
    finally:
        gc.enable()
    assert abs(before - held - reported) <= 2 << 20  # the driver's unit


@pytest.mark.gpu
def test_running_out_of_gpu_memory_shrinks_the_batch_or_says_what_is_needed(tmp_path):
    collection = [(str(number), {"x": 1 + number % 3}) for number in range(400_000)]
    index = write_index(tmp_path, collection)
    with GpuImpactSearcher(index, min_idf=-1) as roomy:
        expected = roomy.search_arrays(["x"] * 200, 20_000).lucene_docids
    with GpuImpactSearcher(index, min_idf=-1) as searcher, gpu_memory_taken(leaving=70 << 20):
        assert np.array_equal(searcher.search_arrays(["x"] * 200, 20_000).lucene_docids, expected)
    with GpuImpactSearcher(index, min_idf=-1) as searcher:
        with (
            gpu_memory_taken(),
            pytest.raises(GpuSparseError, match=r"needs [\d,]+ bytes of GPU memory, and [\d,]+ are"),
        ):
            searcher.search_arrays([{"x": 0}] * 100, 400_000)
        assert [hit.lucene_docid for hit in searcher.search("x")] == expected[:10].tolist()


@pytest.mark.parametrize(("text", "size"), [("8G", 8 << 30), ("1.5 GiB", 3 << 29), ("512mb", 1 << 29), (4096, 4096)])
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize(
    "options", [{"gpu_memory": "lots"}, {"gpu_memory": -1}, {"shards": 0}, {"device": "gpu"}, {"device": "cpu,cuda:0"}]
)
def test_bad_options_are_refused(toy_index, options):
    with pytest.raises(ValueError, match=str(*options.values())):
        GpuImpactSearcher(toy_index, **options)
