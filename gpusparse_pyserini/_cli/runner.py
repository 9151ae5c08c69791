"""Running a command: log lines on standard error, and errors and signals without a traceback.

This imports nothing slow, so that Ctrl-C is handled from the start.
"""

import atexit
import gc
import importlib
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import NoReturn

from .._util.cleanup import clean_up_now
from .._util.errors import GpuSparseError

COMMANDS = {
    "search": "search an index for a set of topics, and write the run",
    "convert": "make an index from a Lucene index, texts, JSON vectors or a CIFF file",
    "index": "index a collection with Anserini's flags, as Pyserini's index.lucene does",
    "update": "add documents to an index, and delete them from it",
    "export": "write an index as JSON vectors or CIFF, for other engines",
    "serve": "answer searches over HTTP, as Pyserini's server and Search-R1's do",
    "eval": "score a run, as trec_eval does",
    "verify": "check that a sample of queries gets Pyserini's hits",
    "info": "check an index, and print its counts and sizes",
}
_OBJECTS_PER_COLLECTION = 100_000
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_exiting = threading.RLock()


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("Warning: " if record.levelno >= logging.WARNING else "") + super().format(record)


def run_command(name: str, argv: list[str] | None = None) -> NoReturn:
    """Import one of COMMANDS, and run it with `argv` or else the command line."""
    run_main(lambda given: importlib.import_module(f".{name}", __package__).main(given), argv)


def run_main(main: Callable[[list[str]], int | None], argv: list[str] | None = None) -> NoReturn:
    """Call `main` with `argv` or else the command line, and exit with the status that it returns."""
    argv = sys.argv[1:] if argv is None else argv
    if sys.orig_argv[len(sys.orig_argv) - len(argv) :] == argv:  # and not a notebook's or a script's, through runpy
        _exit_on_signals()
        _collect_garbage_seldom()
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("gpusparse_pyserini")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids are printed as the files have them, in any locale
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        sys.exit(main(argv))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the last flush fails too
        sys.exit(128 + signal.SIGPIPE)
    except (GpuSparseError, OSError) as error:
        sys.exit(f"Error: {error}")
    except MemoryError as error:
        sys.exit(f"Error: out of memory. {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _collect_garbage_seldom() -> None:
    """Imports make objects that last, and going through them again and again slows the start and the exit."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)


def _exit_on_signals() -> None:
    """From now on, Ctrl-C, SIGTERM and SIGHUP end the process with the status 128 + their number, unless ignored.

    A thread of its own cleans up and exits. An exception in the main thread could be lost inside an import or a
    compiler, or wait for a long call to return.
    """
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda number, _: _exit(number))  # so that the main thread starts nothing more
    threading.Thread(target=_watch, args=[read_end], name="gpusparse-signals", daemon=True).start()


def _watch(pipe: int) -> None:
    while True:
        if (number := os.read(pipe, 1)[0]) in _SIGNALS:
            _exit(number)


def _exit(signal_number: int) -> NoReturn:
    with _exiting:
        try:
            clean_up_now()
        finally:
            os._exit(128 + signal_number)
