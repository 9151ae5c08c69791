"""Child processes, for Python code that would otherwise compete for the GIL.

`multiprocessing.Process` cannot start them. It refuses inside a daemonic worker, such as a DataLoader's or a Pool's,
and its spawn and forkserver methods run the user's script a second time.
"""

import gc
import os
import select
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn, TypeVar

from .cleanup import cleaning_up
from .errors import GpuSparseError

Result = TypeVar("Result")


@contextmanager
def in_child_process(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start `work` in a fork, and give a function that waits for its result or raises its error.

    `work` must use no thread, GPU or JVM of this process. The fork is killed when the block ends.
    """
    child, parent = Pipe()
    with child:
        with parent, warnings.catch_warnings(action="ignore"):  # Python warns of a fork even if all threads are idle
            if not (pid := os.fork()):
                child.close()
                gc.freeze()  # the parent's garbage may hold its files or Java's objects
                _answer_and_exit(parent, [work])
        try:
            with cleaning_up(lambda: _kill(pid)):
                yield lambda: _receive(child)
        finally:
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)


@contextmanager
def in_new_python(default_environment: dict[str, str]) -> Iterator[Callable[[Callable[[], Any]], Any]]:
    """Start another interpreter, and give a function that makes a picklable call there, for one thread at a time.

    Unlike a fork, this is safe after CUDA, Java or a tokenizer has started threads. It is killed when the block ends.
    """
    child, parent = Pipe()
    command = [sys.executable, "-P", "-c", f"import {__name__} as child; child._answer_calls()"]
    environment = {**default_environment, **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}

    def call(work: Callable[[], Any]) -> Any:
        with suppress(ConnectionError):  # `_receive` reports a dead child
            child.send(work)
        return _receive(child)

    with parent:
        process = subprocess.Popen(command, stdin=parent.fileno(), env=environment)
    with child, process, cleaning_up(process.kill):
        yield call


def _answer_calls() -> NoReturn:
    parent: Connection = Connection(sys.stdin.fileno())
    _answer_and_exit(parent, iter(parent.recv, None))


def _answer_and_exit(parent: Connection, calls: Iterable[Callable[[], object]]) -> NoReturn:
    try:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the parent handles these, and cleans up
            signal.signal(number, signal.SIG_IGN)
        threading.Thread(target=_exit_with, args=[parent]).start()
        for work in calls:
            try:
                parent.send((work(), None))
            except Exception as error:
                parent.send((None, error))
    finally:
        os._exit(0)


def _exit_with(parent: Connection) -> NoReturn:
    """Exit once the parent's end of the pipe closes. A parent that gets SIGKILL cannot kill its child."""
    hangup = select.poll()
    hangup.register(parent, select.POLLHUP)
    hangup.poll()
    os._exit(0)


def _receive(child: Connection) -> Any:
    try:
        result, error = child.recv()
    except (EOFError, OSError):
        raise GpuSparseError("A helper process was killed. Check that there is enough free memory.") from None
    if error:
        raise error
    return result


def _kill(pid: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
