"""GPUs that torch lists and we cannot use. This machine has none of them, so torch's answers are replaced."""

import re
from types import SimpleNamespace

import pytest
import triton

from gpusparse_pyserini import GpuImpactSearcher, GpuSparseError
from support.commands import search_flags, spawn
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


def test_a_driver_that_is_too_old_for_torch_is_named(toy_index, monkeypatch, caplog):
    def report(version):
        version._obj.value = 12040

    monkeypatch.setattr("gpusparse_pyserini._util.devices._gpu_count", lambda: 1)
    driver = SimpleNamespace(cuDriverGetVersion=report, cuDeviceGetAttribute=lambda *arguments: 0)
    monkeypatch.setattr("gpusparse_pyserini._util.devices._driver", lambda: driver)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.setattr("torch.version.cuda", "13.0")
    GpuImpactSearcher(toy_index)
    assert re.search("driver is too old: it supports CUDA 12.4, and torch .* is built for 13.0", caplog.text)


@pytest.mark.gpu
@pytest.mark.parametrize("environment", [{"PATH": ""}, {"CC": "false"}], ids=["no compiler", "no headers"])
def test_triton_without_a_working_compiler(toy_index, tmp_path, environment):
    flags = search_flags(toy_index, write_topics(tmp_path / "topics", {"1": {"z": 1}}), tmp_path / "run")
    done = spawn("search", *flags, "--device", "cuda", env={"TRITON_CACHE_DIR": str(tmp_path), **environment})
    assert done.stderr.splitlines()[-1].startswith(
        "Error: The device cuda was asked for, but Triton needs a C compiler"
    )
