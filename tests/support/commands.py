"""Running our commands."""

import importlib
import os
import resource
import subprocess
import sys
from contextlib import contextmanager


def call(command, *arguments):
    """Run a command in this process, which is quick. Errors arrive as exceptions."""
    return importlib.import_module(f"gpusparse_pyserini._commands.{command}").main(list(map(str, arguments)))


def spawn(command, *arguments, env=None, **options):
    """Run a command as a user does, for tests of its exit status and messages."""
    return run_python("-m", f"gpusparse_pyserini.{command}", *arguments, env=env, **options)


def run_python(*arguments, env=None, **options):
    environment = {**os.environ, **(env or {})}
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", **options)


@contextmanager
def disk_full_after(size):
    """No file that this process or a new child writes can grow past `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
