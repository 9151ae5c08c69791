"""The search command starts CUDA only for a job that needs it. A stand-in for NVIDIA's driver finds no GPU."""

import json
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import gpusparse_pyserini
from support.commands import call, run_python, wait_until
from support.driver import with_driver
from support.indexes import write_topics
from support.texts import random_documents, write_text_index

pytestmark = pytest.mark.slow

COMMAND = """
import atexit, sys
from functools import partial
from gpusparse_pyserini._cli.runner import run_main
from gpusparse_pyserini._cli.search import main
from gpusparse_pyserini._search.scheduler import BatchSizes, Room
atexit.register(lambda: print("cuda.bindings" in sys.modules))
run_main(partial(main, sizes=BatchSizes(encoding=Room(2, 2)), gpu_start_seconds=float(sys.argv[1])), sys.argv[2:])
"""
SMALL, LARGE = 1000, -1  # how long a GPU takes to start, for a job to count as this
TOPICS = {str(qid): {"x": 1 + qid, "y": 3} for qid in range(9)}


@pytest.fixture
def flags(toy_index, tmp_path):
    return ["--index", toy_index, "--topics", write_topics(tmp_path / "topics", TOPICS), "--impact", "--output"]


@pytest.mark.parametrize(
    ("job", "more_flags", "starts_cuda", "message"),
    [
        (LARGE, [], True, "No GPU found"),
        (SMALL, [], False, "The CPU will finish this job before a GPU could start"),
        (LARGE, ["--device", "cpu"], False, "searching on cpu"),
        (LARGE, ["--output-format", "kilt"], True, "No GPU found"),
    ],
)
def test_what_is_started(flags, tmp_path, job, more_flags, starts_cuda, message):
    done = run_python("-c", COMMAND, job, *flags, tmp_path / "run", *more_flags, env=with_driver(tmp_path, gpus=0))
    assert (done.returncode, done.stdout) == (0, f"{starts_cuda}\n")
    assert message in done.stderr
    call("search", *flags, tmp_path / "expected", *more_flags, "--device", "cpu")
    assert (tmp_path / "run").read_bytes() == (tmp_path / "expected").read_bytes() != b""


@pytest.mark.parametrize(("job", "starts_cuda"), [(SMALL, False), (LARGE, True)])
def test_what_is_started_for_text(tmp_path, job, starts_cuda):
    index, topics = write_text_index(tmp_path / "text", random_documents(0, 9)), tmp_path / "topics"
    topics.write_text("1\tthe solar\n")
    flags = ["--index", index, "--topics", topics, "--pretokenized", "--fields", "title=1", "titel=2", "--output", "-"]
    done = run_python("-c", COMMAND, job, *flags, env=with_driver(tmp_path, gpus=0))
    assert (done.returncode, done.stdout.split()[:2], done.stdout.split()[-1]) == (0, ["1", "Q0"], str(starts_cuda))


def test_a_small_job_still_obeys_a_device(flags, tmp_path):
    done = run_python(
        "-c", COMMAND, SMALL, *flags, tmp_path / "run", "--device", "cuda", env=with_driver(tmp_path, gpus=0)
    )
    assert done.stderr.startswith("Error: The device cuda was asked for, but NVIDIA's driver is missing, or finds no")


@pytest.mark.parametrize("fault", ["topics", "index"])
def test_a_fault_that_is_found_on_the_side_stops_the_command_before_any_output(flags, toy_index, tmp_path, fault):
    if fault == "topics":
        (tmp_path / "topics").write_text((tmp_path / "topics").read_text() + f"9\t{json.dumps({'x': -1})}\n")
    else:
        [segment] = toy_index.glob("segment-*")
        segment.write_bytes(b"\x7f" + segment.read_bytes()[1:])
    done = run_python("-c", COMMAND, LARGE, *flags, "-", env=with_driver(tmp_path, gpus=0))
    assert (done.returncode, done.stdout) == (1, "True\n")
    assert ("line 10: 'x' has the weight -1" if fault == "topics" else ".bin does not match") in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("victim", ["command", "reader"])
def test_neither_process_outlives_the_other(toy_index, tmp_path, victim, monkeypatch):
    """The topics never end, since they come from an open pipe."""
    for name, value in with_driver(tmp_path, gpus=0).items():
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
