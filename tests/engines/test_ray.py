"""A real Ray cluster of two nodes, on loopback."""

import ctypes
import os
import shutil
import signal

import pytest

from gpusparse_pyserini import DocFilter, GpuImpactSearcher, GpuSparseError, LuceneSearcher, convert_index
from gpusparse_pyserini._engines.choice import open_engine
from gpusparse_pyserini._engines.multi.cluster import loopback_only
from gpusparse_pyserini._engines.placement import Placement
from gpusparse_pyserini._index.opening import open_index
from support import reference
from support.commands import call, spawn
from support.engines import actors_of, assert_same_arrays, search_all
from support.indexes import random_collection, random_queries, write_index, write_topics
from support.texts import by_brute_force, random_documents, random_texts, write_text_index
from support.updates import add_segment

with loopback_only():
    ray = pytest.importorskip("ray")

pytestmark = pytest.mark.slow

DEADLINE = 120  # seconds
COLLECTION = random_collection(12, 500, terms=30, weights=[1, 2])
QUERIES = random_queries(12, 8, weights=[1, 2])
EXPECTED = [reference.search(COLLECTION, query, 20) for query in QUERIES]


@pytest.fixture(scope="module")
def address():
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20}
    with loopback_only():
        cluster = Cluster(initialize_head=True, head_node_args={**node, "include_dashboard": False})
        cluster.add_node(**node)
    assert cluster.address.startswith("127.0.0.1:")
    yield cluster.address
    cluster.shutdown()


@pytest.fixture
def index(tmp_path):
    return write_index(tmp_path / "index", COLLECTION)


def search(searcher, **options):
    return [reference.triples(hits) for hits in searcher.batch_search(QUERIES, range(8), 20, **options).values()]


def actor_processes(searcher):
    return ray.get([actor.ping.remote() for actor in actors_of(searcher)], timeout=DEADLINE)


def test_a_local_cluster_asks_no_metadata_service(monkeypatch):
    from ray._common.usage.usage_lib import get_cloud_from_metadata_requests

    asked = []
    monkeypatch.setattr("socket.getaddrinfo", lambda host, *rest, **options: asked.append(host) or [])
    with loopback_only():
        get_cloud_from_metadata_requests()
    assert asked == []


def test_a_cluster_applies_filters_on_fields(address, tmp_path):
    records = [{"id": str(n), "vector": {"x": 1 + n % 97}, "n": n % 10} for n in range(3000)]
    convert_index(records, tmp_path, store=True)
    filters = [DocFilter(where={"n": 6}), DocFilter(where={"n": {"$ne": 6}})]  # a list, and bits
    with GpuImpactSearcher(tmp_path, ray_address=address) as searcher:
        found = searcher.search_arrays(["x", "x"], 9, filter=filters)
    assert_same_arrays(found, GpuImpactSearcher(tmp_path).search_arrays(["x", "x"], 9, filter=filters))
    assert [int(docid) % 10 == 6 for docid in found.docids] == [True] * 9 + [False] * 9


def test_a_refresh_keeps_the_actors_until_their_segment_is_merged(address, tmp_path):
    index, added = write_text_index(tmp_path, random_documents(12, 200)), random_documents(12, 200)[:30:3]
    queries = [text.split() for text in random_texts(12, 5)]
    with LuceneSearcher(index, ray_address=address) as searcher:
        searcher.set_qld()
        for merge in (False, True):
            actors = actor_processes(searcher)
            add_segment(index, add=added, pretokenized=True, merge=merge)
            searcher.refresh()
            assert search_all(searcher, queries, 20) == by_brute_force(index, queries, 20, bm25=None)
            assert (actor_processes(searcher) == actors) != merge


def test_bm25_with_feedback(address, tmp_path):
    index = write_text_index(tmp_path / "text", random_documents(12, 200))
    queries, fields = [text.split() for text in random_texts(12, 5)], {"contents": 1, "title": 0.3}
    with LuceneSearcher(index, ray_address=address) as spread, LuceneSearcher(index) as local:
        assert search_all(spread, queries, 20, fields=fields) == by_brute_force(index, queries, 20, fields=fields)
        for searcher in (spread, local):
            searcher.set_rm3()
        assert search_all(spread, queries, 20) == search_all(local, queries, 20)


@pytest.mark.pyserini
def test_java_keeps_its_handler_of_segmentation_faults(address, tmp_path):
    """Without it, Java crashes the process at some later moment."""

    def handler():
        action = (ctypes.c_void_p * 64)()
        ctypes.CDLL(None).sigaction(signal.SIGSEGV, None, action)
        return action[0]

    index = write_text_index(tmp_path / "text", random_documents(12, 50))
    hits, javas = LuceneSearcher(index).search("the solar"), handler()
    with LuceneSearcher(index, shards=1, ray_address=address) as searcher:
        assert handler() == javas
        assert searcher.search("the solar") == hits != []
    assert handler() == javas is not None


def test_two_nodes_search_and_score_and_survive_an_actor_killed_mid_search(address, index, monkeypatch):
    """One searcher serves for all of this, since its actors take seconds to start."""

    def node_of(actor):
        return ray.get_runtime_context().get_node_id()

    def kill_and_wait(*arguments, **options):
        monkeypatch.undo()
        os.kill(processes[1], signal.SIGKILL)
        return ray.wait(*arguments, **options)

    with GpuImpactSearcher(index, ray_address=address) as searcher:
        processes = actor_processes(searcher)
        nodes = [actor.__ray_call__.remote(node_of) for actor in actors_of(searcher)]
        assert len(set(ray.get(nodes, timeout=DEADLINE))) == len(ray.nodes()) == 2
        assert search(searcher) == EXPECTED
        assert search(searcher, filter=DocFilter(allow=[])) == [[]] * 8

        vectors = dict(COLLECTION[::-7])
        scores = searcher.score(QUERIES, [list(vectors)] * len(QUERIES))
        assert [row.dtype for row in scores] == ["float32"] * len(QUERIES)
        assert [row.tolist() for row in scores] == [
            [reference.raw_score(query, vector) for vector in vectors.values()] for query in QUERIES
        ]

        # A stopped actor cannot answer, and it is killed once the engine has called it and begins to wait.
        os.kill(processes[1], signal.SIGSTOP)
        monkeypatch.setattr(ray, "wait", kill_and_wait)
        assert search(searcher) == EXPECTED
        assert actor_processes(searcher)[1] != processes[1]

        # An actor that cannot be brought back fails the search, rather than leaving its documents out.
        shutil.rmtree(index)
        os.kill(processes[0], signal.SIGKILL)
        with pytest.raises(GpuSparseError, match="no result.*does not have the same index"):
            search(searcher)
        ray.kill(actors_of(searcher)[0])
        with pytest.raises(GpuSparseError, match="could not bring it back"):
            search(searcher)
    assert not ray.is_initialized()


def test_an_index_that_is_replaced_while_the_actors_start_is_refused(address, index):
    opened = open_index(index)
    write_index(index, COLLECTION[::-1])
    with pytest.raises(GpuSparseError, match="does not have the same index"):
        open_engine(opened, lambda: opened, Placement("cpu", shards=1, ray_address=address))


def test_a_cluster_without_a_gpu_refuses_cuda(address, index):
    with pytest.raises(GpuSparseError, match="has no GPU"):
        GpuImpactSearcher(index, device="cuda", ray_address=address)


def test_the_command_on_a_local_cluster_with_feedback(index, tmp_path):
    topics = write_topics(tmp_path / "topics.tsv", dict(enumerate(QUERIES)))
    flags = ["--index", index, "--topics", topics, "--impact", "--rm3", "--device", "cpu", "--output"]
    call("search", *flags, tmp_path / "whole")
    result = spawn("search", *flags, tmp_path / "ray", "--ray-address", "local", "--shards", 2, timeout=2 * DEADLINE)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "ray").read_bytes() == (tmp_path / "whole").read_bytes() != b""
