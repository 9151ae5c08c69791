"""Child processes answer, raise, and end with their parent."""

import operator
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial

import psutil
import pytest

from gpusparse_pyserini import GpuSparseError
from gpusparse_pyserini._util.child import in_child_process, in_new_python
from support.commands import run_python, wait_until

IN_A_DAEMON = """
import multiprocessing, os
from gpusparse_pyserini._util.child import in_child_process, in_new_python
def both():
    with in_child_process(os.getppid) as wait, in_new_python({}) as call:
        return wait() == call(os.getppid) == os.getpid()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(both))
"""
ENDLESS = """
from functools import partial
from gpusparse_pyserini._util.child import in_child_process, in_new_python
work = partial(exec, "import os, signal; print(os.getpid(), flush=True); signal.pause()")
"""


def in_a_fork(work):
    with in_child_process(work) as wait:
        return wait()


def in_an_interpreter(work):
    with in_new_python({}) as call:
        return call(work)


@pytest.mark.parametrize("run", [in_a_fork, in_an_interpreter])
def test_a_child_gives_its_result_its_error_or_word_of_its_death(run):
    assert run(partial(operator.mul, "ab", 1 << 20)) == "ab" * (1 << 20)
    assert not psutil.pid_exists(run(os.getpid))
    with pytest.raises(ValueError, match="invalid literal"):
        run(partial(int, "x"))
    with pytest.raises(GpuSparseError, match="was killed. Check .* free memory"):
        run(partial(signal.raise_signal, signal.SIGKILL))


def test_a_call_to_a_child_that_died_while_idle_is_an_error():
    with in_new_python({}) as call:
        os.kill(call(os.getpid), signal.SIGKILL)
        with pytest.raises(GpuSparseError, match="was killed"):
            call(partial(len, bytes(1 << 24)))


def test_children_start_in_a_daemonic_worker_of_a_script_with_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(IN_A_DAEMON)
    done = run_python(tmp_path / "script.py", timeout=120)
    assert (done.stdout, done.stderr) == ("True\n", "")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
@pytest.mark.parametrize("start", ["in_child_process(work) as wait: wait()", "in_new_python({}) as call: call(work)"])
def test_a_busy_child_ends_with_its_parent(start, number):
    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    with subprocess.Popen([sys.executable, "-c", f"{ENDLESS}with {start}"], stdout=subprocess.PIPE) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.send_signal(number)
    assert wait_until(has_ended)
