"""The baselines in kernels/ find the best scores and their documents."""

import importlib
import os
import sys
from functools import partial

import numpy as np
import pytest
import torch

from gpusparse_pyserini._index.opening import open_index
from support import reference
from support.commands import ROOT, run_python
from support.devices import HAS_GPU
from support.engines import impact_batch
from support.indexes import random_collection, random_queries, write_index

pytestmark = pytest.mark.slow

DEVICE = torch.device("cuda" if HAS_GPU else "cpu")
POINTERS = {
    "*i64": "starts cuts slots rows",
    "*i32": "docs terms counts kept_docs",
    "*fp32": "impacts weights scores thresholds kept_scores",
}


@pytest.fixture
def kernels(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "kernels")
    return importlib.import_module


@pytest.fixture
def check(kernels, tmp_path):
    """A function that compares a baseline with brute force, at the given settings or else at its own."""

    def check(method, collection, vectors, k, settings=None):
        index = open_index(write_index(tmp_path / "index", collection))
        baseline = method(kernels("interface").Postings(index, DEVICE))
        queries = kernels("interface").Queries(impact_batch(index, vectors, -1), DEVICE)
        expected = np.array([[reference.raw_score(query, vector) for _, vector in collection] for query in vectors])
        for setting in settings or baseline.settings(queries):
            search = baseline.prepare(queries, k, setting)
            if DEVICE.type == "cuda":
                search()  # a graph must leave nothing behind for its next replay
            scores, docs = (each.cpu().numpy() for each in search())
            np.testing.assert_array_equal(scores, -np.sort(-expected)[:, :k])
            np.testing.assert_array_equal(np.take_along_axis(expected, docs, 1), scores)
            assert [len(set(row)) for row in docs] == [k] * len(vectors)

    return check


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("name", ["chunked", "scatter-add", "doc-parallel", "index_add_", "cuSPARSE", "dense"])
def test_every_baseline_agrees_with_brute_force(kernels, check, toy_index, name, count):
    methods = {method.name: method for method in kernels("baselines").baselines_that_fit(open_index(toy_index))}
    check(methods[name], random_collection(0, 70), random_queries(0, count), 10)


def numbered(vectors):
    return [(str(number), vector) for number, vector in enumerate(vectors)]


@pytest.mark.parametrize(
    ("collection", "vectors", "k", "chunk"),
    [
        pytest.param(random_collection(1, 150), random_queries(1, 3), 7, 32, id="a short last chunk"),
        pytest.param(random_collection(2, 64), random_queries(2, 2), 1, 16, id="k of 1"),
        pytest.param(random_collection(3, 50), random_queries(3, 2), 20, 8, id="k above the chunk"),
        pytest.param(random_collection(4, 20), random_queries(4, 2), 20, 8, id="k of all"),
        pytest.param(numbered({"x": 1 + n} for n in range(280)), [{"x": 1}] * 2, 3, 8, id="each beats all before it"),
        pytest.param(numbered({"x": 1 + n // 40} for n in range(100)), [{"x": 2}], 5, 16, id="ties"),
        pytest.param(numbered({"xy"[n == 40]: 1} for n in range(50)), [{"y": 1}, {}], 4, 16, id="fewer than k match"),
        pytest.param(numbered({"x": 1} for _ in range(40)), [{}], 4, 16, id="no terms"),
        pytest.param(numbered({"x": 32_750 + n} for n in range(40)), [{"x": 3}], 4, 16, id="weights of 16 bits"),
        pytest.param(numbered({"x": 65_520 + n} for n in range(40)), [{"x": 3}], 4, 16, id="wider weights"),
    ],
)
def test_chunks_agree_with_brute_force(kernels, check, collection, vectors, k, chunk):
    chunked = kernels("chunked")
    small = partial(chunked.Chunked, blocks=chunked.Blocks(16, 16, 16))  # so that each kernel needs several steps
    check(small, collection, vectors, k, [chunked.Setting(chunk, split=2, block=4)])


@pytest.mark.gpu
@pytest.mark.parametrize("order", [1, -1])
def test_chunks_of_full_size(kernels, check, order):
    chunked = kernels("chunked")
    collection = numbered({"x": 1 + n // 3, "y": 1 + n % 7} for n in range(90_000))[::order]
    check(chunked.Chunked, collection, [{"x": 1}, {"y": 2}, {"x": 1, "y": 90}], 1000, [chunked.Setting(4096, 2, 256)])


def compile_chunked():
    import chunked
    import triton
    from triton.backends.compiler import GPUTarget

    types = {name: kind for kind, names in POINTERS.items() for name in names.split()} | {"BLOCK": "constexpr"}
    for kernel in (chunked._find_cuts, chunked._scatter_chunk, chunked._keep_and_clear, chunked._prune):
        signature = {name: types.get(name, "i32") for name in kernel.arg_names}
        source = triton.compiler.ASTSource(kernel, signature, {"BLOCK": 256})
        assert triton.compile(source, GPUTarget("cuda", 90, 32)).asm["cubin"]


def test_the_chunked_kernels_compile():
    """In a process of its own, since this one may have defined them for the interpreter."""
    path = os.pathsep.join([str(ROOT / "kernels"), *sys.path])
    result = run_python(__file__, env={"TRITON_INTERPRET": "0", "PYTHONPATH": path}, timeout=600)
    assert (result.returncode, result.stderr) == (0, "")


if __name__ == "__main__":
    compile_chunked()
