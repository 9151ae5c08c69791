from concurrent.futures import ThreadPoolExecutor

import pytest

from gpusparse_pyserini._engines.gpu.search.launcher import Launcher
from support.indexes import random_collection, write_index


@pytest.fixture
def attempts(monkeypatch):
    """The sizes of each attempt that the GPU engine makes."""
    seen, start = [], Launcher.start
    monkeypatch.setattr(Launcher, "start", lambda *arguments: seen.append(arguments[-1]) or start(*arguments))
    return seen


@pytest.fixture
def in_threads():
    """A function like `map`, which runs on `count` threads and fails if they take more than two minutes."""

    def in_threads(work, items, count):
        threads = ThreadPoolExecutor(count)
        try:
            return list(threads.map(work, items, timeout=120))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    return in_threads


@pytest.fixture(scope="session")
def large_index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("large"), random_collection(8, 150_000))
