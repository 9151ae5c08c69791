"""Running Python code in a forked process, for work that would otherwise compete for the GIL."""

import gc
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO, NoReturn, TypeVar

from .cleanup import cleaning_up
from .errors import GpuSparseError

Result = TypeVar("Result")


@contextmanager
def in_child_process(work: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Start `work`, and give a function that waits for its result or raises its error. The block's end stops it.

    `work` must use no thread, GPU or JVM of this process, and what it changes stays in the child.
    """
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as answers:
        with os.fdopen(write_end, "wb") as to_parent, warnings.catch_warnings(action="ignore"):  # about idle threads
            if not (child := os.fork()):
                answers.close()
                _answer_and_exit(work, to_parent)
        try:
            with cleaning_up(lambda: _kill(child)):
                yield lambda: _read_answer(answers)
        finally:
            with suppress(ChildProcessError):
                os.waitpid(child, 0)


def _answer_and_exit(work: Callable[[], object], to_parent: BinaryIO) -> NoReturn:
    try:
        gc.freeze()  # the parent's garbage may hold its files or Java's objects
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the parent handles these, and cleans up
            signal.signal(number, signal.SIG_IGN)
        try:
            answer = work(), None
        except Exception as error:
            answer = None, error  # type: ignore[assignment]
        pickle.dump(answer, to_parent)
        to_parent.flush()
    finally:
        os._exit(0)


def _read_answer(answers: BinaryIO) -> Result:  # type: ignore[type-var]
    try:
        result, error = pickle.load(answers)
    except (EOFError, pickle.UnpicklingError):
        raise GpuSparseError("A helper process was killed. Check that there is enough free memory.") from None
    if error:
        raise error
    return result


def _kill(child: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGKILL)
