"""Starting a GPU: what it needs, and what is said when it cannot be used."""

import json
import re
from pathlib import Path

import pytest

import gpusparse_pyserini
from support.commands import run_python, search_flags, spawn
from support.driver import with_driver
from support.indexes import write_topics

OPEN_TWICE = """
import sys
from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError
assert "cuda.bindings" not in sys.modules
print(GpuImpactSearcher(sys.argv[1]).search("z")[0].docid == "é")
try:
    GpuImpactSearcher(sys.argv[1], device="cuda")
except GpuSparseError as error:
    print(error)
"""
NO_GPU = "NVIDIA's driver is missing, or finds no GPU"
DRIVERS = {
    "a stub": ({"cuda": 0}, NO_GPU),
    "no device": ({"init": 100}, NO_GPU),
    "a mismatch": ({"init": 803}, r"NVIDIA's driver cannot start \(error 803: the driver's words\)"),
    "a fork": ({"init": 3}, "CUDA cannot start in a fork"),
    "CUDA 11": ({"cuda": 11040}, "NVIDIA's driver is too old: CUDA 12 is needed"),
    "an old GPU": ({"major": 6}, "cuda:0 has compute capability 6.0, and 7.0 is needed"),
    "a GPU too new for Triton": ({"major": 42}, "the kernels cannot be compiled: .*"),
    "a busy GPU": ({"context": 46}, r"cuda:0 cannot start \(error 46: the driver's words\)"),
    "code too new": ({"module": 200}, "the driver, for CUDA 12.0, cannot load Triton's code.*error 200"),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", DRIVERS)
def test_an_unusable_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(toy_index, tmp_path, case):
    changes, reason = DRIVERS[case]
    done = run_python("-c", OPEN_TWICE, toy_index, env=with_driver(tmp_path, **changes), timeout=300)
    assert re.match(f"True\nThe device cuda was asked for, but {reason}", done.stdout), done.stdout + done.stderr
    assert re.search("No GPU found" if reason == NO_GPU else f"runs on the CPU, since {reason}", done.stderr)


@pytest.mark.slow
def test_a_model_needs_a_torch_that_suits_the_driver(tmp_path):
    script = """
import torch
from gpusparse_pyserini._encoders.devices import torch_gpus
torch.cuda.is_available, torch.version.cuda = lambda: False, "13.0"
torch_gpus("cuda")
"""
    done = run_python("-c", script, env=with_driver(tmp_path, cuda=12040))
    assert re.search("too old: it supports CUDA 12.4, and torch .* is built for 13.0", done.stderr)


@pytest.mark.slow
def test_a_driver_for_cuda_12_0_has_every_function_that_we_call(toy_index, tmp_path):
    """A search of the stand-in would find nothing, so this only opens a searcher and looks the functions up."""
    sources = "".join(path.read_text() for path in Path(gpusparse_pyserini.__path__[0]).rglob("*.py"))
    names = sorted(set(re.findall(r"\bcuda\.(cu[A-Z]\w+)", sources)))
    assert "cuGraphLaunch" in names
    script = """
import json, sys
from cuda.bindings._internal.driver import _inspect_function_pointers
from gpusparse_pyserini import GpuImpactSearcher
searcher, pointers = GpuImpactSearcher(sys.argv[1], device="cuda"), _inspect_function_pointers()
print(json.dumps([repr(searcher), sorted(sys.modules), [name for name in pointers if pointers[name]]]))
"""
    done = run_python("-c", script, toy_index, env=with_driver(tmp_path), timeout=300)
    assert done.returncode == 0, done.stderr
    searcher, modules, found = json.loads(done.stdout)
    assert searcher.endswith("on cuda:0>")
    assert not {"torch", "triton"} & set(modules)
    assert set(names) <= {re.sub(r"^__|_v\d$|WithFlags$", "", name) for name in found}


@pytest.mark.gpu
def test_a_first_search_needs_no_c_compiler_and_no_writable_home(toy_index, tmp_path):
    flags = search_flags(toy_index, write_topics(tmp_path / "topics", {"1": {"z": 1}}), tmp_path / "run")
    environment = {"GPUSPARSE_CACHE": "", "XDG_CACHE_HOME": "", "HOME": "/dev/null", "PATH": "", "CC": "false"}
    done = spawn("search", *flags, "--device", "cuda", env=environment | {"TRITON_INTERPRET": "1"}, timeout=300)
    assert (done.returncode, (tmp_path / "run").read_text("utf-8").split()[2]) == (0, "é"), done.stderr
    assert done.stderr.count("each start compiles the GPU's kernels again") == 1
