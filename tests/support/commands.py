"""Running our commands."""

import ctypes
import importlib
import os
import resource
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def call(command, *arguments, **limits):
    """Run a command in this process, which is quick. Errors arrive as exceptions."""
    return importlib.import_module(f"gpusparse_pyserini._cli.{command}").main(list(map(str, arguments)), **limits)


def spawn(command, *arguments, env=None, **options):
    """Run a command as a user does, for tests of its exit status and messages."""
    return run_python("-m", f"gpusparse_pyserini.{command}", *arguments, env=env, **options)


def run_python(*arguments, env=None, **options):
    environment = {**os.environ, **(env or {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment, capture_output=True, encoding="utf-8", **{"timeout": 300, **options}
    )


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


@contextmanager
def disk_full_after(size):
    """No file that this process or a new child writes can grow past `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def as_an_ordinary_user():
    """A `preexec_fn` after which file permissions bind even root."""
    if not os.geteuid():
        capbset_drop, dac_override = 24, 1
        ctypes.CDLL(None).prctl(capbset_drop, dac_override, 0, 0, 0)


def search_flags(index, topics, output):
    return ["--index", index, "--topics", topics, "--output", output, "--impact", "--device", "cpu"]


def parsed_search_flags(words):
    return importlib.import_module("gpusparse_pyserini._cli.search_flags").parse_flags(words)
