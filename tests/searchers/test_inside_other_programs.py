"""A searcher among another program's threads, forks, pickles and torch settings."""

import copy
import multiprocessing
import os
import pickle
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
import torch

from gpusparse_pyserini import DocFilter, GpuImpactSearcher
from support import reference
from support.commands import run_python
from support.devices import HAS_GPU, free_bytes
from support.indexes import TOY, random_collection, random_queries, write_index
from support.lucene import build_lucene_index
from support.models import save_small_masked_model, save_small_unicoil, texts
from support.reference import triples

COLLECTION = random_collection(3, 2000, terms=60)
QUERIES = random_queries(3, 12)
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("programs"), COLLECTION)


def assert_exact(searcher, k=9):
    """With and without a filter."""
    expected = [reference.search(COLLECTION, query, k) for query in QUERIES[:2]]
    for options in ({}, {"filter": DocFilter(exclude=["absent"])}):
        assert list(map(triples, searcher.batch_search(QUERIES[:2], [1, 2], k, **options).values())) == expected


@contextmanager
def torch_setting(set_value, value, usual):
    set_value(value)
    try:
        yield
    finally:
        set_value(usual)


MODES = {
    "inference mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cuda" if HAS_GPU else "cpu"),
    "default device": lambda: torch_setting(torch.set_default_device, "cuda" if HAS_GPU else "meta", None),
    "default type": lambda: torch_setting(torch.set_default_dtype, torch.float64, torch.float32),
    "deterministic": lambda: torch_setting(torch.use_deterministic_algorithms, True, False),
}


@pytest.mark.gpu
@pytest.mark.parametrize("options", [{}, {"shards": 3}, {"device": "cuda:0,cuda:0"}], ids=str)
@pytest.mark.parametrize("mode", [*MODES, "own stream"])
def test_torchs_modes_change_no_hit(index, mode, options):
    with MODES.get(mode, lambda: torch.cuda.stream(torch.cuda.Stream()))():
        searcher = GpuImpactSearcher(index, **{"device": "cuda", **options})
        assert_exact(searcher)
        assert_exact(outside := GpuImpactSearcher(index, device="cuda"), 5)
    assert_exact(searcher)
    assert_exact(outside, 20)


@pytest.mark.gpu
def test_memory_that_torch_has_cached_is_taken_back(index):
    def fill_torchs_cache():
        held = []
        for bits in range(37, 20, -1):
            with suppress(torch.OutOfMemoryError):
                while True:
                    held.append(torch.empty(1 << bits, dtype=torch.uint8, device="cuda"))
        assert free_bytes() < 64 << 20

    fill_torchs_cache()
    with GpuImpactSearcher(index, device="cuda") as searcher:
        fill_torchs_cache()
        assert len(searcher.search_arrays(["t0 t1"] * 2000, 2000)) == 2000  # which needs a larger workspace
        assert_exact(searcher)


@pytest.mark.gpu
@pytest.mark.parametrize("torch_is_first", [True, False])
def test_torch_may_start_before_or_after_and_shares_the_context(index, torch_is_first):
    script = f"""
import sys
from cuda.bindings import driver
from gpusparse_pyserini import GpuImpactSearcher
if {torch_is_first}:
    import torch
    torch.ones(1, device="cuda")
searcher = GpuImpactSearcher({str(index)!r}, device="cuda")
hits = searcher.search("t1")
print("torch" in sys.modules, bool(int(driver.cuCtxGetCurrent()[1])))
import torch
rows = torch.eye(3, device="cuda") * 2
print(GpuImpactSearcher.from_vectors(rows, device="cuda").search(rows[1])[0].score, searcher.search("t1") == hits)
print(int(driver.cuCtxGetCurrent()[1]) == int(driver.cuDevicePrimaryCtxRetain(0)[1]), rows.sum().item())
"""
    done = run_python("-c", script)
    assert done.stdout == f"{torch_is_first} {torch_is_first}\n4.0 True\nTrue 6.0\n", done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("save", [save_small_masked_model, save_small_unicoil])
def test_torchs_modes_change_no_weight(index, tmp_path, device, save):
    model = ("unicoil:" if save is save_small_unicoil else "splade:") + save(tmp_path / "model")
    expected = list(map(GpuImpactSearcher(index, model, device=device).encode, texts(1, 9)))
    for mode in [*(each for name, each in MODES.items() if name != "deterministic"), lambda: torch.autocast("cpu")]:
        with mode():
            assert list(map(GpuImpactSearcher(index, model, device=device).encode, texts(1, 9))) == expected


@pytest.mark.gpu
def test_another_thread_may_use_cuda_while_graphs_are_built(index):
    searcher, done = GpuImpactSearcher(index, device="cuda"), threading.Event()

    def train():
        steps = 0
        while not done.is_set():
            torch.randn(1000, device="cuda").sum().item()
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
            steps += 1
        return steps

    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(train)
        try:
            for k in range(1, 60):  # each has a graph of its own
                assert_exact(searcher, k)
        finally:
            done.set()
    assert training.result() > 0


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.slow
def test_a_thread_searches_after_the_main_thread_has_returned(index, device):
    script = f"""
import threading
from gpusparse_pyserini import GpuImpactSearcher
searcher = GpuImpactSearcher({str(index)!r}, device={device!r}, shards=2)
def search():
    threading.main_thread().join()
    print(len(searcher.search_arrays(["t1 t2"] * 200, 500).scores))
threading.Thread(target=search).start()
"""
    done = run_python("-c", script)
    assert done.stdout == "100000\n", done.stderr


def test_a_call_uses_one_feedback_setting_throughout(index):
    searcher, answers = GpuImpactSearcher(index, device="cpu"), []
    steps = [searcher.set_rm3, searcher.set_rocchio, searcher.unset_rocchio]
    for step in steps:
        step()
        answers.append(searcher.batch_search(QUERIES, range(12)))
    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(searcher.batch_search, QUERIES, range(12)) for _ in range(150)]
        while not searches[-1].done():
            random.choice(steps)()
    assert all(search.result() in answers for search in searches)
    assert answers[0] != answers[1] != answers[2]


@pytest.mark.pyserini
def test_java_starts_once_among_threads_and_a_fork_gets_an_error(tmp_path):
    lucene = build_lucene_index(tmp_path / "lucene", TOY)
    script = f"""
import os, signal
from concurrent.futures import ThreadPoolExecutor
from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError
searchers = [GpuImpactSearcher({str(lucene)!r}, device="cpu") for _ in range(4)]
with ThreadPoolExecutor(4) as pool:
    print(*pool.map(lambda searcher: searcher.doc("b").id(), searchers), flush=True)
if not os.fork():
    signal.alarm(60)
    print(searchers[0].search("y")[0].docid)
    try:
        searchers[0].doc("b")
    except GpuSparseError as error:
        searchers[0].close()
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    done = run_python("-c", script)
    assert done.stdout.startswith("b b b b\nb\nThis needs Java, which cannot run in a fork"), done.stderr


@pytest.mark.gpu
def test_a_fork_gets_an_error_from_a_gpu_searcher_and_the_cpu_from_a_pickled_one(index):
    script = f"""
import os, pickle
from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError
searcher = GpuImpactSearcher({str(index)!r})
hits = searcher.search("t1")
if not os.fork():
    try:
        searcher.search("t1")
    except GpuSparseError as error:
        print(pickle.loads(pickle.dumps(searcher)).search("t1") == hits, error, flush=True)
    os._exit(0)
os.wait()
"""
    done = run_python("-c", script)
    assert done.stdout.startswith("True A GPU searcher cannot be used after a fork"), done.stderr


@pytest.mark.parametrize("device", DEVICES)
def test_a_pickled_searcher_opens_the_index_again_with_its_settings(index, device, monkeypatch, tmp_path):
    monkeypatch.chdir(index.parent)
    searcher = GpuImpactSearcher(index.name, device=device, fractional_weights=True)
    searcher.min_idf, searcher.note = 0.5, "the user's own"
    searcher.set_rm3(fb_terms=3)
    queries = [{"t0": 2, "t3": 0.5}, "t4 t5"]
    expected, pickled = list(map(searcher.search, queries)), pickle.dumps(searcher)
    monkeypatch.chdir(tmp_path)
    assert len(pickled) < 2000
    assert (pickle.loads(pickled).note, pickle.loads(pickled).is_using_rm3()) == ("the user's own", True)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(searcher.search, queries) == expected


def test_a_copy_has_its_own_settings(index):
    searcher = GpuImpactSearcher(index, device="cpu")
    twin = copy.copy(searcher)
    twin.set_rm3()
    assert twin.search("t4") != searcher.search("t4")
    assert not searcher.is_using_rm3()


def test_arrays_are_pickled_with_only_their_own_docids_and_can_be_saved(index, tmp_path):
    hits = GpuImpactSearcher(index, device="cpu").search_arrays(QUERIES[:2], 3)
    pickled = pickle.dumps(hits)
    again = pickle.loads(pickle.dumps(pickle.loads(pickled)))
    assert len(pickled) < 1000
    for name in ("offsets", "docids", "lucene_docids", "scores"):
        assert getattr(again, name).tolist() == getattr(hits, name).tolist()
    np.savez(tmp_path / "hits.npz", docids=hits.docids.tolist())
    assert np.load(tmp_path / "hits.npz")["docids"].tolist() == hits.docids.tolist()


def test_close_leaves_no_file_open(index):
    def open_files():
        return {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}

    with GpuImpactSearcher(index, device="cpu") as searcher:
        hits = searcher.search_arrays(["t1"], 1)
    assert not [name for name in open_files() if name.startswith(str(index))]
    assert hits.docids.tolist() == [reference.search(COLLECTION, {"t1": 1}, 1)[0][0]]
