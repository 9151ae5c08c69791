"""The search command starts torch only for a job that needs it.

CI has no GPU, so a stand-in for NVIDIA's library says that there is one. torch then finds none, and the CPU searches.
"""

import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
import torch

import gpusparse_pyserini
from support.commands import call, run_python, wait_until
from support.indexes import write_topics
from support.texts import random_documents, write_text_index

pytestmark = pytest.mark.slow

DRIVER = """
#include <string.h>
static int init(int flags) { return GPUS < 0 ? 803 : 0; }
static int describe(int status, const char** text) { *text = "unsupported driver"; return 0; }
static int count(int* count) { *count = GPUS; return 0; }
static int fail(void) { return 1; }
int cuDriverGetVersion(int* version) { *version = 12040; return 0; }
int cuGetProcAddress_v2(const char* name, void** function, int version, long flags, void* found) {
    *function = !strcmp(name, "cuInit") ? (void*)init : !strcmp(name, "cuDeviceGetCount") ? (void*)count
        : !strcmp(name, "cuGetErrorString") ? (void*)describe : (void*)fail;
    return 0;
}
"""
COMMAND = """
import atexit, sys
from functools import partial
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._cli.search import main
from gpusparse_pyserini._search.scheduler import BatchSizes, Room
atexit.register(lambda: print("torch" in sys.modules))
run_main(partial(main, sizes=BatchSizes(encoding=Room(2, 2)), gpu_start_seconds=float(sys.argv[1])), sys.argv[2:])
"""
SMALL, LARGE = 1000, 1e-12  # how long a GPU takes to start, for a job to count as this
TOPICS = {str(qid): {"x": 1 + qid, "y": 3} for qid in range(9)}


def with_gpus(folder, count):
    compiler = ["cc", "-shared", "-fPIC", f"-DGPUS={count}", "-o", folder / "libcuda.so.1", "-xc", "-"]
    subprocess.run(compiler, input=DRIVER, text=True, check=True)
    return {"LD_LIBRARY_PATH": str(folder), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def flags(toy_index, tmp_path):
    return ["--index", toy_index, "--topics", write_topics(tmp_path / "topics", TOPICS), "--impact", "--output"]


@pytest.mark.parametrize(
    ("gpus", "job", "more_flags", "imports_torch", "message"),
    [
        (0, LARGE, [], False, "No GPU found"),
        (-1, LARGE, [], False, "NVIDIA's driver cannot start (error 803: unsupported driver)"),
        (1, SMALL, [], False, "The CPU will finish this job before a GPU could start"),
        (1, LARGE, ["--device", "cpu"], False, "searching on cpu"),
        (
            1,
            LARGE,
            ["--output-format", "kilt"],
            True,
            "built without CUDA" if torch.version.cuda is None else "too old",
        ),
    ],
)
def test_what_is_started(flags, tmp_path, gpus, job, more_flags, imports_torch, message):
    done = run_python("-c", COMMAND, job, *flags, tmp_path / "run", *more_flags, env=with_gpus(tmp_path, gpus))
    assert (done.returncode, done.stdout) == (0, f"{imports_torch}\n")
    assert message in done.stderr
    call("search", *flags, tmp_path / "expected", *more_flags, "--device", "cpu")
    assert (tmp_path / "run").read_bytes() == (tmp_path / "expected").read_bytes() != b""


@pytest.mark.parametrize(("job", "imports_torch"), [(SMALL, False), (LARGE, True)])
def test_what_is_started_for_text(tmp_path, job, imports_torch):
    index, topics = write_text_index(tmp_path / "text", random_documents(0, 9)), tmp_path / "topics"
    topics.write_text("1\tthe solar\n")
    flags = ["--index", index, "--topics", topics, "--pretokenized", "--fields", "title=1", "titel=2", "--output", "-"]
    done = run_python("-c", COMMAND, job, *flags, env=with_gpus(tmp_path, 1))
    assert (done.returncode, done.stdout.split()[:2], done.stdout.split()[-1]) == (0, ["1", "Q0"], str(imports_torch))


def test_a_small_job_still_obeys_a_device(flags, tmp_path):
    done = run_python("-c", COMMAND, SMALL, *flags, tmp_path / "run", "--device", "cuda", env=with_gpus(tmp_path, 0))
    assert done.stderr.startswith("Error: The device cuda was asked for, but NVIDIA's driver is missing, or finds no")


@pytest.mark.parametrize("fault", ["topics", "index"])
def test_a_fault_that_is_found_on_the_side_stops_the_command_before_any_output(flags, toy_index, tmp_path, fault):
    if fault == "topics":
        (tmp_path / "topics").write_text((tmp_path / "topics").read_text() + f"9\t{json.dumps({'x': -1})}\n")
    else:
        (toy_index / "docs.bin").write_bytes(b"\x7f" * (toy_index / "docs.bin").stat().st_size)
    done = run_python("-c", COMMAND, LARGE, *flags, "-", env=with_gpus(tmp_path, 0))
    assert (done.returncode, done.stdout) == (1, "False\n")
    assert ("line 10: 'x' has the weight -1" if fault == "topics" else "docs.bin does not match") in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("victim", ["command", "reader"])
def test_neither_process_outlives_the_other(toy_index, tmp_path, victim, monkeypatch):
    """The topics never end, since they come from an open pipe."""
    for name, value in with_gpus(tmp_path, 0).items():
        monkeypatch.setenv(name, value)
    flags = ["--index", toy_index, "--topics", "-", "--impact", "--hits", 1, "--output", tmp_path / "run"]
    command = [sys.executable, "-c", COMMAND, *map(str, [LARGE, *flags])]
    with psutil.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0) as process:
        process.stdin.write(b"".join(b"%d\t%s\n" % (qid, b"x " * 3000) for qid in range(400)))
        readers = wait_until(process.children)
        wait_until(lambda: readers[0].status() == psutil.STATUS_SLEEPING)  # for more topics
        if victim == "command":
            process.terminate()
            assert process.wait(60) == 128 + signal.SIGTERM
        else:
            readers[0].kill()
            assert process.wait(60) == 1
        messages = process.stderr.read()  # which ends only when both have
    assert (b"Error: A helper process was killed" in messages) == (victim == "reader")
    assert not list(tmp_path.glob("*run*"))


def test_a_clone_that_was_never_installed_says_so(tmp_path):
    shutil.copytree(
        gpusparse_pyserini.__path__[0], tmp_path / "gpusparse_pyserini", ignore=shutil.ignore_patterns("*.so")
    )
    done = run_python("-S", "-m", "gpusparse_pyserini.search", "--help", cwd=tmp_path)
    assert done.returncode == 1
    assert "are not compiled. Run `pip install -e .`" in done.stderr
    assert "Traceback" not in done.stderr
