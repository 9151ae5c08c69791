"""GPUs and drivers that cannot be used. No test machine has them, so torch's answers or the driver are replaced."""

import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import triton
from cuda.bindings import driver

import gpusparse_pyserini
from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError
from support.commands import run_python, search_flags, spawn
from support.indexes import write_topics


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


CASES = {
    "CUDA cannot start: CUDA driver initialization failed": {
        "cuda.current_device": failing(RuntimeError("CUDA driver initialization failed"))
    },
    "CUDA cannot start: no kernel image": {"zeros": failing(RuntimeError("no kernel image"))},
    "compute capability 6.1": {"cuda.get_device_capability": lambda number: (6, 1)},
    "an AMD GPU": {"version.hip": "6.4"},
    "needs a C compiler and Python.h": {},
}


@pytest.mark.parametrize("reason", CASES)
def test_an_unusable_gpu_gives_way_to_the_cpu_unless_it_was_asked_for(toy_index, monkeypatch, caplog, reason):
    answers = {
        "cuda.is_available": lambda: True,
        "cuda.device_count": lambda: 1,
        "cuda.current_device": lambda: 0,
        "cuda.get_device_capability": lambda number: (9, 0),
        "zeros": lambda *shape, device: None,
    }
    no_compiler = SimpleNamespace(get_current_device=failing(RuntimeError("Failed to find C compiler.")))
    monkeypatch.setattr(triton.runtime, "driver", SimpleNamespace(active=no_compiler))
    for name, answer in (answers | CASES[reason]).items():
        monkeypatch.setattr(f"torch.{name}", answer)
    assert GpuImpactSearcher(toy_index).search("z")[0].docid == "é"
    assert re.search(f"runs on the CPU, since .*{reason}", caplog.text)
    with pytest.raises(GpuSparseError, match=f"cuda was asked for, but .*{reason}"):
        GpuImpactSearcher(toy_index, device="cuda")


# NVIDIA's library, as far as it is used before a GPU is chosen. Only CUDA 12 and later have cuGetProcAddress_v2.
DRIVER = """
#include <string.h>
int cuInit(int flags) { return STATUS; }
static int count(int* gpus) { *gpus = 1; return 0; }
static int describe(int status, const char** text) { *text = "unsupported driver"; return 0; }
static int fail(void) { return 1; }
int cuDriverGetVersion(int* version) { *version = VERSION; return VERSION ? 0 : STATUS; }
#if VERSION == 0 || VERSION >= 12000
int cuGetProcAddress_v2(const char* name, void** function, int version, long flags, void* found) {
    if (!VERSION) return STATUS;
    *function = !strcmp(name, "cuInit") ? (void*)cuInit : !strcmp(name, "cuDeviceGetCount") ? (void*)count
        : !strcmp(name, "cuGetErrorString") ? (void*)describe : (void*)fail;
    return 0;
}
#endif
"""
OPEN_A_SEARCHER = """
import sys
from gpusparse_pyserini import GpuImpactSearcher
assert not sys.modules.keys() & {"cuda.bindings", "torch"}
if sys.argv[2] == "True":
    import torch
    torch.cuda.is_available, torch.version.cuda = lambda: False, "13.0"
print(len(GpuImpactSearcher(sys.argv[1]).search("z", 1)), "torch" in sys.modules)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("version", "status", "with_torch", "message"),
    [
        pytest.param(0, 34, False, "No GPU found", id="a stub"),
        pytest.param(12040, 100, False, "No GPU found", id="no device"),
        pytest.param(11040, 100, False, "No GPU found", id="CUDA 11 and no device"),
        pytest.param(12040, 803, False, r"driver cannot start \(error 803: unsupported driver\)", id="a mismatch"),
        pytest.param(11040, 0, True, "too old: it supports CUDA 11.4, and torch .* is built for 13.0", id="CUDA 11"),
        pytest.param(12040, 0, True, "too old: it supports CUDA 12.4, and torch .* is built for 13.0", id="CUDA 12"),
    ],
)
def test_an_unusable_driver_is_explained(toy_index, tmp_path, version, status, with_torch, message):
    flags = [f"-DVERSION={version}", f"-DSTATUS={status}", "-o", tmp_path / "libcuda.so.1"]
    subprocess.run(["cc", "-shared", "-fPIC", *flags, "-xc", "-"], input=DRIVER, text=True, check=True, timeout=120)
    done = run_python("-c", OPEN_A_SEARCHER, toy_index, with_torch, env={"LD_LIBRARY_PATH": str(tmp_path)}, timeout=120)
    assert done.stdout == f"1 {with_torch}\n", done.stderr
    assert re.search(message, done.stderr)


def test_cuda_bindings_has_every_name_that_we_use():
    """Without a GPU, no other test reaches most of them."""
    sources = "".join(path.read_text() for path in Path(gpusparse_pyserini.__path__[0]).rglob("*.py"))
    names = set(re.findall(r"\bcuda\.(cu[A-Z]\w+|CU\w+)", sources))
    assert "cuGraphLaunch" in names
    assert names - set(dir(driver)) == set()


@pytest.mark.gpu
@pytest.mark.parametrize("environment", [{"PATH": ""}, {"CC": "false"}], ids=["no compiler", "no headers"])
def test_triton_without_a_working_compiler(toy_index, tmp_path, environment):
    flags = search_flags(toy_index, write_topics(tmp_path / "topics", {"1": {"z": 1}}), tmp_path / "run")
    environment = {"TRITON_CACHE_DIR": str(tmp_path), **environment}
    done = spawn("search", *flags, "--device", "cuda", env=environment, timeout=300)
    assert done.stderr.splitlines()[-1].startswith(
        "Error: The device cuda was asked for, but Triton needs a C compiler"
    )
