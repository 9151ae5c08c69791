"""Calling Java, and Pyserini's modules, in this process. Only the features that need them start the JVM."""

import importlib
import importlib.util
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from .._util.errors import GpuSparseError
from .._util.machine import core_count
from .jvm import memory_options, start_jvm

_LEAVE_SIGNALS_TO_PYTHON = "-Xrs"
_YOUNG_MEGABYTES_PER_CORE, _OLD_MEGABYTES = 32, 64
_OPENAI_KEY = "OPENAI_API_KEY"
_END_OF_STRING, _END_OF_LIST = "\udcfe", "\udcff"  # as the bytes 0xFE and 0xFF are decoded
_importing = threading.RLock()
_jvm_options = [_LEAVE_SIGNALS_TO_PYTHON]


def collect_java_garbage_early() -> None:
    """For a command, whose JVM serves only us. By default Java lets hundreds of megabytes of garbage gather."""
    _jvm_options[1:] = memory_options("-Xmn16m")


def size_java_for_indexing() -> None:
    """For a command that analyses documents on all cores. By default Java's heap starts at 1/64 of all memory."""
    young = _YOUNG_MEGABYTES_PER_CORE * core_count()
    _jvm_options[1:] = memory_options(f"-Xmn{young}m", f"-Xms{young + _OLD_MEGABYTES}m")


def java_class(name: str) -> Any:
    """The Java class with this full name, such as one of Lucene's or Anserini's."""
    start_jvm(*_jvm_options)
    return importlib.import_module("jnius").autoclass(name)


def split_strings(data: bytes) -> list[list[str]]:
    """Lists of strings from our Java classes, which end each string with the byte 0xFE and each list with 0xFF."""
    return [each.split(_END_OF_STRING)[:-1] for each in data.decode(errors="surrogateescape").split(_END_OF_LIST)[:-1]]


def has_pyserini() -> bool:
    return importlib.util.find_spec("pyserini") is not None


def import_pyserini(module: str) -> ModuleType:
    """Import `pyserini.<module>` on a Java that is known to work, which Pyserini does not check."""
    if not has_pyserini():
        raise GpuSparseError("This needs Pyserini. Run `pip install pyserini`.")
    start_jvm(*_jvm_options)
    with _importing:
        lacks_key = _OPENAI_KEY not in os.environ
        os.environ.setdefault(_OPENAI_KEY, "unused")  # 1.6 builds a client on import, and fails without one
        try:
            return importlib.import_module(f"pyserini.{module}")
        except OSError as error:  # from 2.4 on, it fetches its catalogue
            raise GpuSparseError(f"Cannot import pyserini.{module}: {error}. Check the network.") from error
        finally:
            if lacks_key:
                os.environ.pop(_OPENAI_KEY, None)


@contextmanager
def java_errors(problem: str) -> Iterator[None]:
    """Report a Java exception in one line, after `problem`."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ != "JavaException":  # importing the class would start a JVM
            raise
        reason = str(error).removeprefix("JVM exception occurred: ").partition("\n")[0]
        raise GpuSparseError(f"{problem}: {reason}") from error
